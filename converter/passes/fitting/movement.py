"""Operators that move data, written with others that do. Most need static shapes."""

from collections.abc import Sequence
from math import prod

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import INT32, INT64
from nnconv.converter.passes.fitting.retyping import converted
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.matching import (
    attribute,
    dims,
    ints,
    operands,
    optional_operand,
    sizes_of,
    slice_cuts,
    small_constant,
    static_shape,
)

_BEFORE_THE_START = -(2**63)


def with_pads(op: Emitter, x: Value, pads: Sequence[int]) -> Value:
    """`x` with a convolution's or pool's `pads` written out as zeros."""
    count = len(pads) // 2
    return op.Pad(x, [0, 0, *pads[:count], 0, 0, *pads[count:]])


def as_reshape(context: Context, node: ir.Node) -> Value | None:
    shape = static_shape(node.outputs[0])
    return None if shape is None else context.op.Reshape(operands(node)[0], list(shape))


def _slices(node: ir.Node) -> dict[int, range] | None:
    """The positions that a Slice takes, by axis."""
    sizes, cuts = dims(node.inputs[0]), slice_cuts(node)
    if sizes is None or cuts is None:
        return None
    taken = {}
    for axis, start, end, step in cuts:
        if not isinstance(size := sizes[axis], int):
            return None
        # Python lets a backward slice start before the first element. ONNX starts it there.
        taken[axis % len(sizes)] = range(size)[max(start, -size) : end : step]
    return taken


def slice_by_gathering(context: Context, node: ir.Node) -> Value | None:
    op, x, taken = context.op, operands(node)[0], _slices(node)
    if taken is None:
        return _gather_sliced_positions(op, node)
    for axis, positions in taken.items():
        if positions.step != 1 or len(positions) != op.shape(x)[axis]:
            x = op.Gather(x, op.const(positions, INT32), axis=axis)
    return x


def _gather_sliced_positions(op: Emitter, node: ir.Node) -> Value | None:
    """Where a size or a bound is computed, the Slice is applied to each axis's positions."""
    x, starts, ends = operands(node)[:3]
    steps, count = optional_operand(node, 4), static_shape(starts)
    axes = count and ints(node, "axes", 3, range(count[0]))
    if not axes or x.shape is None:
        return None
    result = x
    for i, axis in enumerate(axes):
        size = op.Gather(op.Shape(x), op.const(axis, INT64))
        start, end, step = (y and _element(op, y, i) for y in (starts, ends, steps))
        positions = op.Slice(op.Range(0, size, 1), start, end, op.const([0], starts.dtype), step)
        result = op.Gather(result, positions, axis=axis)
    return result


def _element(op: Emitter, vector: Value, i: int) -> Value:
    data = small_constant(vector)
    return op.Gather(vector, op.const([i], INT64)) if data is None else op.const(data[i : i + 1])


def slice_with_plain_bounds(context: Context, node: ir.Node) -> Value | None:
    """A backward Slice, with the lowest int64 as the end of each axis that it runs off."""
    taken = _slices(node)
    if not taken or not all(taken.values()) or all(r.step > 0 for r in taken.values()):
        return None
    starts, steps = [r.start for r in taken.values()], [r.step for r in taken.values()]
    ends = [r.stop if r.stop >= 0 else _BEFORE_THE_START for r in taken.values()]
    return context.op.Slice(operands(node)[0], starts, ends, [*taken], steps)


def gather_elements_flat(context: Context, node: ir.Node) -> Value | None:
    """GatherElements as a Gather from the flattened data."""
    op, (x, indices) = context.op, operands(node)
    shape, wanted = static_shape(x), static_shape(indices)
    if shape is None or wanted is None or not prod(wanted):
        return None
    axis = attribute(node, "axis", 0) % len(shape)
    coordinates = np.indices(wanted)
    coordinates[axis] = 0
    offsets = op.const(np.ravel_multi_index(tuple(coordinates), shape), INT32)
    indices = converted(op, indices, INT32)
    indices = op.Where(op.Less(indices, 0), op.Add(indices, shape[axis]), indices)
    flat = op.Add(op.Mul(indices, prod(shape[axis + 1 :])), offsets)
    return op.Gather(op.reshape(x, [prod(shape)]), flat)


def triangle_by_mask(context: Context, node: ir.Node) -> Value | None:
    op, x = context.op, operands(node)[0]
    diagonal, (*_, rows, columns) = ints(node, "k", 1, [0]), dims(x) or (None, None)
    if diagonal is None or not isinstance(rows, int) or not isinstance(columns, int):
        return None
    offsets = np.arange(columns) - np.arange(rows)[:, None]
    kept = offsets >= diagonal[0] if attribute(node, "upper", 1) else offsets <= diagonal[0]
    return op.Where(op.const(kept), x, op.const(0, x.dtype))


def pad_by_gathering(context: Context, node: ir.Node) -> Value | None:
    """Pad as one Gather for each axis. A constant is first joined on, as one more element."""
    op, x, mode = context.op, operands(node)[0], attribute(node, "mode", "constant")
    shape, pads = static_shape(x), ints(node, "pads", 1)
    axes = ints(node, "axes", 3, range(len(shape or ())))
    if shape is None or pads is None or axes is None or min(pads, default=0) < 0 or 0 in shape:
        return None
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        if not (before or after):
            continue
        positions = np.arange(shape[axis])
        if mode == "constant":
            layer = list(sizes_of(x))
            layer[axis] = 1
            value = optional_operand(node, 2) or op.const(0, x.dtype)
            x = op.Concat(x, op.Expand(value, layer), axis=axis)
            positions = np.pad(positions, (before, after), constant_values=shape[axis])
        else:
            positions = np.pad(positions, (before, after), mode)
        x = op.Gather(x, op.const(positions, INT32), axis=axis)
    return x


def reverse_by_gathering(context: Context, node: ir.Node) -> Value | None:
    goes_backwards = min(ints(node, "steps", 4) or [1]) < 0
    return slice_by_gathering(context, node) if goes_backwards else None
