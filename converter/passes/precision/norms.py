"""Rewrites norms that are written in pieces, so that their squares neither overflow nor vanish.

    x / sqrt(mean(x^2) + e)    =>    u / sqrt(mean(u^2) + (sqrt(e) / s)^2)

where `u = x / s`, and `s` is the largest magnitude in the row, or `sqrt(e)` if that is more. The
same serves layer norms, L2 norms, variances and `sqrt(a^2 + b^2)`, however their steps are spelt.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.passes.framework import again, replace
from nnconv.converter.passes.matching import either_way, is_constant, producer, scalar, sole_user
from nnconv.converter.passes.patterns.scalars import linear_step, scaled
from nnconv.converter.passes.precision.bounds import Bounds
from nnconv.converter.passes.precision.limits import LARGEST, SMALLEST_NORMAL
from nnconv.converter.passes.precision.nodes import (
    REARRANGING,
    Reduction,
    epsilon,
    float32_nodes,
    is_zero,
    maker,
    move_to,
    reduction,
    squared,
)

_REDUCTIONS = ("ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare")


@dataclass(frozen=True)
class _Floor:
    """An epsilon, as it applies to the mean of the squares (degree 2) or to its root (1)."""

    op_type: str
    size: float
    degree: int


@dataclass
class _Norm:
    """A sum of squares and what is done to it. `end` is `factor * gains * moment ** sign`."""

    terms: Sequence[Value]
    over: Reduction | None
    """None if the squares are added element by element."""
    is_mean: bool
    end: Value
    factor: float = 1.0
    degree: int = 2
    sign: int = 1
    steps: list[_Floor | ir.Node | None] = field(default_factory=list)
    """What makes the moment: epsilons, nodes that reshape it, and None for its root."""
    gains: list[Value] = field(default_factory=list)

    @property
    def floors(self) -> list[_Floor]:
        return [step for step in self.steps if isinstance(step, _Floor)]

    def raise_to(self, power: float | None) -> bool:
        if power is None or self.gains or abs(power) not in (1, 1 / self.degree):
            return False
        if abs(power) < 1:
            self.steps.append(None)
            self.degree = 1
        self.factor, self.sign = self.factor**power, self.sign * (1 if power > 0 else -1)
        return True

    def take(self, node: ir.Node) -> bool:
        """Make the only user of `end` a part of the norm, if it can be."""
        x, kind, result = self.end, node.op_type, node.outputs[0]
        step, floor = linear_step(node), epsilon(result)
        if step is not None and step.scale > 0 and not step.shift:
            self.factor *= step.scale
        elif floor is not None and self.sign > 0:
            if floor.size:
                self.steps.append(_Floor(floor.op_type, floor.size / self.factor, self.degree))
        elif kind in REARRANGING and not self.gains:
            self.steps.append(node)
        elif kind == "Div" and (top := scalar(node.inputs[0], x) or 0) > 0 and self.raise_to(-1):
            self.factor *= top
        elif kind == "Mul" and self.sign < 0 and any(map(is_constant, node.inputs)):
            self.gains += [y for y in node.inputs if y and y is not x]
        elif not (
            (kind == "Cast" and result.dtype == x.dtype)
            or self.raise_to({"Sqrt": 0.5, "Reciprocal": -1}.get(kind))
            or (kind == "Pow" and self.raise_to(scalar(node.inputs[1], x)))
        ):
            return False
        self.end = result
        return True

    def quotients(self) -> list[tuple[ir.Node, Value]]:
        """Each node that divides something by the moment, with what it divides."""
        kind = "Div" if self.sign > 0 else "Mul"
        return [
            (node, other)
            for node in self.end.consumers()
            if producer(node.outputs[0], kind) and node.graph is self.end.graph
            for other, own in either_way(node)[: 1 if self.sign > 0 else 2]
            if own is self.end and other is not own
        ]


def repair_norms(op: Emitter) -> int:
    bounds, changes = Bounds(), 0
    for node in float32_nodes(op, *_REDUCTIONS, "Einsum", "GlobalAveragePool", "Add"):
        if (norm := _read(node)) is not None and _is_at_risk(norm, node, bounds):
            _rewrite(op, norm)
            changes += 1
    return changes


def _read(node: ir.Node) -> _Norm | None:
    result, kind = node.outputs[0], node.op_type
    over = reduction(result, *_REDUCTIONS)
    if over is not None:
        found = [over.x if reduction(result, "ReduceL2", "ReduceSumSquare") else squared(over.x)]
    else:
        found = [squared(x) for x in node.inputs if x] if kind == "Add" else [None]
    terms = [x for x in found if x is not None]
    if len(terms) < len(found):
        return None
    norm = _Norm(terms, over, kind in ("ReduceMean", "GlobalAveragePool"), result)
    if over is not None and not norm.is_mean and over.length:
        # Even squares of at most 1 can add up past float16's range.
        norm.is_mean, norm.factor = True, over.length
    if kind == "ReduceL2":
        norm.raise_to(0.5)
    while (user := sole_user(norm.end)) and norm.take(user):
        pass
    return norm


def _is_at_risk(norm: _Norm, first: ir.Node, bounds: Bounds) -> bool:
    if _is_scaled(norm.terms[0]) or any(x.size > LARGEST for x in norm.floors):
        return False
    divides = norm.sign < 0 or bool(norm.quotients())
    is_rooted = norm.degree == 1 and (first.op_type != "ReduceL2" or bool(norm.floors))
    count = (norm.over.length if norm.over else None) or 1
    shrinks = norm.over is not None and norm.degree == 2 and norm.is_mean and norm.factor < count
    if not (divides or is_rooted or shrinks):
        return False  # no step is further out of range than the result
    peak = max(bounds(x).peak for x in norm.terms)
    can_vanish = not any(x.size ** (2 / x.degree) >= SMALLEST_NORMAL for x in norm.floors)
    return peak * peak * max(count, 2) > LARGEST or (can_vanish and (divides or is_rooted))


def _is_scaled(x: Value) -> bool:
    """Whether `x` has been divided by its largest magnitude already."""
    division = producer(x, "Div")
    scale = division and producer(division.inputs[1], "Max")
    peak = scale and (producer(scale.inputs[0], "ReduceMax", "Max") or scale)
    return bool(peak and producer(peak.inputs[0], "Abs"))


def _rewrite(op: Emitter, norm: _Norm) -> None:
    quotients, last = norm.quotients(), maker(norm.end)
    move_to(op, last)
    least = max([SMALLEST_NORMAL, *(x.size ** (1 / x.degree) for x in norm.floors)])
    shrunk, scale, moment = _scaled_moment(op, norm, least)
    shared = scale if norm.over is None or norm.over.keeps else None
    if norm.over is not None and shared is None:
        scale = norm.over.of(op, "ReduceMax", scale)
    for step in norm.steps:
        if step is None:
            moment = op.Sqrt(moment)
        elif isinstance(step, _Floor):
            moment = _with_floor(op, moment, step, least, scale)
        else:
            (moment,) = again(op, step, moment, *step.inputs[1:])
            if step.op_type != "Expand" or step is not last:
                (scale,) = again(op, step, scale, *step.inputs[1:])

    whole = _unscaled(op, norm, moment, scale)
    divisor = scaled(op, moment, norm.factor**norm.sign)
    for node, x in quotients:
        move_to(op, node)
        y = shrunk[x] if x in shrunk and scale is shared else op.Div(x, scale)
        y = op.Div(op.Div(y, scale) if norm.degree == 2 else y, divisor)
        for gain in norm.gains:
            y = op.Mul(y, gain)
        replace(op, node, [y])
    if last.graph is not None:
        replace(op, last, [whole])


def _scaled_moment(
    op: Emitter, norm: _Norm, least: float
) -> tuple[dict[Value, Value], Value, Value]:
    """The terms over their scale, that scale, and the mean or sum of their squares."""
    sizes, over = [op.Abs(x) for x in norm.terms], norm.over
    peak = op.Max(*sizes) if over is None else over.of(op, "ReduceMax", sizes[0], keeps=True)
    scale = op.Max(peak, least)
    shrunk = {x: op.Div(x, scale) for x in norm.terms}
    squares = [op.Mul(shrunk[x], shrunk[x]) for x in norm.terms]
    if over is None:
        return shrunk, scale, op.Add(*squares)
    return shrunk, scale, over.of(op, "ReduceMean" if norm.is_mean else "ReduceSum", squares[0])


def _with_floor(op: Emitter, moment: Value, floor: _Floor, least: float, scale: Value) -> Value:
    """`least / scale` is at most 1, and makes an epsilon as small as 1e-12 one that fits."""
    ratio, share = op.Div(least, scale), floor.size / least**floor.degree
    term = scaled(op, op.Mul(ratio, ratio) if floor.degree == 2 else ratio, share)
    moment = op.emit(floor.op_type, moment, term)
    if share >= SMALLEST_NORMAL:
        return moment
    # A smaller one still vanishes, but only a row of zeros notices, and any divisor suits that.
    return op.Where(is_zero(op, moment), 1.0, moment)


def _unscaled(op: Emitter, norm: _Norm, moment: Value, scale: Value) -> Value:
    """What the source has at the norm's end, for users that do not divide by it."""
    if norm.sign > 0:
        value = scaled(op, op.Mul(moment, scale), norm.factor)
    else:
        value = op.Div(op.Div(norm.factor, moment), scale)
    if norm.degree == 2:
        value = op.Mul(value, scale) if norm.sign > 0 else op.Div(value, scale)
    for gain in norm.gains:
        value = op.Mul(value, gain)
    return value
