"""The layers of a transformer, and the older attention layers."""

from dataclasses import replace
from functools import reduce

from nnconv.converter.errors import require
from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping
from nnconv.converter.frontends.tfjs.blocks.einsum import einsum
from nnconv.converter.frontends.tfjs.keras import Layer
from nnconv.converter.frontends.tfjs.layers._common import Table
from nnconv.converter.frontends.tfjs.layers.activations import activate, masked_softmax
from nnconv.converter.frontends.tfjs.layers.op_movement import repeat
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import UINT8
from nnconv.converter.graph.dims import Dim, product
from nnconv.converter.graph.graph import Operand

_ROLES = ("query", "value", "key")


def einsum_dense(b: Builder, layer: Layer, x: Operand) -> Operand:
    y = einsum(b, layer.get("equation"), [x, layer.weight("kernel")])
    return activate(b, layer, b.add(y, layer.weight("bias")) if layer.get("bias_axes", "") else y)


def multi_head(b: Builder, layer: Layer, *inputs: Operand) -> list[Operand]:
    given = [*inputs, *map(layer.argument, _ROLES[len(inputs) :])]
    rank, wants_scores = given[0].rank, layer.argument("return_attention_scores")
    listed = layer.per_axis("attention_axes", 1, [*range(1, rank - 1)])
    axes = [shaping.axis_of(axis, rank) for axis in listed]
    order = [*(axis for axis in range(rank - 1) if axis not in axes), *axes, rank - 1]
    require(rank == 3 or min(listed) > 0, "attention_axes have to count from the front")

    def as_sequence(x: Operand) -> Operand:
        sizes, first = [x.shape[axis] for axis in order], rank - 1 - len(axes)
        shape = product(sizes[:first]), product(sizes[first:-1]), sizes[-1]
        return shaping.reshape(b, shaping.transpose(b, x, order), shape)

    def project(name: str, x: Operand, equation: str = "btc,chd->bthd") -> Operand:
        dense = replace(layer, path=[*layer.path, name])
        y = einsum(b, equation, [x, dense.weight("kernel")])
        return arithmetic.add_bias(b, y, dense.bias())

    query, value, key = (as_sequence(x or given[1]) for x in given)
    queries, keys, values = project("query", query), project("key", key), project("value", value)
    keys, values = (repeat(b, x, queries.shape[2] // x.shape[2], 2) for x in (keys, values))
    scale = b.number(queries.shape[3], "the size of a head") ** -0.5
    scores = einsum(b, "bthd,bshd->bhts", [b.mul(queries, scale), keys])
    mask = _visible(b, layer, query.shape[1], value.shape[1])
    require(rank == 3 or not (mask or wants_scores), "masks and scores need a single sequence")
    # Keras 3 turns to its Softmax layer only where its fused attention cannot serve.
    zeroes = layer.keras >= (3, 10) and bool(wants_scores or layer.get("dropout", 0))
    weights = masked_softmax(b, scores, [3], mask, zeroes)
    mixed = einsum(b, "bhts,bshd->bthd", [weights, values])
    if layer.get("use_gate", False):
        mixed = b.mul(mixed, b.sigmoid(project("gate", query)))
    y = project("attention_output", mixed, "bthd,hd...->bt...")
    y = shaping.reshape(b, y, (*(given[0].shape[axis] for axis in order[:-1]), *y.shape[2:]))
    y = shaping.transpose(b, y, [*map(order.index, range(rank - 1)), *range(rank - 1, y.rank)])
    return [y, weights] if wants_scores else [y]


def _lag(b: Builder, queries: Dim, keys: Dim) -> Operand:
    """How far each key lies behind each query."""
    return b.sub(shaping.unsqueeze(b, shaping.count_to(b, queries), 1), shaping.count_to(b, keys))


def _visible(b: Builder, layer: Layer, queries: Dim, keys: Dim) -> Operand | None:
    """Which keys each query may see. It broadcasts to [batch, heads, queries, keys]."""
    masks = []
    for at, role in enumerate(_ROLES):
        if mask := layer.argument(f"{role}_mask") or layer.masks.get(at) or layer.masks.get(role):
            masks.append(shaping.unsqueeze(b, mask, -2 if at else -1))
    if layer.argument("use_causal_mask"):
        masks.append(b.greaterOrEqual(_lag(b, queries, keys), 0))
    if window := layer.get("sliding_window", 0):
        masks.append(b.lesser(b.abs(_lag(b, queries, keys)), window))
    if (stated := layer.argument("attention_mask")) is not None:
        masks.append(b.constant(stated))
    masks = [shaping.unsqueeze(b, mask, 1) if mask.rank == 3 else mask for mask in masks]
    return reduce(b.logicalAnd, [arithmetic.cast(b, m, UINT8) for m in masks]) if masks else None


def _scores(b: Builder, layer: Layer, query: Operand, key: Operand) -> Operand:
    is_additive = layer.kind == "AdditiveAttention"
    scale = layer.weight("scale") if layer.get("use_scale") else 1
    if layer.get("score_mode", "dot") == "dot" and not is_additive:
        return b.mul(arithmetic.matmul(b, query, key, transposed=(False, True)), scale)
    sums = b.add(shaping.unsqueeze(b, query, -2), shaping.unsqueeze(b, key, -3))
    if is_additive:
        return arithmetic.reduce(b, "reduceSum", b.mul(b.tanh(sums), scale), [-1])
    total = arithmetic.reduce(b, "reduceSum", b.tanh(b.mul(sums, scale)), [-1])
    return b.mul(total, layer.weight("concat_score_weight"))


def single_head(
    b: Builder, layer: Layer, query: Operand, value: Operand, key: Operand | None = None
) -> list[Operand]:
    scores = _scores(b, layer, query, key or value)
    masks = [shaping.unsqueeze(b, layer.masks[1], -2)] if 1 in layer.masks else []
    if layer.get("causal", False) | bool(layer.argument("use_causal_mask")):
        masks.append(b.greaterOrEqual(_lag(b, *scores.shape[-2:]), 0))
    mask = reduce(b.logicalAnd, masks) if masks else None
    weights = masked_softmax(b, scores, [-1], mask, layer.keras >= (3, 16))
    y = arithmetic.matmul(b, weights, value)
    y = b.where(shaping.unsqueeze(b, layer.mask, -1), y, 0) if layer.mask else y
    return [y, weights] if layer.argument("return_attention_scores") else [y]


def position_embedding(b: Builder, layer: Layer, x: Operand) -> Operand:
    start = layer.argument("start_index") or 0
    rows = indexing.window(b, layer.weight("embeddings"), 0, start, x.shape[-2])
    return shaping.expand(b, rows, x.shape)


LAYERS: Table = {
    "AdditiveAttention": single_head,
    "Attention": single_head,
    "EinsumDense": einsum_dense,
    "GroupedQueryAttention": multi_head,
    "MultiHeadAttention": multi_head,
    "PositionEmbedding": position_embedding,
}
