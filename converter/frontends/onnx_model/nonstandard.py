"""Respells what exporters write, and runtimes run, although ONNX's checker refuses it.

SimplifiedLayerNormalization(x, scale)   ->   x / sqrt(mean(x * x) + epsilon) * scale
LayerNormalization, before opset 17      ->   the same of x - mean(x), plus the bias
STFT(signal[batch, length])              ->   STFT(signal[batch, length, 1])
"""

import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32, INT64
from nnconv.converter.passes.framework import Context, Rule, rewrite
from nnconv.converter.passes.matching import attribute, optional_operand, rank

_FIRST_OPSET_WITH_LAYER_NORM = 17
_FIRST_OPSET_WITH_AXES_INPUT = 18


def standardise(model: ir.Model) -> None:
    rules: dict[str, Rule] = {"SimplifiedLayerNormalization": _normalization, "STFT": _stft}
    if model.opset_imports.get("", 0) < _FIRST_OPSET_WITH_LAYER_NORM:
        rules["LayerNormalization"] = _normalization
    if "" in model.opset_imports and any(node.op_type in rules for node in model.graph):
        op = Emitter(model, ir.convenience.create_value_mapping(model.graph))
        rewrite(Context(op), rules)


def _stft(context: Context, node: ir.Node) -> None:
    """Shapes have not been inferred yet. This Reshape is right for either rank."""
    signal = optional_operand(node, 0)
    if signal is not None and rank(signal) in (2, None):
        node.replace_input_with(0, context.op.Reshape(signal, [0, 0, -1]))


def _normalization(context: Context, node: ir.Node) -> ir.Value | None:
    """A node that is left alone is refused by the checker."""
    op, axis = context.op, attribute(node, "axis", -1)
    x, scale, bias = (optional_operand(node, index) for index in range(3))
    if x is None or scale is None or scale.dtype is None or any(y.uses() for y in node.outputs[1:]):
        return None
    if axis >= 0 and x.shape is None:
        return None
    axes = list(range(axis, 0) if axis < 0 else range(axis, len(op.shape(x))))
    wide = op.cast(x, ir.DataType.DOUBLE if scale.dtype == ir.DataType.DOUBLE else FLOAT32)
    if node.op_type == "LayerNormalization":
        wide = op.Sub(wide, _mean(op, wide, axes))
    epsilon = op.const(attribute(node, "epsilon", 1e-5), wide.dtype or FLOAT32)
    root = op.Sqrt(op.Add(_mean(op, op.Mul(wide, wide), axes), epsilon))
    scaled = op.Mul(op.cast(op.Div(wide, root), scale.dtype), scale)
    return _named_after(node, scaled if bias is None else op.Add(scaled, bias))


def _named_after(node: ir.Node, result: ir.Value) -> ir.Value:
    """--inputs and --outputs go by the source's names. `rewrite` keeps only an output's."""
    if (last := result.producer()) is not None:
        last.name = node.name
    if not (old := node.outputs[0]).is_graph_output():
        result.name, old.name = old.name, result.name
    return result


def _mean(op: Emitter, x: ir.Value, axes: list[int]) -> ir.Value:
    if op.opset >= _FIRST_OPSET_WITH_AXES_INPUT:
        return op.ReduceMean(x, op.const(axes, INT64))
    return op.ReduceMean(x, axes=axes)
