"""Keeps ONNX Runtime from fusing an attention whose scores are needed elsewhere."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, operand, operands, producer
from nnconv.plugins.backend import Faults
from nnconv.plugins.backends.ort.workarounds.barriers import behind_barrier

fault = Faults(seen_in="ONNX Runtime 1.32")


@fault(
    "Softmax",
    api.FLOATS,
    "the optimiser fuses an attention, and removes its scores even if another node reads them",
)
def _softmax_apart(context: Context, node: ir.Node) -> list[Value] | None:
    (scores,) = operands(node)
    masking = producer(scores, "Add")
    scaling = masking and producer(masking.inputs[0], "Div")
    if scaling is None or not producer(scaling.inputs[0], "MatMul"):
        return None
    is_private = all(map(api.sole_user, (scores, scaling.outputs[0], operand(scaling, 0))))
    return None if is_private else behind_barrier(context, node)
