"""Recognises hard-swish and hard-sigmoid.

x * Clip(x + 3, 0, 6) / 6     =>     HardSwish(x)
Clip(x + 3, 0, 6) / 6         =>     HardSigmoid(x)

Next to -3 the kernels cancel where the pieces are exact, so this is outside WPT's budgets.
"""

import math
from functools import partial

import onnx_ir as ir

from nnconv.converter.graph.datatypes import FLOATS
from nnconv.converter.passes.framework import Context, Match, for_each
from nnconv.converter.passes.matching import attribute, operand
from nnconv.converter.passes.patterns.clip import clip_bounds
from nnconv.converter.passes.patterns.scalars import close, gated, onwards, scaled, sources

_FIRST_OPSET = 14


@for_each("Clip", "HardSigmoid", changes="rounding")
def recognise_hard_swish(context: Context, node: ir.Node) -> Match | None:
    if node.outputs[0].dtype not in FLOATS or (ramp := _ramp(node)) is None:
        return None
    value, alpha, beta, height = ramp
    gate, factor, _ = onwards(node.outputs[0], shifts=False)
    # The gate is `height * factor * HardSigmoid(x)`, with these parameters for each earlier x.
    forms = {x: (alpha * scale, alpha * shift + beta) for x, scale, shift in sources(value)}
    for result, x, outer in gated(gate):
        if x in forms and close(forms[x][0], 1 / 6, x) and close(forms[x][1], 0.5, x):
            return Match(result, partial(_emit, context, x, height * factor * outer))
    # A plain Relu6 has no shift, and is better left for the runtime to fuse.
    shifted = [(x, *form) for x, form in forms.items() if close(form[1], 0.5, x)]
    if node.op_type == "HardSigmoid" or not shifted:
        return None
    x, alpha, beta = shifted[-1]
    op = context.op
    return Match(
        gate, lambda: scaled(op, op.HardSigmoid(x, alpha=alpha, beta=beta), height * factor)
    )


def _ramp(node: ir.Node) -> tuple[ir.Value, float, float, float] | None:
    """`(x, alpha, beta, height)`, if the node gives `height * clip(alpha * x + beta, 0, 1)`."""
    x = operand(node, 0)
    if node.op_type == "HardSigmoid":
        return x, attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5), 1.0
    low, high = clip_bounds(node)
    return (x, 1 / high, 0.0, high) if low == 0 and high and 0 < high < math.inf else None


def _emit(context: Context, x: ir.Value, factor: float) -> ir.Value:
    op = context.op
    if op.opset >= _FIRST_OPSET and context.choose("hard_swish", ["native", "gated"]) == "native":
        return scaled(op, op.HardSwish(x), factor)
    return scaled(op, op.Mul(x, op.HardSigmoid(x, alpha=1 / 6, beta=0.5)), factor)
