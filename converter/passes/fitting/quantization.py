"""QuantizeLinear and DequantizeLinear as float32 arithmetic, at every granularity."""

from functools import partial

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32, INT64, UINT8
from nnconv.converter.passes.fitting.old_opsets import apply_rule
from nnconv.converter.passes.fitting.retyping import converted, limits
from nnconv.converter.passes.framework import Context, Pass, rewrite
from nnconv.converter.passes.matching import (
    attribute,
    dims,
    operands,
    optional_operand,
    producer,
    rank,
)

PASS_QUANTIZATION_ON = frozenset(
    {"MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
)


def quantized_type(node: ir.Node) -> ir.DataType:
    zero_point = optional_operand(node, 2)
    declared = ir.DataType(attribute(node, "output_dtype") or UINT8)
    return (zero_point and zero_point.dtype) or declared


def quantize(context: Context, node: ir.Node) -> Value | None:
    levels = _levels(context.op, node)
    return levels and context.op.Cast(levels, to=quantized_type(node))


def dequantize(context: Context, node: ir.Node) -> Value | None:
    op = context.op
    if not _is_plain(node):
        return None
    return _scaled(op, node, converted(op, operands(node)[0], FLOAT32))


def quantize_around(context: Context, node: ir.Node) -> Value:
    """QLinearConv or QLinearMatMul, as the float operator."""
    op, given, is_conv = context.op, operands(node), node.op_type == "QLinearConv"
    x = op.DequantizeLinear(*given[:3])
    weights = op.DequantizeLinear(*given[3:6], axis=0 if is_conv else -1)
    bias = optional_operand(node, 8)
    bias = bias and op.Mul(op.Cast(bias, to=FLOAT32), op.Mul(given[1], given[4]))
    y = op.Conv(x, weights, bias, **node.attributes) if is_conv else op.MatMul(x, weights)
    return op.QuantizeLinear(y, *given[6:8])


def _round_trip(context: Context, node: ir.Node) -> Value | None:
    quantizer = producer(node.inputs[0], "QuantizeLinear")
    levels = quantizer and _is_plain(node) and _levels(context.op, quantizer)
    return _scaled(context.op, node, levels, apart=True) if levels else None


QUANTIZE_IN_FLOAT = Pass(
    "quantize-in-float",
    partial(rewrite, rules={"DequantizeLinear": partial(apply_rule, _round_trip)}),
)
"""Keeps a tensor that is quantized and dequantized again in floats, with no integer between."""


def _is_plain(node: ir.Node) -> bool:
    """Whether the node quantizes to integers, and its parameters can be lined up with its data."""
    x, scale = operands(node)[:2]
    dtype = quantized_type(node) if node.op_type == "QuantizeLinear" else x.dtype
    sizes = dims(x)
    if dtype is None or not dtype.is_integer() or sizes is None or rank(scale) is None:
        return False
    has_blocks = attribute(node, "block_size", 0) > 1
    return not has_blocks or isinstance(sizes[attribute(node, "axis", 1)], int)


def _levels(op: Emitter, node: ir.Node) -> Value | None:
    """What QuantizeLinear gives, as float32."""
    if not _is_plain(node):
        return None
    x, scale = operands(node)[:2]
    levels = op.Round(op.Div(op.cast(x, FLOAT32), _per_element(op, node, scale)))
    if zero_point := optional_operand(node, 2):
        levels = op.Add(levels, _per_element(op, node, zero_point))
    return op.Clip(levels, *map(float, limits(quantized_type(node))))


def _scaled(op: Emitter, node: ir.Node, levels: Value, apart: bool = False) -> Value:
    scale = operands(node)[1]
    if zero_point := optional_operand(node, 2):
        levels = op.Sub(levels, _per_element(op, node, zero_point))
        if apart:  # Floor changes no level, but stops (q - z) * s from becoming q * s - z * s.
            levels = op.Floor(levels)
    result = op.Mul(levels, _per_element(op, node, scale))
    return op.cast(result, node.outputs[0].dtype or op.dtype(scale))


def _per_element(op: Emitter, node: ir.Node, parameter: Value) -> Value:
    """A scale or zero point as float32, in a shape that broadcasts to the data."""
    parameter, shape = converted(op, parameter, FLOAT32), op.shape(operands(node)[0])
    if op.shape(parameter) in ((), (1,)):
        return op.reshape(parameter, ())
    axis = attribute(node, "axis", 1) % len(shape)
    if not (block := attribute(node, "block_size")):
        return op.reshape(parameter, (*op.shape(parameter), *(1 for _ in shape[axis + 1 :])))
    if block == 1:
        return parameter
    return op.Gather(parameter, op.const(np.arange(shape[axis]) // block, INT64), axis=axis)


def dequantize_before_moving(context: Context, node: ir.Node) -> Value | None:
    """Arithmetic in place of a DequantizeLinear whose result is moved or selected from."""
    return dequantize(context, node) if is_moved(node) else None


def is_moved(node: ir.Node) -> bool:
    return any(user.op_type in PASS_QUANTIZATION_ON for user, _ in node.outputs[0].uses())
