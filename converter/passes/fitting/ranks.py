"""Computes an operator on fewer axes, by merging those that it treats alike.

    Add([2, 3, 4, 5, 6, 7], [6, 7])   =>   Reshape(Add([120, 42], [1, 42]))

Reshapes move no data, so they may have any rank. Only static shapes are lowered.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import groupby
from math import prod

import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.traits import ELEMENTWISE, REDUCTIONS, RESHAPES
from nnconv.converter.graph.datatypes import INT64
from nnconv.converter.passes.fitting.profile import by_operator
from nnconv.converter.passes.framework import Context, again
from nnconv.converter.passes.matching import (
    attribute,
    ints,
    operands,
    optional_operand,
    producer,
    rank,
    reduced_axes,
    sizes_of,
    slice_cuts,
    small_constant,
    static_shape,
)

type _Lowering = Callable[[Emitter, ir.Node, int], Sequence[Value] | None]


def rank_of(node: ir.Node) -> int:
    return max(rank(x) or 0 for x in (*node.inputs, *node.outputs))


def lower_rank(op: Emitter, node: ir.Node, limit: int) -> list[Value] | None:
    """The node's results, computed at rank `limit` or less. That has to be at least 4."""
    lowering = LOWERINGS.get(node.op_type)
    values = [x for x in (*node.inputs, *node.outputs) if x is not None]
    if lowering is None or any(static_shape(x) is None or 0 in sizes_of(x) for x in values):
        return None
    results = lowering(op, node, limit)
    if results is None:
        return None
    return [_view(op, new, sizes_of(old)) for new, old in zip(results, node.outputs, strict=True)]


def normalize_rows(context: Context, node: ir.Node) -> list[Value] | None:
    """A LayerNormalization over several axes, as one over the rows of a matrix."""
    axes = rank(node.inputs[0])
    if not axes or attribute(node, "axis", -1) % axes == axes - 1:
        return None
    return lower_rank(context.op, node, 4)


def _view(op: Emitter, x: Value, shape: Sequence[int]) -> Value:
    """`x` in another shape, taken from before any earlier reshapes so that those can go."""
    while reshape := producer(x, *RESHAPES):
        x = operands(reshape)[0]
    data = small_constant(x)
    return op.reshape(x, shape) if data is None else op.const(data.reshape(shape))


def _around(op: Emitter, x: Value, axis: int, shape: Sequence[int] | None = None) -> Value:
    """`x`, whose shape is `shape`, as [all before the axis, the axis, all after it]."""
    shape = shape or sizes_of(x)
    axis %= len(shape)
    return _view(op, x, (prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])))


def _runs(shape: Sequence[int], kind: Callable[[int], Hashable]) -> list[list[int]]:
    """The axes that are longer than 1, with neighbours of one kind together."""
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    return [list(run) for _, run in groupby(axes, kind)]


def _merged(shape: Sequence[int], runs: Sequence[Sequence[int]]) -> list[int]:
    return [prod(shape[axis] for axis in run) for run in runs] or [1]


def _aligned(x: Value, length: int) -> tuple[int, ...]:
    return (1,) * (length - len(sizes_of(x))) + sizes_of(x)


def _broadcast(op: Emitter, node: ir.Node, limit: int, kept: int = 0) -> list[Value]:
    """An operator that broadcasts over all but its last `kept` axes."""
    shape = sizes_of(node.outputs[0])
    batch = shape[: len(shape) - kept]
    shapes = {x: _aligned(x, len(shape)) for x in node.inputs if x is not None and rank(x)}
    runs = _runs(batch, lambda axis: tuple(sizes[axis] == 1 for sizes in shapes.values()))
    views = {}
    for x, sizes in shapes.items():
        last = sizes[len(batch) :]
        if len(runs) + kept <= limit:
            views[x] = _view(op, x, [*_merged(sizes, runs), *last])
        else:
            views[x] = op.reshape(op.Expand(x, [*batch, *last]), [prod(batch), *last])
    return again(op, node, *(x and views.get(x, x) for x in node.inputs))


def _matrices(op: Emitter, node: ir.Node, limit: int) -> list[Value] | None:
    has_vector = any(rank(x) == 1 for x in node.inputs)
    return None if has_vector else _broadcast(op, node, limit, kept=2)


def _reshape(op: Emitter, node: ir.Node, limit: int) -> list[Value] | None:
    x = operands(node)[0]
    return [x] if producer(x, *RESHAPES) else None


def _transpose(op: Emitter, node: ir.Node, limit: int) -> list[Value]:
    (x,) = operands(node)
    shape = sizes_of(x)
    wanted = [a for a in attribute(node, "perm", range(len(shape))[::-1]) if shape[a] != 1]
    present = sorted(wanted)
    # Axes that are neighbours both before and after travel as one.
    runs = _runs(shape, lambda axis: wanted.index(axis) - present.index(axis))
    sizes = _merged(shape, runs)
    order = sorted(range(len(runs)), key=lambda run: wanted.index(runs[run][0]))
    if len(runs) <= limit:
        return [op.transpose(_view(op, x, sizes), order)]
    current = list(range(len(runs)))
    for place, run in enumerate(order):
        if (found := current.index(run)) != place:
            parts = (current[:place], current[place:found], [run], current[found + 1 :])
            x = op.transpose(_view(op, x, _merged(sizes, parts)), (0, 2, 1, 3))
            current.insert(place, current.pop(found))
    return [x]


def _reduce(op: Emitter, node: ir.Node, limit: int) -> list[Value] | None:
    x, axes = operands(node)[0], reduced_axes(node)
    if axes is None:
        return None
    shape = sizes_of(x)
    runs = _runs(shape, axes.__contains__)
    reduced = [i for i, run in enumerate(runs) if run[0] in axes]
    if reduced and len(runs) <= limit:
        return again(op, node, _view(op, x, _merged(shape, runs)), reduced)
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    rows = op.reshape(op.transpose(x, [*kept, *axes]), _merged(shape, [kept, axes]))
    return again(op, node, rows, [1])


def _along_axis(default: int, data_operands: slice = slice(1)) -> _Lowering:
    def lower(op: Emitter, node: ir.Node, limit: int) -> list[Value] | None:
        axis = attribute(node, "axis", default)
        views = [_around(op, x, axis) for x in operands(node)[data_operands]]
        if len({sizes_of(view)[::2] for view in views}) > 1:
            return None
        return again(op, node, *views, *node.inputs[len(views) :], axis=1)

    return lower


def _gather(op: Emitter, node: ir.Node, limit: int) -> list[Value]:
    x, indices = operands(node)
    flat = _view(op, indices, [prod(sizes_of(indices))])
    return [op.Gather(_around(op, x, attribute(node, "axis", 0)), flat, axis=1)]


def _cumulative_sum(op: Emitter, node: ir.Node, limit: int) -> list[Value] | None:
    axis = ints(node, "axis", 1)
    if not axis:
        return None
    return again(op, node, _around(op, operands(node)[0], axis[0]), op.const(1, INT64))


def _batch_normalization(op: Emitter, node: ir.Node, limit: int) -> list[Value]:
    x, *rest = operands(node)
    return again(op, node, _around(op, x, 1), *rest)


def _layer_normalization(op: Emitter, node: ir.Node, limit: int) -> list[Value] | None:
    x, *affine = node.inputs
    shape = sizes_of(node.outputs[0])
    size = prod(shape[attribute(node, "axis", -1) :])
    if x is None or any(y and prod(sizes_of(y)) != size for y in affine):
        return None
    rows = _view(op, x, (prod(shape) // size, size))
    return again(op, node, rows, *(y and _view(op, y, [size]) for y in affine), axis=1)


def _axis_by_axis(
    op: Emitter, node: ir.Node, axes: Sequence[int], step: Callable[[Value, int], Value]
) -> list[Value]:
    """Apply `step(view, i)` to the middle axis of a view around each `axes[i]` in turn."""
    x = operands(node)[0]
    shape = list(_aligned(x, len(sizes_of(node.outputs[0]))))
    for i, axis in enumerate(axes):
        x = step(_around(op, x, axis, shape), i)
        shape[axis] = sizes_of(x)[1]
    return [x]


def _repeat(op: Emitter, node: ir.Node, limit: int) -> list[Value]:
    """Expand and Tile."""
    after = sizes_of(node.outputs[0])
    before = _aligned(operands(node)[0], len(after))
    axes = [axis for axis, size in enumerate(after) if size != before[axis]]
    counts = [after[axis] // before[axis] for axis in axes]
    return _axis_by_axis(op, node, axes, lambda x, i: op.emit(node.op_type, x, [1, counts[i], 1]))


def _slice(op: Emitter, node: ir.Node, limit: int) -> list[Value] | None:
    if (cuts := slice_cuts(node)) is None:
        return None

    def cut(x: Value, i: int) -> Value:
        _, start, end, step = cuts[i]
        return op.Slice(x, [start], [end], [1], [step])

    return _axis_by_axis(op, node, [axis for axis, *_ in cuts], cut)


def _pad(op: Emitter, node: ir.Node, limit: int) -> list[Value] | None:
    pads, axes = ints(node, "pads", 1), ints(node, "axes", 3, range(rank_of(node)))
    if pads is None or axes is None:
        return None
    sides = zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True)
    padded = [(axis, [0, start, 0, 0, end, 0]) for axis, start, end in sides if start or end]
    value = optional_operand(node, 2)
    return _axis_by_axis(
        op,
        node,
        [axis for axis, _ in padded],
        lambda x, i: again(op, node, x, padded[i][1], value)[0],
    )


LOWERINGS: dict[str, _Lowering] = by_operator(
    {
        " ".join(ELEMENTWISE): _broadcast,
        " ".join(REDUCTIONS): _reduce,
        " ".join(RESHAPES): _reshape,
        "ArgMax ArgMin Split": _along_axis(0),
        "BatchNormalization": _batch_normalization,
        "Concat GatherElements ScatterElements": _along_axis(0, slice(None)),
        "CumSum": _cumulative_sum,
        "Expand Tile": _repeat,
        "Gather": _gather,
        "LayerNormalization": _layer_normalization,
        "LogSoftmax Softmax TopK": _along_axis(-1),
        "MatMul Trilu": _matrices,
        "Pad": _pad,
        "Slice": _slice,
        "Transpose": _transpose,
    }
)
