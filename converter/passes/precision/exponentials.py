"""Takes the largest exponent out of a sum of exponentials, which overflow from 11.09 on.

    log(sum(exp(x)))          =>    m + log(sum(exp(x - m)))          with m = max(x)
    exp(x) / sum(exp(x))      =>    exp(x - m) / sum(exp(x - m))
    (e^a - e^b) / (e^a + e^b) =>    tanh((a - b) / 2)

A positive constant is an exponential too, so this covers `log(1 + exp(x))` and `e / (1 + e)`.
"""

import math
from functools import reduce
from typing import NamedTuple

from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.passes.framework import replace
from nnconv.converter.passes.matching import operand, producer, scalar
from nnconv.converter.passes.patterns.matcher import Op
from nnconv.converter.passes.patterns.scalars import linear_step
from nnconv.converter.passes.precision.bounds import Bounds
from nnconv.converter.passes.precision.limits import LARGEST
from nnconv.converter.passes.precision.nodes import Reduction, float32_nodes, reduction

_MOST_NESTED = 3
_TIMES_RECIPROCAL = Op("Mul", "top", [Op("Reciprocal", "total"), Op("Div", 1, "total")])


class _Term(NamedTuple):
    """`exp(exponent)`, or a reduction of it."""

    exponent: Value | float
    op_type: str = ""
    over: Reduction | None = None


def repair_exponentials(op: Emitter) -> int:
    bounds, changes = Bounds(), 0
    for node in float32_nodes(op, "Mul"):
        for found in _TIMES_RECIPROCAL.matches(node.outputs[0]):
            terms = _terms_at_risk(found["total"], bounds)
            if terms and (result := _quotient(op, found["top"], terms)):
                replace(op, node, [result])
                changes += 1
                break
    for node in float32_nodes(op, "Div", "Log", "Reciprocal"):
        terms = _terms_at_risk(operand(node, len(node.inputs) - 1), bounds)
        if terms is None:
            continue
        result = _quotient(op, operand(node, 0), terms) if node.op_type == "Div" else None
        if node.op_type == "Log":
            peak, rest = _without_peak(op, terms)
            result = op.Add(peak, op.Log(rest))
        elif result is None and any(isinstance(term.exponent, float) for term in terms):
            peak, rest = _without_peak(op, terms)
            result = op.Div(op.Exp(op.Neg(peak)), rest)
            result = op.Mul(node.inputs[0], result) if node.op_type == "Div" else result
        if result is not None:
            replace(op, node, [result])
            changes += 1
    return changes


def _quotient(op: Emitter, top: Value, terms: list[_Term]) -> Value | None:
    """`top` over the sum, if it is an exponential or the difference of the sum's two terms."""
    if node := producer(top, "Exp"):
        peak, rest = _without_peak(op, terms)
        return op.Div(op.Exp(op.Sub(node.inputs[0], peak)), rest)
    if node := producer(top, "Sub"):
        plus, minus = (_addend(operand(node, index), top, 0) for index in (0, 1))
    elif (node := producer(top, "Add")) and (step := linear_step(node)) and step.shift < 0:
        plus, minus = _terms(step.x, 0), [_Term(math.log(-step.shift))]
    else:
        return None
    if not (plus and minus) or terms not in (plus + minus, minus + plus):
        return None
    if any(term.over for term in terms):
        return None
    return op.Tanh(op.Mul(op.Sub(plus[0].exponent, minus[0].exponent), 0.5))


def _terms(total: Value, depth: int = _MOST_NESTED) -> list[_Term] | None:
    if node := producer(total, "Exp"):
        return [_Term(operand(node, 0))]
    for op_type in ("ReduceSum", "ReduceMean"):
        if (over := reduction(total, op_type)) and (node := producer(over.x, "Exp")):
            return [_Term(operand(node, 0), op_type, over)]
    if not depth or (node := producer(total, "Add")) is None:
        return None
    first, second = (_addend(operand(node, index), total, depth - 1) for index in (0, 1))
    return first + second if first and second else None


def _addend(x: Value, total: Value, depth: int) -> list[_Term] | None:
    number = scalar(x, total) or 0
    return [_Term(math.log(number))] if number > 0 else _terms(x, depth)


def _terms_at_risk(total: Value, bounds: Bounds) -> list[_Term] | None:
    """A sum can overflow, or all its terms can vanish. One that lost its peak does neither."""
    terms = _terms(total) or []
    ranges = [bounds(term.exponent) for term in terms if isinstance(term.exponent, Value)]
    return terms if any(x.high > 0 and x.peak > math.log(LARGEST) / 2 for x in ranges) else None


def _without_peak(op: Emitter, terms: list[_Term]) -> tuple[Value, Value]:
    """The largest exponent, and the sum over its exponential."""
    ordered = sorted(terms, key=lambda term: isinstance(term.exponent, float))
    peaks = [
        over.of(op, "ReduceMax", x, keeps=True) if over and isinstance(x, Value) else x
        for x, _, over in ordered
    ]
    if len(terms) > 1 and any(term.over and not term.over.keeps for term in terms):
        return _without_own_peaks(op, ordered)
    # With nothing but minus infinity, the peak would be subtracted from itself.
    floor = [] if isinstance(peaks[-1], float) else [-LARGEST]
    peak = op.Max(*peaks, *floor)
    rest = reduce(op.Add, (_exponential(op, term, peak) for term in ordered))
    over = ordered[0].over
    return (over.of(op, "ReduceMax", peak) if over and not over.keeps else peak), rest


def _without_own_peaks(op: Emitter, terms: list[_Term]) -> tuple[Value, Value]:
    """A reduction that drops its axes cannot take a peak of another shape, so it takes its own."""
    exponents = []
    for term in terms:
        if term.over is not None:
            peak, rest = _without_peak(op, [term])
            term = _Term(op.Add(peak, op.Log(rest)))
        exponents.append(term)
    return _without_peak(op, exponents)


def _exponential(op: Emitter, term: _Term, peak: Value) -> Value:
    value = op.Exp(op.Sub(term.exponent, peak) if term.exponent else op.Neg(peak))
    return value if term.over is None else term.over.of(op, term.op_type, value)
