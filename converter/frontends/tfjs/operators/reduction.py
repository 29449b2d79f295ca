"""Reductions, scans and counts."""

from functools import partial

from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators._common import Table, integer, integers
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import INT32, UINT8
from nnconv.converter.graph.dims import product
from nnconv.converter.graph.graph import Operand

_OF_NUMBERS = {"Max": "reduceMax", "Min": "reduceMin", "Prod": "reduceProduct", "Sum": "reduceSum"}
_OF_FLOATS = {"EuclideanNorm": "reduceL2", "Mean": "reduceMean"}
_OF_TRUTH = {"All": "reduceMin", "Any": "reduceMax"}


def reduce(name: str, b: Builder, node: TfNode, x: Operand, axes: Operand) -> Operand:
    x = arithmetic.floats(b, x) if node.op in _OF_FLOATS else arithmetic.matched(b, x)[0]
    block = arithmetic.reduce_truth if node.op in _OF_TRUTH else arithmetic.reduce
    return block(b, name, x, integers(b, axes, "the list of axes"), node.get("keep_dims", False))


def position(name: str, b: Builder, node: TfNode, x: Operand, axis: Operand) -> Operand:
    along = shaping.axis_of(integer(b, axis, "the axis"), x.rank)
    return b.call(name, *arithmetic.matched(b, x), along)


def running_sum(b: Builder, node: TfNode, x: Operand, axis: Operand) -> Operand:
    along = shaping.axis_of(integer(b, axis, "the axis"), x.rank)
    exclusive, backwards = node.get("exclusive", False), node.get("reverse", False)
    return b.cumulativeSum(
        *arithmetic.matched(b, x), along, exclusive=exclusive, reversed=backwards
    )


def running_product(b: Builder, node: TfNode, x: Operand, axis: Operand) -> Operand:
    """Each step doubles the number of factors in every element."""
    along = shaping.axis_of(integer(b, axis, "the axis"), x.rank)
    size = b.number(x.shape[along], "the length of a cumulative product")
    backwards = node.get("reverse", False)

    def shifted(y: Operand, by: int) -> Operand:
        widths = [(0, 0)] * y.rank
        widths[along] = (0, by) if backwards else (by, 0)
        return indexing.window(b, shaping.pad(b, y, widths, 1), along, by * backwards, size)

    x = shifted(x, 1) if node.get("exclusive", False) else x
    for step in range((size - 1).bit_length()):
        x = b.mul(x, shifted(x, 1 << step))
    return x


def bincount(b: Builder, node: TfNode, x: Operand, size: Operand, weights: Operand) -> Operand:
    rows = x.shape[:1] if node.op == "DenseBincount" and x.rank == 2 else ()
    count, bins = product(rows), b.dim(size)
    values = shaping.reshape(b, x, (count, product(x.shape[len(rows) :])))
    is_binary = node.get("binary_output", False)
    if is_binary or shaping.is_empty(weights):
        weights = shaping.fill(b, x.shape, 1, weights.dtype)
    # What is out of range goes to one more bin, which is dropped.
    starts = b.mul(shaping.unsqueeze(b, shaping.count_to(b, count), 1), b.scalar(bins + 1))
    places = shaping.unsqueeze(b, b.add(b.min(values, b.scalar(bins)), starts), -1)
    zeros = shaping.fill(b, [count * (bins + 1)], 0, weights.dtype)
    sums = b.scatterAdd(zeros, places, shaping.reshape(b, weights, values.shape))
    counts = indexing.window(b, shaping.reshape(b, sums, (count, bins + 1)), 1, 0, bins)
    return shaping.reshape(b, b.min(counts, 1) if is_binary else counts, (*rows, bins))


def search(comparison: str, b: Builder, node: TfNode, ordered: Operand, values: Operand) -> Operand:
    pairs = shaping.unsqueeze(b, ordered, -2), shaping.unsqueeze(b, values, -1)
    passed = arithmetic.cast(b, b.call(comparison, *pairs), INT32)
    return arithmetic.reduce(b, "reduceSum", passed, [-1])


def list_difference(b: Builder, node: TfNode, x: Operand, y: Operand) -> list[Operand]:
    differs = b.notEqual(shaping.unsqueeze(b, x, 1), y)
    kept = arithmetic.cast(b, arithmetic.reduce_truth(b, "reduceMin", differs, [1]), UINT8)
    indices = shaping.squeeze(b, indexing.where(b, kept), [1])
    return [indexing.gather(b, x, indices), indices]


def unique(b: Builder, node: TfNode, x: Operand, axis: Operand | None = None) -> list[Operand]:
    (along,) = (integers(b, axis, "the axis") if axis else []) or [0]
    return b.multi("unique", x, shaping.axis_of(along, x.rank), [b.sizes.fresh()])


OPERATORS: Table = {
    **{op: partial(reduce, name) for op, name in (_OF_NUMBERS | _OF_FLOATS | _OF_TRUTH).items()},
    **dict.fromkeys(("Bincount", "DenseBincount"), bincount),
    **dict.fromkeys(("Unique", "UniqueV2"), unique),
    "ArgMax": partial(position, "argMax"),
    "ArgMin": partial(position, "argMin"),
    "Cumprod": running_product,
    "Cumsum": running_sum,
    "ListDiff": list_difference,
    "LowerBound": partial(search, "lesser"),
    "UpperBound": partial(search, "lesserOrEqual"),
}
