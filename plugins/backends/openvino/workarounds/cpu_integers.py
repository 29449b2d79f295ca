"""Ways around the CPU plugin's habit of computing integers in float32, or in int32."""

import math

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, attribute, operands
from nnconv.plugins.backend import Faults, integers, movement, retyping

AS_INT32 = (api.INT32, api.INT64, api.UINT64)
BYTES = (api.INT8, api.UINT8)
THROUGH_FLOAT = "integers are rounded to float32"

fault = Faults(seen_in="OpenVINO 2026.5.1")


@fault("Clip", (*AS_INT32, *BYTES), THROUGH_FLOAT)
def clip_by_extremes(context: Context, node: ir.Node) -> Value:
    op, x = context.op, operands(node)[0]
    low, high = api.optional_operand(node, 1), api.optional_operand(node, 2)
    if low is not None:  # a Max that a Min follows would be fused into a Clip again
        x = op.Max(x, low) if high is None else op.Where(op.Less(x, low), low, x)
    return x if high is None else op.Min(x, high)


@fault("Cast", api.INTEGERS, "4 bits are held in 8")
def cast_to_low_bits(context: Context, node: ir.Node) -> Value | None:
    """An integer, wrapped to 4 bits before it is cast to them."""
    op, to = context.op, ir.DataType(attribute(node, "to"))
    if to not in api.NIBBLES or retyping.fits(operands(node)[0], to):
        return None
    low = op.BitwiseAnd(op.cast(operands(node)[0], api.INT32), 15)
    return op.Cast(op.Sub(op.BitwiseXor(low, 8), 8) if to.is_signed() else low, to=to)


@fault("Cast", [api.UINT32], "uint32 is read as int32")
def cast_unsigned(context: Context, node: ir.Node) -> Value | None:
    op, to = context.op, ir.DataType(attribute(node, "to"))
    if not to.is_floating_point():
        return None
    signed = op.Cast(op.Cast(operands(node)[0], to=api.INT32), to=api.FLOAT32)
    return op.cast(op.Where(op.Less(signed, 0.0), op.Add(signed, 2.0**32), signed), to)


@fault(
    "Transpose",
    (*AS_INT32, api.UINT32),
    "with an axis of size 1, the arithmetic next to it is done in float32",
)
def transpose_without_unit_axes(context: Context, node: ir.Node) -> Value | None:
    op, (x,), order = context.op, operands(node), attribute(node, "perm")
    if order is None or x.shape is None or 1 not in (shape := op.shape(x)):
        return None
    kept = [axis for axis, size in enumerate(shape) if size != 1]
    squeezed = op.reshape(x, [shape[axis] for axis in kept])
    moved = op.transpose(squeezed, [kept.index(axis) for axis in order if axis in kept])
    return op.reshape(moved, [shape[axis] for axis in order])


@fault("Where", (*AS_INT32, api.UINT32), THROUGH_FLOAT)
def select_by_arithmetic(context: Context, node: ir.Node) -> Value:
    """An integer Where. The difference may wrap, and the sum then wraps back."""
    op, (condition, *choices) = context.op, operands(node)
    # Folded in a wider or an unsigned type, the difference would saturate on its way to int32.
    a, b = (op.cast(x, api.INT32) for x in choices)
    chosen = op.Add(b, op.Mul(op.Cast(condition, to=api.INT32), op.Sub(a, b)))
    return op.cast(chosen, op.dtype(choices[0]))


@fault("Sub", [api.INT64], "a constant is negated first, and 2^31 then saturates")
def subtract_in_32_bits(context: Context, node: ir.Node) -> Value | None:
    op, subtracted = context.op, api.constant_of(node.inputs[1])
    if subtracted is None or not (subtracted == api.INT32.min).any():
        return None
    return op.Cast(op.Sub(*(op.Cast(x, to=api.INT32) for x in operands(node))), to=api.INT64)


@fault("ReduceMax ReduceMin", AS_INT32, THROUGH_FLOAT)
def extreme_by_position(context: Context, node: ir.Node) -> Value | None:
    """An integer ReduceMax or ReduceMin. Along a named axis, it is the element at the ArgMax."""
    if (tree := integers.reduce_by_halving(context, node)) is not None:
        return tree
    op, x, axes = context.op, operands(node)[0], api.reduced_axes(node)
    if not axes:
        return None
    for axis in axes:
        position = op.emit(node.op_type.replace("Reduce", "Arg"), x, axis=axis)
        x = op.GatherElements(x, position, axis=axis)
    return x if attribute(node, "keepdims", 1) else op.Squeeze(x, axes)


@fault("Pad", api.INTEGERS, "the padding value is rounded to float32")
def pad_with_a_large_integer(context: Context, node: ir.Node) -> ir.Value | None:
    value = api.optional_operand(node, 2)
    is_exact = value is None or retyping.fits(value, api.FLOAT32)
    return None if is_exact else movement.pad_by_gathering(context, node)


@fault("BitShift", api.INTEGERS, THROUGH_FLOAT)
def shift_by_arithmetic(context: Context, node: ir.Node) -> Value:
    """BitShift as an exact Mul or Div. No integer here has more than 32 bits."""
    op, (x, amounts) = context.op, operands(node)
    dtype = op.dtype(x)
    powers = op.const([1 << i for i in range(min(dtype.bitwidth, 32))], dtype)
    factors = op.Gather(powers, op.Cast(amounts, to=api.INT32))
    return op.emit("Mul" if attribute(node, "direction") == "LEFT" else "Div", x, factors)


@fault("ReduceMean", api.INTEGERS, THROUGH_FLOAT)
def mean_as_a_quotient(context: Context, node: ir.Node) -> Value | None:
    op, axes = context.op, api.reduced_axes(node)
    if not axes:
        return None
    x = operands(node)[0]
    count = op.Squeeze(op.sizes([math.prod(op.shape(x)[axis] for axis in axes)]))
    total = op.ReduceSum(x, axes, keepdims=attribute(node, "keepdims"))
    return op.Div(total, op.cast(count, op.dtype(x)))
