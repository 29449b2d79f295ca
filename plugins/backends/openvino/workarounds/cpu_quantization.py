"""Ways around the CPU plugin's faults in quantization."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, attribute, operands, rank
from nnconv.plugins.backend import Faults, decompositions, quantization
from nnconv.plugins.backends.openvino.workarounds.cpu_integers import BYTES

fault = Faults(seen_in="OpenVINO 2026.5.1")

_BY_RANGE = fault("DynamicQuantizeLinear", api.FLOATS, "ties round wrongly")(
    decompositions.quantize_by_range
)


@fault(
    "Div",
    [api.FLOAT32],
    "it multiplies by the reciprocal, which moves the ties of dynamic quantization",
)
def divide_exactly(context: Context, node: ir.Node) -> Value | None:
    """A computed scale, or what is rounded after division by one: its last bit decides ties."""
    (a, b), uses = operands(node), node.outputs[0].uses()
    is_scale = any(user.op_type == "QuantizeLinear" and i == 1 for user, i in uses)
    is_level = not api.is_constant(b) and any(user.op_type == "Round" for user, _ in uses)
    is_computed = context.may_change.rounding and not api.is_constant(a)
    return (
        decompositions.refined_quotient(context.op, a, b)
        if is_computed and (is_scale or is_level)
        else None
    )


@fault(
    "DequantizeLinear",
    (*api.INTEGERS, *api.NIBBLES),
    "blocks are refused when a dimension is a name, Gemm can ignore transA, "
    "and two float16 scales overflow as one",
)
def dequantize_apart(context: Context, node: ir.Node) -> Value | None:
    """Arithmetic for blocks, a float16 factor, and the operands of a Gemm with transA."""
    result = node.outputs[0]
    users = [user for user, _ in result.uses()]
    is_transposed = any(attribute(user, "transA") for user in users)
    is_factor = result.dtype == api.FLOAT16 and any(user.op_type == "Mul" for user in users)
    if not (is_transposed or is_factor or attribute(node, "block_size")):
        return None
    return quantization.dequantize(context, node)


@fault(
    "DequantizeLinear", BYTES, "the zero point is scaled on its own, and so does not give exactly 0"
)
def subtract_zero_point_first(context: Context, node: ir.Node) -> Value | None:
    """DequantizeLinear of computed levels. Floor changes none, but keeps the Mul from merging."""
    op, (x, scale), zero_point = context.op, operands(node)[:2], api.optional_operand(node, 2)
    known = api.small_constant(zero_point)
    if api.is_constant(x) or rank(scale) != 0 or known is None or not known.any():
        return None
    levels = op.Floor(op.Sub(op.Cast(x, to=api.FLOAT32), float(known.item())))
    return op.cast(op.Mul(levels, op.cast(scale, api.FLOAT32)), op.dtype(node.outputs[0]))
