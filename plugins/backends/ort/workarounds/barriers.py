"""Finds the neighbours that ONNX Runtime's optimiser will see, and keeps them apart."""

from collections.abc import Collection

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins.api import FLOATS, Context, Emitter, again, operands, producer

FUSED_TYPES = (*FLOATS, ir.DataType.DOUBLE)
_MAY_VANISH = ("Cast", "Dropout", "Expand", "Identity", "Reshape", "Slice", "Transpose")
_LONGEST_RUN = 8


def barrier(op: Emitter, x: Value) -> Value:
    """A copy of `x` that every provider runs, and the optimiser neither removes nor fuses."""
    return op.Max(x, x)


def behind_barrier(context: Context, node: ir.Node) -> list[Value]:
    """The node again, kept apart from the one that gives its first operand."""
    x, *others = operands(node)
    return again(context.op, node, barrier(context.op, x), *others)


def source_of(x: Value | None, op_type: str, through: Collection[str] = ()) -> ir.Node | None:
    """The `op_type` node that gives `x`, once the optimiser has removed the nodes that it can."""
    for _ in range(_LONGEST_RUN):
        if (node := producer(x, *_MAY_VANISH, *through)) is None:
            break
        x = node.inputs[0]
    return producer(x, op_type)
