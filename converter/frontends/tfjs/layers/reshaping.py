"""Layers that rearrange, border, crop or resize a tensor."""

import numpy as np

from nnconv.converter.frontends.tfjs.blocks import arithmetic, images, indexing, shaping
from nnconv.converter.frontends.tfjs.keras import Layer
from nnconv.converter.frontends.tfjs.layers import op_images, op_movement
from nnconv.converter.frontends.tfjs.layers._common import (
    Table,
    in_any_layout,
    is_channels_first,
    of_each_rank,
)
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import names_in, product
from nnconv.converter.graph.graph import Operand


def flatten(b: Builder, layer: Layer, x: Operand) -> Operand:
    layer.framework.tfjs_fails_if(x.rank < 3 or any(names_in(x.shape[1:])))
    ordered = shaping.move_axis(b, x, 1, -1) if is_channels_first(layer) and x.rank > 1 else x
    return shaping.reshape(b, ordered, (x.shape[0], product(x.shape[1:])))


def reshape(b: Builder, layer: Layer, x: Operand) -> Operand:
    sizes = [-1 if size is None else size for size in layer.get("target_shape")]
    y = shaping.reshape(b, x, (x.shape[0], *sizes))
    if not (layer.framework.is_rehearsal and -1 in sizes and any(names_in(x.shape))):
        return y
    # With an open batch tfjs leaves that size open too, and then cannot make weights for it.
    opened = shaping.replaced(y.shape, sizes.index(-1) + 1, b.sizes.fresh())
    return b.reshapeDynamic(y, b.vector(y.shape), opened)


def repeat_vector(b: Builder, layer: Layer, x: Operand) -> Operand:
    return shaping.tile(b, shaping.unsqueeze(b, x, 1), (1, layer.get("n"), 1))


def _borders(layer: Layer, key: str, x: Operand) -> list[tuple[int, int]]:
    sides = [layer.get(key, 1)] if x.rank == 3 else layer.per_axis(key, x.rank - 2, 1)
    return [(n, n) if isinstance(n, int) else (n[0], n[1]) for n in sides]


def zero_padding(b: Builder, layer: Layer, x: Operand) -> Operand:
    return shaping.pad(b, x, [(0, 0), *_borders(layer, "padding", x), (0, 0)])


def cropping(b: Builder, layer: Layer, x: Operand) -> Operand:
    cuts = enumerate(_borders(layer, "cropping", x), 1)
    spans = {axis: indexing.Span(start, -end or None) for axis, (start, end) in cuts}
    return indexing.strided(b, x, spans)


def upsampling(b: Builder, layer: Layer, x: Operand) -> Operand:
    factors = layer.per_axis("size", x.rank - 2, 2)
    if x.rank != 4:
        for axis, factor in enumerate(factors, 1):
            x = op_movement.repeat(b, x, factor, axis)
        return x
    sizes = [size * factor for size, factor in zip(x.shape[1:-1], factors, strict=True)]
    nearest = op_images.is_nearest(layer.get("interpolation", "nearest"))
    half_pixel = not layer.is_tfjs and layer.keras >= (2, 3)
    return images.resize(b, x, sizes, nearest=nearest, half_pixel=half_pixel)


def resizing(b: Builder, layer: Layer, x: Operand) -> Operand:
    """As in Keras: tfjs has this layer, but fails when a model runs it."""
    keys = ("interpolation", "antialias", "crop_to_aspect_ratio", "pad_to_aspect_ratio")
    options = {key: layer.get(key) for key in keys if layer.get(key, None)}
    layer.read |= {"fill_mode", "fill_value"}  # which only padding uses
    size = [layer.get("height"), layer.get("width")]
    return op_images.resize(b, arithmetic.floats(b, x), size, **options)


def center_crop(b: Builder, layer: Layer, x: Operand) -> Operand:
    sizes = [layer.get("height"), layer.get("width")]
    olds = [b.number(size, "the size of a cropped image") for size in x.shape[1:3]]
    if any(old < new for old, new in zip(olds, sizes, strict=True)):
        # tfjs resizes the tensor that a wrapper gives it, but not the list that a model does.
        layer.framework.tfjs_fails_if(not layer.wrapped)
        if not layer.is_tfjs:
            return op_images.resize(b, x, sizes, crop_to_aspect_ratio=True)
        return arithmetic.cast(b, images.resize(b, x, sizes, nearest=False), x.dtype)
    for axis, (old, new) in enumerate(zip(olds, sizes, strict=True), 1):
        start = (old - new) // 2
        if not layer.is_tfjs:
            x = indexing.window(b, arithmetic.floats(b, x), axis, start, new)
            continue
        # tfjs samples a box in relative coordinates, and never starts a narrower one at column 0.
        start = max(start, axis == 2 and old > new)
        first, last = np.array([start / old, (start + new) / old], np.float32).tolist()
        steps = b.value(shaping.count_to(b, new), "a size")
        at = first * (old - 1) + steps * ((last - first) * (old - 1) / max(new - 1, 1))
        pixels = np.floor((at if new > 1 else at * 0 + (first + last) * (old - 1) / 2) + 0.5)
        x = b.gather(x, b.constant(pixels.astype(np.int32)), axis=axis)
    return x


LAYERS: Table = {
    **of_each_rank("Cropping{}D", in_any_layout(cropping)),
    **of_each_rank("UpSampling{}D", in_any_layout(upsampling)),
    **of_each_rank("ZeroPadding{}D", in_any_layout(zero_padding)),
    "CenterCrop": in_any_layout(center_crop),
    "Flatten": flatten,
    "Permute": lambda b, layer, x: shaping.transpose(b, x, [0, *layer.get("dims")]),
    "RepeatVector": repeat_vector,
    "Reshape": reshape,
    "Resizing": in_any_layout(resizing),
}
