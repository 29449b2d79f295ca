"""Operators that take parts of a tensor, or put parts into one."""

from nnconv.converter.errors import require
from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping
from nnconv.converter.frontends.tfjs.blocks.indexing import Span
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators._common import Table, integer, integers
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import INT32
from nnconv.converter.graph.dims import Dim, product
from nnconv.converter.graph.graph import Operand


def plain_slice(b: Builder, node: TfNode, x: Operand, begin: Operand, size: Operand) -> Operand:
    spans = {}
    for axis, (start, count) in enumerate(zip(b.dims(begin), b.dims(size), strict=True)):
        rest = x.shape[axis] - start
        if b.sizes.has_values([count]) and not isinstance(count, int) and count.name:
            # It may turn out to be -1.
            count = b.dim(b.where(b.lesser(b.scalar(count), 0), b.scalar(rest), b.scalar(count)))
        spans[axis] = Span(start, None, 1, rest) if count == -1 else indexing.exactly(start, count)
    return indexing.strided(b, x, spans)


def strided_slice(
    b: Builder, node: TfNode, x: Operand, begin: Operand, end: Operand, strides: Operand
) -> Operand:
    entries = list(zip(b.dims(begin), b.dims(end), integers(b, strides, "a stride"), strict=True))

    def marked(mask: str) -> set[int]:
        return {at for at in range(len(entries)) if node.get(f"{mask}_mask", 0) >> at & 1}

    open_start, open_stop, shrunk = marked("begin"), marked("end"), marked("shrink_axis")
    ellipsis = marked("ellipsis")
    new_axes = marked("new_axis") - ellipsis
    skipped = x.rank - (len(entries) - len(new_axes) - len(ellipsis))
    require(skipped >= 0, f"it has more indices than {x.desc} has axes")
    spans: dict[int, Span] = {}
    picks: dict[int, Dim] = {}
    layout: list[int | None] = []  # for each axis of the result, the axis of x; None if it is new
    axis = 0
    for at, (start, stop, step) in enumerate(entries):
        if at in new_axes:
            layout.append(None)
            continue
        taken = skipped if at in ellipsis else 1
        if at in shrunk - ellipsis:
            picks[axis] = 0 if at in open_start else start
        else:
            layout += range(axis, axis + taken)
            if at not in ellipsis:
                spans[axis] = Span(
                    None if at in open_start else start, None if at in open_stop else stop, step
                )
        axis += taken
    y = indexing.strided(b, x, spans)
    shape = [1 if at is None else y.shape[at] for at in (*layout, *range(axis, x.rank))]
    for axis, index in reversed(picks.items()):
        y = indexing.take(b, y, axis, index)
    return shaping.reshape(b, y, shape)


def gather(
    b: Builder, node: TfNode, x: Operand, indices: Operand, axis: Operand | None = None
) -> Operand:
    batch_dims = node.get("batch_dims", 0)
    return indexing.gather(
        b,
        x,
        arithmetic.cast(b, indices, INT32),
        integer(b, axis, "the axis") if axis else 0,
        batch_dims + indices.rank if batch_dims < 0 else batch_dims,
    )


def scatter(b: Builder, node: TfNode, indices: Operand, values: Operand, shape: Operand) -> Operand:
    return b.scatterAdd(shaping.fill(b, b.dims(shape), 0, values.dtype), indices, values)


def sparse_to_dense(
    b: Builder, node: TfNode, indices: Operand, shape: Operand, values: Operand, default: Operand
) -> Operand:
    dense = shaping.expand(b, arithmetic.cast(b, default, values.dtype), b.dims(shape))
    if shaping.is_empty(indices):
        return dense
    places = (
        indices if indices.rank == 2 else shaping.reshape(b, indices, (product(indices.shape), 1))
    )
    return indexing.by_coordinates(
        b, "scatterND", dense, places, shaping.expand(b, values, places.shape[:1])
    )


OPERATORS: Table = {
    **dict.fromkeys(("Gather", "GatherV2"), gather),
    "GatherNd": lambda b, node, x, indices: indexing.by_coordinates(b, "gatherND", x, indices),
    "ScatterNd": scatter,
    "Slice": plain_slice,
    "SparseToDense": sparse_to_dense,
    "Split": lambda b, node, axis, x: indexing.split(
        b, x, node.get("num_split", 1), integer(b, axis, "the axis")
    ),
    "SplitV": lambda b, node, x, sizes, axis: indexing.split(
        b, x, b.dims(sizes), integer(b, axis, "the axis")
    ),
    "StridedSlice": strided_slice,
    "TensorScatterUpdate": lambda b, node, *inputs: indexing.by_coordinates(
        b, "scatterND", *inputs
    ),
    "Unpack": lambda b, node, x: indexing.unstack(b, x, node.get("axis", 0), node.get("num", None)),
}
