"""Ways around the faults that only ONNX's own operators meet in OpenVINO's CPU plugin.

All were seen in 2026.5.1.
"""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.datatypes import INT32, UINT8
from nnconv.converter.passes.fitting.nodes import operands
from nnconv.converter.passes.framework import Context, attribute
from nnconv.converter.passes.matching import is_constant, rank


def tile_at_rank_six(context: Context, node: ir.Node) -> Value | None:
    """The faulty kernel is for the layouts of images, which no other rank has."""
    op, (x, repeats) = context.op, operands(node)[:2]
    if is_constant(repeats) or (own := rank(x)) not in (4, 5):
        return None
    added = [*range(6 - own)]
    repeats = op.Concat([1] * len(added), repeats, axis=0)
    return op.Squeeze(op.Tile(op.Unsqueeze(x, added), repeats), added)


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
    scale = op.Where(op.Equal(span, 0.0), 1.0, op.Div(span, 255.0))
    zero_point = op.Cast(op.Round(op.Clip(op.Div(op.Neg(low), scale), 0.0, 255.0)), to=UINT8)
    return [op.QuantizeLinear(x, scale, zero_point), scale, zero_point]


def shift_by_arithmetic(context: Context, node: ir.Node) -> Value:
    """BitShift as an exact Mul or Div. No integer here has more than 32 bits."""
    op, (x, amounts) = context.op, operands(node)
    dtype = op.dtype(x)
    powers = op.const([1 << i for i in range(min(dtype.bitwidth, 32))], dtype)
    factors = op.Gather(powers, op.Cast(amounts, to=INT32))
    return op.emit("Mul" if attribute(node, "direction") == "LEFT" else "Div", x, factors)
