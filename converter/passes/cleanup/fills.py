"""Shrinks a constant that repeats one number, where broadcasting would repeat it anyway.

x[6000, 6000] + filled[6000, 6000]     =>     x + filled[1, 1]
"""

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.traits import BROADCASTING
from nnconv.converter.passes.framework import Context, set_operand, walk
from nnconv.converter.passes.matching import SMALL, either_way, is_constant, same_shape

# Before this, Max, Mean, Min and Sum do not broadcast.
_FIRST_OPSET = 8


def shrink_fills(context: Context) -> int:
    op, changes = context.op, 0
    if op.opset < _FIRST_OPSET or not any(map(_is_fill, op.graph.initializers.values())):
        return 0
    for node in walk(op, *BROADCASTING):
        # PRelu stretches only its second operand.
        for x, other in either_way(node)[: 1 if node.op_type == "PRelu" else 2]:
            if other.const_value is not None and _is_fill(other) and same_shape(x, node.outputs[0]):
                data = other.const_value.numpy()
                one = np.full((1,) * data.ndim, data.flat[0], data.dtype)
                set_operand(node, 1 if node.inputs[1] is other else 0, op.const(one))
                changes += 1
                break
    return changes


def _is_fill(x: ir.Value) -> bool:
    """Whether a large constant is a view of one number. Stored weights are never loaded."""
    tensor = x.const_value
    if not isinstance(tensor, ir.Tensor) or tensor.size <= SMALL or not is_constant(x):
        return False
    return isinstance(tensor.raw, np.ndarray) and not any(tensor.raw.strides)
