"""Ways around the faults of the kernels in OpenVINO's CPU plugin."""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, INT32, INT64, NIBBLES
from nnconv.converter.passes.fitting import decompositions, quantization, recurrent
from nnconv.converter.passes.fitting.integers import reduce_by_halving
from nnconv.converter.passes.fitting.movement import pad_by_gathering
from nnconv.converter.passes.fitting.nodes import again, operands, reduced_axes, with_pads
from nnconv.converter.passes.fitting.ranks import RESHAPES
from nnconv.converter.passes.fitting.retyping import fits
from nnconv.converter.passes.framework import Context, attribute, constant_of
from nnconv.converter.passes.matching import (
    dims,
    ints,
    optional_operand,
    producer,
    rank,
    same_shape,
    static_shape,
)

_MOST_AXES_WITH_NAMES = 6
_MOST_COMPARISONS = 1 << 22
_NAMED_AXIS_SIZE = 1 << 14


def clip_by_extremes(context: Context, node: ir.Node) -> Value:
    op, x = context.op, operands(node)[0]
    low, high = optional_operand(node, 1), optional_operand(node, 2)
    if low is not None:  # a Max that a Min follows would be fused into a Clip again
        x = op.Max(x, low) if high is None else op.Where(op.Less(x, low), low, x)
    return x if high is None else op.Min(x, high)


def compare_reversed(context: Context, node: ir.Node) -> Value:
    return context.op.emit(node.op_type.replace("Greater", "Less"), *reversed(node.inputs))


def cast_unsigned(context: Context, node: ir.Node) -> Value | None:
    op, to = context.op, ir.DataType(attribute(node, "to"))
    if not to.is_floating_point():
        return None
    signed = op.Cast(op.Cast(operands(node)[0], to=INT32), to=FLOAT32)
    return op.cast(op.Where(op.Less(signed, 0.0), op.Add(signed, 2.0**32), signed), to)


def prelu_with_a_computed_slope(context: Context, node: ir.Node) -> Value | None:
    return None if operands(node)[1].producer() is None else decompositions.prelu(context, node)


def transpose_without_unit_axes(context: Context, node: ir.Node) -> Value | None:
    op, (x,), order = context.op, operands(node), attribute(node, "perm")
    if order is None or x.shape is None or 1 not in (shape := op.shape(x)):
        return None
    kept = [axis for axis, size in enumerate(shape) if size != 1]
    squeezed = op.reshape(x, [shape[axis] for axis in kept])
    moved = op.transpose(squeezed, [kept.index(axis) for axis in order if axis in kept])
    return op.reshape(moved, [shape[axis] for axis in order])


def select_by_arithmetic(context: Context, node: ir.Node) -> Value:
    """An integer Where. The difference may wrap, and the sum then wraps back."""
    op, (condition, *choices) = context.op, operands(node)
    # Folded in a wider or an unsigned type, the difference would saturate on its way to int32.
    a, b = (op.cast(x, INT32) for x in choices)
    chosen = op.Add(b, op.Mul(op.Cast(condition, to=INT32), op.Sub(a, b)))
    return op.cast(chosen, op.dtype(choices[0]))


def subtract_in_32_bits(context: Context, node: ir.Node) -> Value | None:
    op, subtracted = context.op, constant_of(node.inputs[1])
    if subtracted is None or not (subtracted == INT32.min).any():
        return None
    return op.Cast(op.Sub(*(op.Cast(x, to=INT32) for x in operands(node))), to=INT64)


def repeat_channel_first(context: Context, node: ir.Node) -> Value | None:
    """A Tile of a single channel, as a Gather of that and a Tile of the other axes."""
    op, x, repeats = context.op, operands(node)[0], ints(node, "repeats", 1)
    sizes = dims(x) or ()
    if repeats is None or len(sizes) not in (4, 5) or sizes[1] != 1 or repeats[1] < 2:
        return None
    if static_shape(x) is not None:
        return None
    channels = op.Gather(x, op.const(np.zeros(repeats[1], np.int64)), axis=1)
    return op.Tile(channels, [repeats[0], 1, *repeats[2:]])


def cast_to_low_bits(context: Context, node: ir.Node) -> Value | None:
    """An integer, wrapped to 4 bits before it is cast to them."""
    op, to = context.op, ir.DataType(attribute(node, "to"))
    if to not in NIBBLES or fits(operands(node)[0], to):
        return None
    low = op.BitwiseAnd(op.cast(operands(node)[0], INT32), 15)
    return op.Cast(op.Sub(op.BitwiseXor(low, 8), 8) if to.is_signed() else low, to=to)


def hard_sigmoid_as_given(context: Context, node: ir.Node) -> Value | None:
    op, alpha, beta = context.op, attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5)
    if alpha and beta and (beta == 0.5 or not math.isclose(alpha, 1 / 6, rel_tol=1e-2)):
        return None
    return op.Clip(op.Add(op.Mul(operands(node)[0], alpha), beta), 0.0, 1.0)


def stride_after_padding(context: Context, node: ir.Node) -> list[Value] | None:
    """A 1x1 Conv that is two of strided, padded and quantized, as Pad, Slice and a plain one."""
    op, (x, filter, *bias) = context.op, operands(node)
    strides, pads = attribute(node, "strides", (1,)), attribute(node, "pads", ())
    window = attribute(node, "kernel_shape") or (static_shape(filter) or ())[2:]
    is_strided, is_quantized = max(strides) > 1, _is_dequantized(filter)
    if set(window) != {1} or is_strided + any(pads) + is_quantized < 2:
        return None
    if not is_strided:
        return [decompositions.pad_after_convolving(context, node)]
    count = len(strides)
    padded = with_pads(op, x, pads) if any(pads) else x
    picked = op.Slice(padded, [0] * count, [INT64.max] * count, [*range(2, 2 + count)], strides)
    return again(op, node, picked, filter, *bias, strides=None, pads=None)


def pad_apart_if_unread(context: Context, node: ir.Node) -> list[Value] | None:
    """A Conv whose taps all miss the input's columns. A Max keeps the Pad from merging."""
    op, (x, filter, *bias), pads = context.op, operands(node), attribute(node, "pads", ())
    stride, gap = (attribute(node, key, (1,))[-1] for key in ("strides", "dilations"))
    width, taps, steps = ((dims(y) or (None,))[-1] for y in (x, filter, node.outputs[0]))
    if not (
        any(pads) and isinstance(width, int) and isinstance(taps, int) and isinstance(steps, int)
    ):
        return None
    left = pads[len(pads) // 2 - 1]
    columns = (step * stride + tap * gap - left for step in range(steps) for tap in range(taps))
    if any(0 <= column < width for column in columns):
        return None
    padded = with_pads(op, x, pads)
    return again(op, node, op.Max(padded, padded), filter, *bias, pads=None)


def one_column_unstrided(context: Context, node: ir.Node) -> Value | None:
    """A Conv of one channel whose result is one wide, as the first column at a stride of 1."""
    before, after = dims(node.inputs[0]) or (), dims(node.outputs[0]) or ()
    *others, stride = attribute(node, "strides", (1,))
    if before[1:2] != (1,) or after[-1:] != (1,) or stride == 1:
        return None
    if attribute(node, "auto_pad", "NOTSET").startswith("SAME"):  # whose padding would change
        return None
    (wide,) = again(context.op, node, *node.inputs, strides=[*others, 1])
    return context.op.Slice(wide, [0], [1], [-1])


def _is_dequantized(x: Value) -> bool:
    moved = producer(x, "Transpose")
    return producer(moved.inputs[0] if moved else x, "DequantizeLinear") is not None


def extreme_by_position(context: Context, node: ir.Node) -> Value | None:
    """An integer ReduceMax or ReduceMin. Along a named axis, it is the element at the ArgMax."""
    if (tree := reduce_by_halving(context, node)) is not None:
        return tree
    op, x, axes = context.op, operands(node)[0], reduced_axes(node)
    if not axes:
        return None
    for axis in axes:
        position = op.emit(node.op_type.replace("Reduce", "Arg"), x, axis=axis)
        x = op.GatherElements(x, position, axis=axis)
    return x if attribute(node, "keepdims", 1) else op.Squeeze(x, axes)


def flatten_deep_operands(context: Context, node: ir.Node) -> Value | None:
    """An element-wise operator on many axes, some of them named, as one on a single axis."""
    op, result = context.op, node.outputs[0]
    if not _is_deep(result) or node.op_type == "Cast":  # whose kernel is of another kind
        return None
    tensors = [x for x in node.inputs if x and rank(x)]
    may_broadcast = len(tensors) > 1 or node.op_type == "Expand"
    if may_broadcast and not all(same_shape(x, result) for x in tensors):
        cause = f"cannot broadcast named dimensions over more than {_MOST_AXES_WITH_NAMES} axes"
        raise UnsupportedError(cause)
    (flat,) = again(op, node, *(op.Reshape(x, [-1]) if x in tensors else x for x in node.inputs))
    return op.Reshape(flat, op.Shape(tensors[0]))


def refuse_deep_operand(context: Context, node: ir.Node) -> None:
    """For an operator that the runtime itself writes out with element-wise ones."""
    if _is_deep(operands(node)[0]):
        limit = f"named dimensions on more than {_MOST_AXES_WITH_NAMES} axes"
        raise UnsupportedError(f"has no {node.op_type} for {limit}")


def _is_deep(x: Value) -> bool:
    return (rank(x) or 0) > _MOST_AXES_WITH_NAMES and static_shape(x) is None


def unroll_one_unit(context: Context, node: ir.Node) -> Sequence[Value] | None:
    states = [y for y in node.outputs[1:] if static_shape(y) == (1, 1, 1)]
    is_computed_on = any(user.op_type not in RESHAPES for y in states for user, _ in y.uses())
    return recurrent.unroll(context, node) if is_computed_on else None


def dequantize_apart(context: Context, node: ir.Node) -> Value | None:
    """Arithmetic for blocks, a float16 factor, and the operands of a Gemm with transA."""
    result = node.outputs[0]
    users = [user for user, _ in result.uses()]
    is_transposed = any(attribute(user, "transA") for user in users)
    is_factor = result.dtype == FLOAT16 and any(user.op_type == "Mul" for user in users)
    if not (is_transposed or is_factor or attribute(node, "block_size")):
        return None
    return quantization.dequantize(context, node)


def pad_with_a_large_integer(context: Context, node: ir.Node) -> ir.Value | None:
    value = optional_operand(node, 2)
    return None if value is None or fits(value, FLOAT32) else pad_by_gathering(context, node)


def top_k_in_order(context: Context, node: ir.Node) -> list[Value] | None:
    """Finds each index anew: the n-th of several equal results is that value's n-th occurrence."""
    op, x, indices = context.op, operands(node)[0], node.outputs[1]
    before, k = dims(x), attribute(node, "k") or (ints(node, "k", 1) or [0])[0]
    if not (before and (indices.uses() or indices.is_graph_output())):
        return None
    axis = attribute(node, "axis", -1) % len(before)
    size = before[axis]
    longest = size if isinstance(size, int) else _NAMED_AXIS_SIZE
    if (k or longest) * longest > _MOST_COMPARISONS:
        return None
    values, unordered = again(op, node, *node.inputs)
    each = op.Unsqueeze(values, [axis + 1])

    def equals(others: Value) -> Value:
        return op.Cast(op.Equal(each, op.Unsqueeze(others, [axis])), to=FLOAT32)

    most = k or longest
    triangle = np.tri(most, most, -1, np.float32)
    earlier = op.const(triangle.reshape(most, most, *[1] * (len(before) - axis - 1)))
    if not k:
        earlier = op.Slice(earlier, [0, 0], op.Tile(node.inputs[1], [2]), [0, 1])
    repeats = op.ReduceSum(op.Mul(equals(values), earlier), [axis + 1])
    seen = op.CumSum(equals(x), op.const(axis + 1, INT64))
    passed = op.ReduceSum(
        op.Cast(op.LessOrEqual(seen, repeats), to=FLOAT32), [axis + 1], keepdims=0
    )
    ordered = op.Cast(passed, to=INT64)
    if op.dtype(x).is_floating_point():  # NaN equals nothing, and so is never found
        ordered = op.Where(op.IsNaN(values), unordered, ordered)
    return [values, ordered]
