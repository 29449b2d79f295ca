"""Tensors with no elements, which WebNN forbids, ONNX allows, and some devices crash on."""

import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import UnsupportedError
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.passes.framework import Context, Pass
from nnconv.converter.passes.matching import dims, static_shape


def _has_empty_operand(node: ir.Node) -> bool:
    return any(0 in (dims(x) or ()) for x in node.inputs)


def as_zeros(context: Context, node: ir.Node) -> ir.Value | None:
    """The result of a product or softmax with an empty operand: nothing, or sums of nothing."""
    if not _has_empty_operand(node):
        return None
    (y,) = node.outputs
    shape = static_shape(y)
    if shape is None or len(node.inputs) > 2:
        raise UnsupportedError(f"crashes on {node.op_type} with a tensor of size 0")
    return context.op.const(np.zeros(shape), y.dtype)


def _refuse_empty(context: Context) -> int:
    # Other operands may be empty without being data: the axes of a reduction, for one.
    refusals = {
        place_of(node.name or ""): "has no tensors of size 0"
        for node in context.graph.all_nodes()
        if any(0 in (dims(x) or ()) for x in (*node.inputs[:1], *node.outputs))
        or (node.op_type == "Concat" and _has_empty_operand(node))
    }
    if refusals:
        raise UnsupportedError.listing(context.device, refusals)
    return 0


REFUSE_EMPTY = Pass("refuse-empty", _refuse_empty)
