"""Dense layers, embeddings, encodings, and layers that act only in training."""

from nnconv.converter.errors import require
from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping
from nnconv.converter.frontends.tfjs.keras import Layer, snake_case
from nnconv.converter.frontends.tfjs.layers._common import Table
from nnconv.converter.frontends.tfjs.layers.activations import activate
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import FLOAT32, INT32
from nnconv.converter.graph.graph import Operand

_ONLY_IN_TRAINING = (
    "ActivityRegularization",
    "AlphaDropout",
    "Dropout",
    "GaussianDropout",
    "GaussianNoise",
    "Identity",
    *(f"SpatialDropout{rank}D" for rank in (1, 2, 3)),
)
_AUGMENTATIONS = """Brightness ColorDegeneration ColorJitter Contrast ElasticTransform Erasing Flip
GaussianBlur Grayscale Hue Invert Perspective Rotation Saturation Sharpness Shear Translation
Zoom""".split()  # noqa: SIM905


def unchanged(b: Builder, layer: Layer, x: Operand) -> Operand:
    layer.read.add("data_format")
    return x


def augmentation(b: Builder, layer: Layer, x: Operand) -> Operand:
    layer.read.update(layer.config)
    return arithmetic.floats(b, x)


def dense(b: Builder, layer: Layer, x: Operand) -> Operand:
    kernel = layer.weight("kernel")
    units = layer.get("units", kernel.shape[-1])
    require(units == kernel.shape[-1], f"it has {units} units, but its kernel is {kernel.desc}")
    return activate(b, layer, arithmetic.matmul(b, x, kernel, layer.bias()))


def embedding(b: Builder, layer: Layer, x: Operand) -> Operand:
    layer.mask = b.notEqual(x, 0) if layer.get("mask_zero", False) else None
    return b.gather(layer.weight("embeddings"), arithmetic.cast(b, x, INT32))


def masking(b: Builder, layer: Layer, x: Operand) -> Operand:
    differs = b.notEqual(x, layer.get("mask_value", 0))
    layer.mask = arithmetic.reduce_truth(b, "reduceMax", differs, [-1])
    return b.where(shaping.unsqueeze(b, layer.mask, -1), x, 0)


def category_encoding(b: Builder, layer: Layer, x: Operand) -> Operand:
    mode, tokens = snake_case(layer.get("output_mode", "multi_hot")), arithmetic.cast(b, x, INT32)
    require(
        mode in ("int", "one_hot", "multi_hot", "count"), f"output_mode {mode} is not supported"
    )
    require(not layer.get("sparse", False), "a sparse result is not supported")
    if mode == "int":
        return tokens
    hot = arithmetic.floats(b, indexing.one_hot(b, tokens, layer.get("num_tokens")))
    if mode == "one_hot" and x.shape[-1] != 1:
        return hot
    return arithmetic.reduce(b, "reduceSum" if mode == "count" else "reduceMax", hot, [-2])


def discretization(b: Builder, layer: Layer, x: Operand) -> Operand:
    require(layer.get("output_mode", "int") == "int", "only the output_mode int is supported")
    layer.read |= {"epsilon", "num_bins", "sparse"}  # which only adapt() and other modes use
    boundaries = b.constant(layer.get("bin_boundaries"), FLOAT32)
    passed = b.greaterOrEqual(shaping.unsqueeze(b, arithmetic.floats(b, x), -1), boundaries)
    return arithmetic.reduce(b, "reduceSum", arithmetic.cast(b, passed, INT32), [-1])


def time_distributed(b: Builder, layer: Layer, x: Operand) -> Operand:
    (batch, steps, *rest), mask = x.shape, layer.mask
    inner = layer.inner(layer.get("layer"))
    count = len(layer.states)
    if mask and layer.is_tfjs:  # every step gets all of it
        copies = shaping.tile(b, shaping.unsqueeze(b, mask, 1), (1, steps, *[1] * (mask.rank - 1)))
        inner.mask = shaping.reshape(b, copies, (mask.shape[0] * steps, *mask.shape[1:]))
    elif mask and mask.rank > 2:
        inner.mask = shaping.reshape(b, mask, (batch * steps, *mask.shape[2:]))
    (y,) = layer.apply(b, inner, [shaping.reshape(b, x, (batch * steps, *rest))])
    require(len(layer.states) == count, "a stateful layer inside it is not supported")
    if not (layer.is_tfjs or layer.is_keras3):
        if inner.mask:
            layer.mask = shaping.reshape(b, inner.mask, (batch, steps, *inner.mask.shape[1:]))
        elif mask and mask.rank > 2:
            layer.mask = arithmetic.reduce_truth(b, "reduceMax", mask, range(2, mask.rank))
    return shaping.reshape(b, y, (batch, steps, *y.shape[1:]))


LAYERS: Table = {
    **dict.fromkeys(_ONLY_IN_TRAINING, unchanged),
    **{f"Random{change}": augmentation for change in _AUGMENTATIONS},
    "CategoryEncoding": category_encoding,
    "Dense": dense,
    "Discretization": discretization,
    "Embedding": embedding,
    "Masking": masking,
    "TimeDistributed": time_distributed,
}
