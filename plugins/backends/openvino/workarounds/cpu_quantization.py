"""Ways around the CPU plugin's faults in quantization."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, FLOATS, NIBBLES, UINT8
from nnconv.converter.passes.fitting import quantization
from nnconv.converter.passes.fitting.decompositions import refined_quotient
from nnconv.converter.passes.fitting.profile import INTEGERS, Faults
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.matching import (
    attribute,
    is_constant,
    operands,
    optional_operand,
    rank,
    small_constant,
)
from nnconv.plugins.backends.openvino.workarounds.cpu_integers import BYTES

fault = Faults(seen_in="OpenVINO 2026.5.1")


@fault("DynamicQuantizeLinear", FLOATS, "ties round wrongly")
def quantize_by_range(context: Context, node: ir.Node) -> list[Value]:
    """DynamicQuantizeLinear. A tensor of zeros gets a scale of 1, as in ONNX Runtime."""
    op, (x,) = context.op, operands(node)
    low = op.Min(op.ReduceMin(x, keepdims=0), 0.0)
    span = op.Sub(op.Max(op.ReduceMax(x, keepdims=0), 0.0), low)
    scale = op.Where(op.Equal(span, 0.0), 1.0, refined_quotient(op, span, op.const(255, FLOAT32)))
    zero_point = op.Cast(op.Round(op.Clip(op.Div(op.Neg(low), scale), 0.0, 255.0)), to=UINT8)
    return [op.QuantizeLinear(x, scale, zero_point), scale, zero_point]


@fault(
    "Div",
    [FLOAT32],
    "it multiplies by the reciprocal, which moves the ties of dynamic quantization",
)
def divide_exactly(context: Context, node: ir.Node) -> Value | None:
    """A computed scale, or what is rounded after division by one: its last bit decides ties."""
    (a, b), uses = operands(node), node.outputs[0].uses()
    is_scale = any(user.op_type == "QuantizeLinear" and i == 1 for user, i in uses)
    is_level = not is_constant(b) and any(user.op_type == "Round" for user, _ in uses)
    is_computed = context.may_change.rounding and not is_constant(a)
    return refined_quotient(context.op, a, b) if is_computed and (is_scale or is_level) else None


@fault(
    "DequantizeLinear",
    (*INTEGERS, *NIBBLES),
    "blocks are refused when a dimension is a name, Gemm can ignore transA, "
    "and two float16 scales overflow as one",
)
def dequantize_apart(context: Context, node: ir.Node) -> Value | None:
    """Arithmetic for blocks, a float16 factor, and the operands of a Gemm with transA."""
    result = node.outputs[0]
    users = [user for user, _ in result.uses()]
    is_transposed = any(attribute(user, "transA") for user in users)
    is_factor = result.dtype == FLOAT16 and any(user.op_type == "Mul" for user in users)
    if not (is_transposed or is_factor or attribute(node, "block_size")):
        return None
    return quantization.dequantize(context, node)


@fault(
    "DequantizeLinear", BYTES, "the zero point is scaled on its own, and so does not give exactly 0"
)
def subtract_zero_point_first(context: Context, node: ir.Node) -> Value | None:
    """DequantizeLinear of computed levels. Floor changes none, but keeps the Mul from merging."""
    op, (x, scale), zero_point = context.op, operands(node)[:2], optional_operand(node, 2)
    known = small_constant(zero_point)
    if is_constant(x) or rank(scale) != 0 or known is None or not known.any():
        return None
    levels = op.Floor(op.Sub(op.Cast(x, to=FLOAT32), float(known.item())))
    return op.cast(op.Mul(levels, op.cast(scale, FLOAT32)), op.dtype(node.outputs[0]))
