"""Keeps ONNX Runtime from fusing an attention whose scores are needed elsewhere."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.graph.datatypes import FLOATS
from nnconv.converter.passes.fitting.profile import Faults
from nnconv.converter.passes.framework import Context, again
from nnconv.converter.passes.matching import operand, operands, producer, sole_user
from nnconv.plugins.backends.ort.workarounds.barriers import barrier

fault = Faults(seen_in="ONNX Runtime 1.32")


@fault(
    "Softmax",
    FLOATS,
    "the optimiser fuses an attention, and removes its scores even if another node reads them",
)
def _softmax_apart(context: Context, node: ir.Node) -> list[Value] | None:
    (scores,) = operands(node)
    masking = producer(scores, "Add")
    scaling = masking and producer(masking.inputs[0], "Div")
    if scaling is None or not producer(scaling.inputs[0], "MatMul"):
        return None
    if all(map(sole_user, (scores, scaling.outputs[0], operand(scaling, 0)))):
        return None
    return again(context.op, node, barrier(context.op, scores))
