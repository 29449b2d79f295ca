"""Takes the largest exponent out of a sum of exponentials, which overflow from 11.09 on.

    log(sum(exp(x)))          =>    m + log(sum(exp(x - m)))          with m = max(x)
    exp(x) / sum(exp(x))      =>    exp(x - m) / sum(exp(x - m))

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
from nnconv.converter.passes.precision.bounds import Bounds
from nnconv.converter.passes.precision.limits import LARGEST
from nnconv.converter.passes.precision.nodes import Reduction, float32_nodes, reduction

_MOST_NESTED = 3
_TIMES_RECIPROCAL = Op("Mul", Op("Exp", "x"), [Op("Reciprocal", "total"), Op("Div", 1, "total")])


class _Term(NamedTuple):
    """`exp(exponent)`, or a reduction of it."""

    exponent: Value | float
    op_type: str = ""
    over: Reduction | None = None


def repair_exponentials(op: Emitter) -> int:
    bounds, changes = Bounds(), 0
    for node in float32_nodes(op, "Mul"):
        for found in _TIMES_RECIPROCAL.matches(node.outputs[0]):
            if (terms := _terms(found["total"])) and _is_at_risk(terms, bounds):
                peak, rest = _without_peak(op, terms)
                replace(op, node, [op.Div(op.Exp(op.Sub(found["x"], peak)), rest)])
                changes += 1
                break
    for node in float32_nodes(op, "Div", "Log", "Reciprocal"):
        total = operand(node, len(node.inputs) - 1)
        terms, top = _terms(total), producer(node.inputs[0], "Exp")
        if terms is None or not _is_at_risk(terms, bounds):
            continue
        has_constant = any(isinstance(term.exponent, float) for term in terms)
        if not (node.op_type == "Log" or has_constant or (top and node.op_type == "Div")):
            continue
        peak, rest = _without_peak(op, terms)
        if node.op_type == "Log":
            result = op.Add(peak, op.Log(rest))
        elif node.op_type == "Div" and top is not None:
            result = op.Div(op.Exp(op.Sub(top.inputs[0], peak)), rest)
        else:
            result = op.Div(op.Exp(op.Neg(peak)), rest)
            result = op.Mul(node.inputs[0], result) if node.op_type == "Div" else result
        replace(op, node, [result])
        changes += 1
    return changes


def _terms(total: Value, depth: int = _MOST_NESTED) -> list[_Term] | None:
    if node := producer(total, "Exp"):
        return [_Term(operand(node, 0))]
    for op_type in ("ReduceSum", "ReduceMean"):
        if (over := reduction(total, op_type)) and (node := producer(over.x, "Exp")):
            return [_Term(operand(node, 0), op_type, over)]
    if not depth or (node := producer(total, "Add")) is None:
        return None
    terms = []
    for x in (operand(node, 0), operand(node, 1)):
        number = scalar(x, total) or 0
        found = [_Term(math.log(number))] if number > 0 else _terms(x, depth - 1)
        if found is None:
            return None
        terms += found
    return terms


def _is_at_risk(terms: list[_Term], bounds: Bounds) -> bool:
    """A sum can overflow, or all its terms can vanish. One that lost its peak does neither."""
    exponents = [term.exponent for term in terms if isinstance(term.exponent, Value)]
    return any(bounds(x).high > 0 and bounds(x).peak > math.log(LARGEST) / 2 for x in exponents)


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
