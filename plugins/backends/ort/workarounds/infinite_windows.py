"""Gives -Infinity for a max pool's window that holds nothing else.

    MaxPool(x)   ->   MaxPool(x) - Relu(-2e38 - MaxPool(x / 2))

ONNX Runtime's kernels start from the lowest finite number, and return it for such a window. No
finite value is that low once it is halved, so only there is anything subtracted, and that
overflows. Most pools are next to a Relu, and are left alone. Seen in 1.32.
"""

import numpy as np
import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, operands

_BELOW_EVERY_HALF = -2e38
_BOUNDED_BELOW = frozenset({"Abs", "Exp", "HardSigmoid", "Relu", "Sigmoid", "Softmax", "Tanh"})
_KEEP_BOUNDS = frozenset({"Identity", "MaxPool", "Reshape", "Slice", "Split", "Transpose"})
_MOST_NODES_SEARCHED = 16


def _is_bounded_below(x: ir.Value) -> bool:
    for _ in range(_MOST_NODES_SEARCHED):
        if (node := x.producer()) is None:
            break
        if node.op_type == "Clip":
            low = api.small_constant(api.optional_operand(node, 1))
            return low is not None and bool(np.isfinite(low).all())
        if node.op_type not in _KEEP_BOUNDS:
            return node.op_type in _BOUNDED_BELOW
        x = operands(node)[0]
    return False


@api.for_each("GlobalMaxPool", "MaxPool")
def _keep_infinity(context: Context, node: ir.Node) -> ir.Value | None:
    op, x = context.op, operands(node)[0]
    if context.may_change.nan or x.dtype != api.FLOAT32 or node.outputs[1:] or _is_bounded_below(x):
        return None
    if api.sole_user(node.outputs[0], "Relu"):
        return None
    context.note(
        "MaxPool runs twice to keep -Infinity, since no Relu is next to it;"
        " --fast-math would use the native kernel alone"
    )
    (pooled,), (halved,) = again(op, node, x), again(op, node, op.Mul(x, 0.5))
    return op.Sub(pooled, op.Relu(op.Sub(_BELOW_EVERY_HALF, halved)))


INFINITE_WINDOWS = api.Pass("keep -Infinity in max pools", _keep_infinity)
