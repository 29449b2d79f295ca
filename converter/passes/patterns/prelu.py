"""Recognises PReLU and leaky ReLU.

Relu(x) + a * Min(x, 0)
Relu(x) - a * Relu(-x)           =>     PRelu(x, a), or LeakyRelu(x) if `a` is one number
Where(x > 0, x, a * x)
Max(x, a * x), for 0 < a <= 1

Each multiplies once, as the kernel does, so the results are equal. One more spelling,
`Relu(x) + a * (x - |x|) / 2`, gives NaN for infinity, and is outside WPT's budgets.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import FLOATS, Array
from nnconv.converter.passes.framework import Context, for_each
from nnconv.converter.passes.matching import dims, fits_into, producer, small_constant
from nnconv.converter.passes.patterns.matcher import Op, Pattern

_LARGEST_SLOPE = 1 << 16


def _relu(x: Pattern) -> Pattern:
    return [Op("Relu", x), Op("Max", x, 0)]


def _times(x: Pattern, slope: str = "slope") -> Op:
    return Op("Mul", x, slope, used_once=True)


def _greater(a: Pattern, b: Pattern) -> Pattern:
    return [
        Op("Greater", a, b),
        Op("GreaterOrEqual", a, b),
        Op("Less", b, a),
        Op("LessOrEqual", b, a),
    ]


_NEGATED = [Op("Neg", "x"), Op("Mul", "x", -1), Op("Div", "x", -1), Op("Sub", 0, "x")]
_DOUBLED = Op("Sub", "x", Op("Abs", "x"))
# Each spelling, with what its constants are multiplied by to give the slope.
_EXACT = [
    (Op("Add", _relu("x"), _times(Op("Min", "x", 0))), 1),
    (Op("Sub", _relu("x"), _times(Op("Min", "x", 0))), -1),
    (Op("Add", _relu("x"), _times(_relu(_NEGATED))), -1),
    (Op("Sub", _relu("x"), _times(_relu(_NEGATED))), 1),
    (Op("Where", _greater("x", 0), "x", _times("x")), 1),
    (Op("Where", _greater(0, "x"), _times("x"), "x"), 1),
    (Op("Max", "x", _times("x")), 1),
]
_WITH_ABS = Op("Add", _relu("x"), _times([_DOUBLED, _times(_DOUBLED, "factor")])), 2


@for_each("Add", "Max", "Sub", "Where")
def recognise_prelu(context: Context, node: ir.Node) -> ir.Value | None:
    if not any(producer(x, "Mul") for x in node.inputs):  # as every spelling has
        return None
    for x, slope in _candidates(context, node):
        sizes = dims(x)
        if x.dtype not in FLOATS or sizes is None or not fits_into(slope.shape, sizes):
            continue
        # With a slope of 0, the pieces and the kernel differ in -0.0.
        keeps_zeros = slope.all() or context.may_change.signed_zeros
        if not (slope.size and np.isfinite(slope).all() and keeps_zeros):
            continue
        if (slope == slope.flat[0]).all():
            return context.op.LeakyRelu(x, alpha=slope.flat[0])
        return context.op.PRelu(x, slope.reshape((1,) * (len(sizes) - slope.ndim) + slope.shape))
    return None


def _candidates(context: Context, node: ir.Node) -> Iterator[tuple[ir.Value, Array]]:
    for pattern, sign in [*_EXACT, _WITH_ABS] if context.may_change.nan else _EXACT:
        for found in pattern.matches(node.outputs[0]):
            slope = small_constant(found["slope"], _LARGEST_SLOPE)
            factor = small_constant(found["factor"], _LARGEST_SLOPE) if "factor" in found else 1
            if slope is None or factor is None or slope.dtype.kind in "biu":
                continue
            # At 0, Where may take either side, which matters if the slope flips the zero's sign.
            if node.op_type == "Where" and (slope < 0).any():
                continue
            if node.op_type != "Max" or ((slope > 0) & (slope <= 1)).all():
                yield found["x"], np.asarray(sign * slope * factor)
