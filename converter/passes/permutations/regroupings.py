"""Recognises permutations that are written with an extra axis for the groups."""

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.traits import RESHAPES
from nnconv.converter.passes.matching import (
    Sizes,
    attribute,
    dims,
    operand,
    producer,
    same_shape,
    small_constant,
    sole_user,
)
from nnconv.converter.passes.permutations.regions import MOST_CHANNELS, width
from nnconv.converter.passes.permutations.selection import Selection, same_size


def transposed_groups(transpose: ir.Node) -> Selection | None:
    """`x.reshape(n, g, k, h, w).transpose(0, 2, 1, 3, 4).reshape(n, g * k, h, w)`"""
    first = producer(grouped := operand(transpose, 0), "Reshape")
    last = sole_user(transpose.outputs[0], "Reshape")
    if first is None or last is None or last.inputs[0] is not transpose.outputs[0]:
        return None
    source, result = operand(first, 0), last.outputs[0]
    shape, fine = dims(source), dims(grouped)
    if shape is None or fine is None or not _holds_as_many(source, result):
        return None
    perm = attribute(transpose, "perm", range(len(fine))[::-1])
    moved = [axis for axis, origin in enumerate(perm) if axis != origin]
    if not moved:
        return None
    for axis, size in enumerate(shape):
        if not isinstance(size, int) or not 1 < size <= MOST_CHANNELS:
            continue
        start, stop = _axes_of(shape, axis, fine)
        if start <= moved[0] and moved[-1] < stop:
            factors = np.arange(size).reshape([int(dim or 0) for dim in fine[start:stop]])
            channels = factors.transpose([origin - start for origin in perm[start:stop]])
            return Selection(source, result, axis, channels.ravel())
    return None


def stacked_groups(concat: ir.Node) -> Selection | None:
    """`stack(parts, axis + 1)`, or `stack(parts, axis)` transposed, with the two axes merged."""
    makers = [maker for x in concat.inputs if (maker := producer(x, *RESHAPES))]
    stacked, last = dims(concat.outputs[0]), sole_user(concat.outputs[0])
    if len(makers) < len(concat.inputs) or not stacked or last is None:
        return None
    new_axis = attribute(concat, "axis") % len(stacked)
    axis, swap = new_axis - 1, [*range(new_axis), new_axis + 1, new_axis]
    if producer(last.outputs[0], "Transpose"):
        if list(attribute(last, "perm", ())) != [*swap, *range(len(swap), len(stacked))]:
            return None
        axis, last = new_axis, sole_user(last.outputs[0])
    first, *others = parts = [operand(maker, 0) for maker in makers]
    shape = (*stacked[:new_axis], *stacked[new_axis + 1 :])
    if last is None or last.op_type != "Reshape" or not 0 <= axis < len(shape) or None in shape:
        return None
    count = len(parts) * width(first, axis)
    if any(dims(part) != shape for part in parts) or not 0 < count <= MOST_CHANNELS:
        return None
    if dims(last.outputs[0]) != (*shape[:axis], count, *shape[axis + 1 :]):
        return None
    channels = np.arange(count).reshape(len(parts), -1).T.ravel()
    return Selection(first, last.outputs[0], axis, channels, others)


def unstacked_group(gather: ir.Node) -> Selection | None:
    """`x.reshape(n * k, g, h * w).transpose(1, 0, 2).reshape(g, n, k, h, w)[i]`"""
    last = producer(gather.inputs[0], "Reshape")
    transpose = last and producer(last.inputs[0], "Transpose")
    first = transpose and producer(transpose.inputs[0], "Reshape")
    index = small_constant(gather.inputs[1], 1)
    if not (last and transpose and first) or index is None or index.ndim:
        return None
    if attribute(gather, "axis", 0) or list(attribute(transpose, "perm", ())) != [1, 0, 2]:
        return None
    source, result = operand(first, 0), gather.outputs[0]
    shape, fine, groups = dims(source), dims(first.outputs[0]), width(first.outputs[0], 1)
    if shape is None or fine is None or None in shape or not -groups <= index < groups:
        return None
    for axis in range(len(shape)):
        count, after = width(source, axis), shape[axis + 1 :]
        if (
            0 < count == groups * width(result, axis) <= MOST_CHANNELS
            and dims(last.outputs[0]) == (groups, *shape[:axis], count // groups, *after)
            and same_size(fine[2:], after)
        ):
            return Selection(source, result, axis, np.arange(int(index) % groups, count, groups))
    return None


def _holds_as_many(source: ir.Value, result: ir.Value) -> bool:
    """Whether two values with equally many elements have one shape. One size may be unknown."""
    before, after = dims(source), dims(result)
    if before is None or after is None or len(before) != len(after) or 0 in before:
        return False
    differing = [(a, b) for a, b in zip(before, after, strict=True) if a != b or a is None]
    return same_shape(source, result) or len(differing) == 1


def _axes_of(shape: Sizes, axis: int, fine: Sizes) -> tuple[int, int]:
    """The range of axes that `axis` is split into when `shape` is reshaped to `fine`."""
    for start in range(len(fine)):
        for stop in range(len(fine), start, -1):
            # The number of elements is the same, so one side that matches proves the other.
            if same_size(fine[start:stop], shape[axis : axis + 1]) and (
                same_size(fine[:start], shape[:axis]) or same_size(fine[stop:], shape[axis + 1 :])
            ):
                return start, stop
    return 0, 0
