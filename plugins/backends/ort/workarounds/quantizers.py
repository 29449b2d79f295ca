"""Writes QuantizeLinear and DequantizeLinear out where the optimiser would fuse them wrongly."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, attribute, operands, producer
from nnconv.plugins.backend import Faults, quantization

_FUSED_INTO_QUANTIZE = quantization.PASS_QUANTIZATION_ON | {"Clip", "Identity", "Relu"}

fault = Faults(seen_in="ONNX Runtime 1.32")


@fault(
    "DequantizeLinear",
    (*api.INTEGERS, *api.NIBBLES),
    "the optimiser quantizes float weights, rescales biases and merges unlike scales",
)
def dequantize_unfused(context: Context, node: ir.Node) -> Value | None:
    """Arithmetic in place of a DequantizeLinear that has a neighbour to be fused with."""
    if _has_computed_blocks(node) or _fuses_invalidly(node):
        return quantization.dequantize(context, node)
    has_neighbour = node.outputs[0].uses() or operands(node)[0].producer()
    if context.may_change.rounding or not has_neighbour:
        return None
    context.note(
        "DequantizeLinear is written out to meet WebNN's accuracy; "
        "--fast-math would let ONNX Runtime use its integer kernels"
    )
    return quantization.dequantize(context, node)


@fault(
    "QuantizeLinear",
    api.FLOATS,
    "the optimiser drops or moves the operator in front, wrongly for 4 bits, a scale < 0 "
    "or a scale of another type",
    upstream="https://github.com/microsoft/onnxruntime/issues/21176",
)
def quantize_unfused(context: Context, node: ir.Node) -> Value | None:
    if _has_computed_blocks(node):
        return quantization.quantize(context, node)
    x, scale = operands(node)[:2]
    is_odd = quantization.quantized_type(node) in api.NIBBLES or x.dtype != scale.dtype
    at_risk = is_odd or not context.may_change.rounding
    is_fusable = producer(x, *_FUSED_INTO_QUANTIZE) is not None
    return quantization.quantize(context, node) if at_risk and is_fusable else None


@fault(
    "DequantizeLinear",
    [api.INT8, api.INT32],
    "the optimiser quantizes the moved data again, with types that it then rejects",
)
def dequantize_before_moving(context: Context, node: ir.Node) -> Value | None:
    """int8 with a zero point is safe until opset 21, where QuantizeLinear gains `output_dtype`."""
    is_safe = operands(node)[0].dtype == api.INT8 and api.optional_operand(node, 2)
    if is_safe and context.op.opset < 21:
        return None
    return quantization.dequantize_before_moving(context, node)


def _fuses_invalidly(node: ir.Node) -> bool:
    """Whether the integer kernel that it would become lacks its type, or its user's options."""
    x, users = operands(node)[0], [user for user, _ in node.outputs[0].uses()]
    users += [y for t in users if t.op_type == "Transpose" for y, _ in t.outputs[0].uses()]
    if x.dtype in api.NIBBLES and not api.is_constant(x):
        return bool(users)
    return any(y.op_type == "AveragePool" and "dilations" in y.attributes for y in users)


def _has_computed_blocks(node: ir.Node) -> bool:
    """A Transpose that sinks through the node would leave its scale as it was."""
    return bool(attribute(node, "block_size")) and operands(node)[0].producer() is not None
