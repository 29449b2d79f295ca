"""Ways around the faults that only ONNX's own operators meet in OpenVINO's CPU plugin.

All were seen in 2026.5.1.
"""

import math

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.graph.datatypes import FLOAT32, INT32, UINT8
from nnconv.converter.passes.fitting.nodes import operands, reduced_axes, refined_quotient
from nnconv.converter.passes.framework import Context, attribute
from nnconv.converter.passes.matching import is_constant, optional_operand, rank, small_constant


def tile_axis_by_axis(context: Context, node: ir.Node) -> Value | None:
    op, (x, repeats) = context.op, operands(node)[:2]
    if is_constant(repeats) or (count := rank(x) or 0) < 4:
        return None
    for chosen in np.eye(count, dtype=np.int64):
        x = op.Tile(x, op.Add(op.Mul(repeats, chosen), 1 - chosen))
    return x


def compare_with_zero(context: Context, node: ir.Node) -> Value | None:
    (x,) = operands(node)
    source = x.producer()
    if attribute(node, "to") != ir.DataType.BOOL or source is None:
        return None
    is_one_of_several = source.op_type == "Slice" or len(source.outputs) > 1
    return context.op.Not(context.op.Equal(x, 0)) if is_one_of_several else None


def quantize_by_range(context: Context, node: ir.Node) -> list[Value]:
    """DynamicQuantizeLinear. A tensor of zeros gets a scale of 1, as in ONNX Runtime."""
    op, (x,) = context.op, operands(node)
    low = op.Min(op.ReduceMin(x, keepdims=0), 0.0)
    span = op.Sub(op.Max(op.ReduceMax(x, keepdims=0), 0.0), low)
    scale = op.Where(op.Equal(span, 0.0), 1.0, refined_quotient(op, span, op.const(255, FLOAT32)))
    zero_point = op.Cast(op.Round(op.Clip(op.Div(op.Neg(low), scale), 0.0, 255.0)), to=UINT8)
    return [op.QuantizeLinear(x, scale, zero_point), scale, zero_point]


def divide_exactly(context: Context, node: ir.Node) -> Value | None:
    """A computed scale, or what is rounded after division by one: its last bit decides ties."""
    (a, b), uses = operands(node), node.outputs[0].uses()
    is_scale = any(user.op_type == "QuantizeLinear" and i == 1 for user, i in uses)
    is_level = not is_constant(b) and any(user.op_type == "Round" for user, _ in uses)
    is_computed = context.may_change.rounding and not is_constant(a)
    return refined_quotient(context.op, a, b) if is_computed and (is_scale or is_level) else None


def shift_by_arithmetic(context: Context, node: ir.Node) -> Value:
    """BitShift as an exact Mul or Div. No integer here has more than 32 bits."""
    op, (x, amounts) = context.op, operands(node)
    dtype = op.dtype(x)
    powers = op.const([1 << i for i in range(min(dtype.bitwidth, 32))], dtype)
    factors = op.Gather(powers, op.Cast(amounts, to=INT32))
    return op.emit("Mul" if attribute(node, "direction") == "LEFT" else "Div", x, factors)


def mean_as_a_quotient(context: Context, node: ir.Node) -> Value | None:
    op, axes = context.op, reduced_axes(node)
    if not axes:
        return None
    x = operands(node)[0]
    count = op.Squeeze(op.sizes([math.prod(op.shape(x)[axis] for axis in axes)]))
    total = op.ReduceSum(x, axes, keepdims=attribute(node, "keepdims"))
    return op.Div(total, op.cast(count, op.dtype(x)))


def subtract_zero_point_first(context: Context, node: ir.Node) -> Value | None:
    """DequantizeLinear of computed levels. Floor changes none, but keeps the Mul from merging."""
    op, (x, scale), zero_point = context.op, operands(node)[:2], optional_operand(node, 2)
    known = small_constant(zero_point)
    if is_constant(x) or rank(scale) != 0 or known is None or not known.any():
        return None
    levels = op.Floor(op.Sub(op.Cast(x, to=FLOAT32), float(known.item())))
    return op.cast(op.Mul(levels, op.cast(scale, FLOAT32)), op.dtype(node.outputs[0]))
