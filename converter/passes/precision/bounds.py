"""Bounds on values that hold for any input, by interval arithmetic."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.passes.matching import (
    attribute,
    is_constant,
    operand,
    optional_operand,
    producer,
)
from nnconv.converter.passes.precision.nodes import PICKING, reduction, squared

_DEEPEST = 16
_EXTREMES = "nnconv.extremes"
_LARGEST_EXPONENT = 700


class Interval(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    @property
    def peak(self) -> float:
        """The largest magnitude in it."""
        return max(-self.low, self.high)

    @property
    def least(self) -> float:
        """The smallest magnitude in it."""
        return max(self.low, -self.high, 0)


def extremes(constant: Value) -> Interval:
    """A constant's least and greatest element. Weights are read only once."""
    if _EXTREMES not in constant.meta:
        assert constant.const_value is not None
        data = constant.const_value.numpy().ravel()
        ends = (np.fmin.reduce(data), np.fmax.reduce(data)) if data.size else (0, 0)
        constant.meta[_EXTREMES] = (
            Interval() if math.isnan(ends[0]) else Interval(*map(float, ends))
        )
    found: Interval = constant.meta[_EXTREMES]
    return found


class Bounds:
    """Looks only a few nodes back from what it is asked, but remembers every answer."""

    def __init__(self) -> None:
        self._known: dict[Value, Interval] = {}

    def __call__(self, x: Value, depth: int = _DEEPEST) -> Interval:
        if x not in self._known:
            if not depth:
                return Interval()
            self._known[x] = self._find(x, lambda y: self(y, depth - 1))
        return self._known[x]

    def _find(self, x: Value, of: Callable[[Value], Interval]) -> Interval:
        node = x.producer()
        if x.dtype == ir.DataType.BOOL:
            return Interval(0, 1)
        if x.dtype not in (ir.DataType.FLOAT, ir.DataType.FLOAT16):
            return Interval()
        if is_constant(x):
            return extremes(x)
        if node is None or node.domain:
            return Interval()
        if (base := squared(x)) is not None:
            root = of(base)
            return Interval(root.least * root.least, root.peak * root.peak)
        if node.op_type == "Sub" and subtracts_maximum(node):
            return Interval(high=0)
        if node.op_type == "Clip":
            low, high = (
                of(given) if (given := optional_operand(node, index)) else Interval(end, end)
                for index, end in (
                    (1, attribute(node, "min", -math.inf)),
                    (2, attribute(node, "max", math.inf)),
                )
            )
            return _ends(min, _ends(max, of(operand(node, 0)), low), high)
        if node.op_type in _OF_ALL:
            return _OF_ALL[node.op_type](*(of(y) for y in node.inputs if y))
        if node.op_type in _OF_FIRST:
            return _OF_FIRST[node.op_type](of(operand(node, 0)))
        return _FIXED.get(node.op_type, Interval())


def subtracts_maximum(node: ir.Node) -> bool:
    x, other = node.inputs
    while larger := producer(other, "Max"):
        if x in larger.inputs:
            return True
        other = larger.inputs[0]
    found = reduction(other, "ReduceMax")
    return found is not None and found.x is x and found.keeps


def _ends(function: Callable[..., float], *parts: Interval) -> Interval:
    """For a function that never falls as an operand rises."""
    lows, highs = zip(*parts, strict=True)
    low, high = function(lows), function(highs)
    return Interval() if math.isnan(low) or math.isnan(high) else Interval(low, high)


def _hull(*parts: Interval) -> Interval:
    return Interval(min(x.low for x in parts), max(x.high for x in parts))


def _negative(a: Interval) -> Interval:
    return Interval(-a.high, -a.low)


def _difference(a: Interval, b: Interval) -> Interval:
    return _ends(sum, a, _negative(b))


def _choice(condition: Interval, a: Interval, b: Interval) -> Interval:
    return _hull(a, b)


def _product(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return Interval(min(corners), max(corners))


def _quotient(a: Interval, b: Interval) -> Interval:
    return _product(a, Interval(1 / b.high, 1 / b.low)) if b.least else Interval()


def _exp(x: float) -> float:
    return math.exp(x) if x < _LARGEST_EXPONENT else math.inf


_OF_ALL: dict[str, Callable[..., Interval]] = {
    "Add": partial(_ends, sum),
    "Concat": _hull,
    "Div": _quotient,
    "Max": partial(_ends, max),
    "Min": partial(_ends, min),
    "Mul": _product,
    "Sub": _difference,
    "Where": _choice,
}
_OF_FIRST: dict[str, Callable[[Interval], Interval]] = {
    **dict.fromkeys([*PICKING, "Cast", "MaxPool", "ReduceMax", "ReduceMean", "ReduceMin"], _hull),
    "Abs": lambda a: Interval(a.least, a.peak),
    "Exp": lambda a: Interval(*map(_exp, a)),
    "Neg": _negative,
    "Relu": lambda a: Interval(max(a.low, 0), max(a.high, 0)),
    "Sqrt": lambda a: Interval(math.sqrt(max(a.low, 0)), math.sqrt(max(a.high, 0))),
}
_FIXED = {
    **dict.fromkeys(["HardSigmoid", "Sigmoid", "Softmax"], Interval(0, 1)),
    **dict.fromkeys(["Cos", "Erf", "Sign", "Sin", "Softsign", "Tanh"], Interval(-1, 1)),
    "LogSoftmax": Interval(high=0),
}
