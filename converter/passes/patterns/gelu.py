"""Recognises GELU, exact or approximated.

x * (1 + Erf(x / sqrt(2))) / 2                          =>     Gelu(x)
x * (1 + Tanh(sqrt(2/pi) * (x + 0.044715 x^3))) / 2     =>     Gelu(x, approximate="tanh")
"""

import math
from functools import partial

import onnx_ir as ir

from nnconv.converter.graph.datatypes import FLOATS
from nnconv.converter.passes.framework import Context, Match, for_each
from nnconv.converter.passes.matching import operand
from nnconv.converter.passes.patterns.scalars import close, gated, onwards, polynomial, scaled

_ROOT = math.sqrt(2 / math.pi)
_ARGUMENTS = {"Erf": (0, math.sqrt(0.5)), "Tanh": (0, _ROOT, 0, 0.044715 * _ROOT)}


@for_each(*_ARGUMENTS, first_opset=20, changes="rounding")
def recognise_gelu(context: Context, node: ir.Node) -> Match | None:
    gate, scale, shift = onwards(node.outputs[0])
    if gate.dtype not in FLOATS or not close(abs(scale), abs(shift), gate):
        return None
    # Both functions are odd, so `1 - f(-x)` is the same gate.
    wanted = [math.copysign(term, scale * shift) for term in _ARGUMENTS[node.op_type]]
    for result, x, factor in gated(gate):
        terms = polynomial(operand(node, 0), x)
        if terms is None or len(terms) != len(wanted):
            continue
        if all(close(term, expected, x) for term, expected in zip(terms, wanted, strict=True)):
            approximate = "tanh" if node.op_type == "Tanh" else "none"
            return Match(result, partial(_emit, context, x, approximate, 2 * shift * factor))
    return None


def _emit(context: Context, x: ir.Value, approximate: str, factor: float) -> ir.Value | None:
    if context.choose("gelu", ["native", "pieces"], approximate=approximate) == "pieces":
        return None
    return scaled(context.op, context.op.Gelu(x, approximate=approximate), factor)
