"""Rounds to float16 with float32 arithmetic, for runtimes that drop a Cast to it and back."""

import math

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.matching import is_constant, operands

_HALF = np.finfo(np.float16)


def round_before_casting(context: Context, node: ir.Node) -> ir.Value | None:
    """Outside WebNN's contract, only for a cast straight back, which is there to round."""
    op, x = context.op, operands(node)[0]
    matters = any(
        not context.may_change.rounding or user.op_type in ("Cast", "CastLike")
        for user, _ in node.outputs[0].uses()
    )
    if node.outputs[0].dtype != FLOAT16 or not matters or is_constant(x):
        return None
    x = op.cast(x, FLOAT32)
    # Next to a power of two the logarithm may be one off, but both spacings round to that power.
    size = op.Clip(op.Abs(x), float(_HALF.smallest_normal), float(_HALF.max))
    exponent = op.Floor(op.Mul(op.Log(size), 1 / math.log(2)))
    spacing = op.Pow(op.const(2, FLOAT32), op.Sub(exponent, float(_HALF.nmant)))
    rounded = op.Mul(op.Round(op.Div(x, spacing)), spacing)
    overflows = op.Greater(op.Abs(rounded), float(_HALF.max))
    return op.Cast(op.Where(overflows, op.Mul(rounded, np.inf), rounded), to=FLOAT16)
