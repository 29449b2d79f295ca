"""Rewrites masks whose fill float16 cannot hold, or that drown the scores that they are added to.

    Softmax(scores + (1 - mask) * -3.4e38)    =>    Softmax(Where(mask, scores, fill))

In each row, only the elements that are masked least count. So `fill` is 0 for those and -65504 for
the others, and a row that is wholly masked comes out as in float32: evenly spread if the fill
swallows the scores, as -1e9 does, and as if unmasked if it does not, as with -1e4.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.traits import COMPARISONS
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.framework import again, replace, set_operand
from nnconv.converter.passes.matching import (
    attribute,
    constant_of,
    either_way,
    is_constant,
    optional_operand,
    rank,
    small_constant,
    sole_user,
    use_count,
)
from nnconv.converter.passes.precision.bounds import extremes
from nnconv.converter.passes.precision.fills import (
    REST,
    Fills,
    Parts,
    Units,
    is_mask,
    replaced_by_fill,
)
from nnconv.converter.passes.precision.limits import LARGEST, SURELY_A_MASK
from nnconv.converter.passes.precision.nodes import (
    Reduction,
    float32_nodes,
    is_zero,
    maker,
    move_to,
    reduction,
)
from nnconv.converter.passes.precision.ranking import Ranking

# From here on float32 counts in steps of 16 or more, which leaves nothing of a score.
_SWALLOWS_SCORES = 2.0**27
# An element this far below its row's greatest adds nothing to the sum of exponentials.
_NEGLIGIBLE = -64.0
_SATURATING = frozenset({"Exp", "Sigmoid", "Tanh"})
_ORDERING = frozenset({"ArgMax", "ArgMin", "TopK"})
_ONE_SOFTMAX_AXIS_OPSET = 13


def repair_masks(op: Emitter) -> int:
    masks, changes = _Masks(op), 0
    for node in float32_nodes(op, "Attention", "LogSoftmax", "Softmax", "Sub"):
        changes += masks.repair_softmax(node)
    for node in float32_nodes(op, *COMPARISONS, *_ORDERING, *_SATURATING, "Cast"):
        changes += masks.repair_comparison(node)
    return changes + sum(_keep_zeros(op, node) for node in float32_nodes(op, "Mul"))


class _Selection(NamedTuple):
    """A mask as a softmax needs it: `Where(keep, scores, fill)`."""

    keep: Value
    fill: Value


class _Masks:
    def __init__(self, op: Emitter) -> None:
        self._op = op
        self._fills = Fills(op)
        self._selections: dict[object, _Selection] = {}

    def repair_softmax(self, node: ir.Node) -> bool:
        index = 3 if node.op_type == "Attention" else 0
        x = optional_operand(node, index)
        units, axes = self._fills.units(x), _softmax_axes(self._op, node)
        if x is None or axes is None or not _is_separable(units):
            return False
        op, total = self._op, sum(unit * most for unit, most in units.items())
        position = replaced_by_fill(x, self._fills)
        if position and not any(LARGEST < unit < math.inf for unit in units):
            return False
        is_log = node.op_type == "LogSoftmax" or (
            node.op_type == "Sub" and not sole_user(node.outputs[0])
        )
        if (is_log or total <= LARGEST) and not any(
            _can_mask_a_row(self._fills.parts(x)[unit], axes) for unit in units
        ):
            return False
        move_to(op, node)
        fill = small_constant(maker(x).inputs[position], 1) if position else None
        if position and fill is not None and node.op_type != "Attention":
            operands = [*maker(x).inputs]
            operands[position] = op.const(np.sign(fill) * LARGEST)
            (logits,) = again(op, maker(x), *operands)
        else:
            parts = self._fills.parts(x)
            move_to(op, node)
            if total <= LARGEST:
                logits = self._shifted(parts, units, axes)
            else:
                keep, fill_value = self._selection(parts, units, axes)
                logits = op.Where(keep, parts.get(REST, 0.0), fill_value)
                if node.op_type == "Attention":
                    _drop_scores_of_masked_rows(op, node, keep)
        if is_log and total > LARGEST:
            logits = _with_fills_kept(op, x, logits, axes)
        if node.op_type == "Sub":
            peak = reduction(node.inputs[1], "ReduceMax")
            assert peak is not None
            set_operand(node, 1, peak.of(op, "ReduceMax", logits))
        set_operand(node, index, logits)
        return True

    def _shifted(self, parts: Parts, units: Units, axes: Sequence[int]) -> Value:
        """Where the fills fit float16, it is enough that each row's greatest is 0."""
        op = self._op
        mask, *others = (op.Mul(parts[unit], unit) for unit in units)
        mask = op.Sum(mask, *others) if others else mask
        shifted = op.Sub(mask, _row_maximum(op, mask, axes))
        return op.Add(parts[REST], shifted) if REST in parts else shifted

    def _selection(self, parts: Parts, units: Units, axes: Sequence[int]) -> _Selection:
        """Layers that share a mask share its selection."""
        op = self._op
        key = (op.graph, *axes, *((unit, most, parts[unit]) for unit, most in units.items()))
        if key not in self._selections:
            ranking = Ranking(units)
            ranks = ranking.ranks(op, parts)
            best = _row_maximum(op, ranks, axes)
            loses, winning = op.Less(ranks, best), op.const(0, FLOAT32)
            if (overflow := ranking.overflow()) is not None:
                winning = op.Where(op.Less(best, overflow), op.const(-math.inf, FLOAT32), winning)
            swallowing = [ranking.weights[unit] for unit in units if unit >= _SWALLOWS_SCORES]
            if len(swallowing) == len(units):
                keep = op.And(op.Not(loses), is_zero(op, ranks))
            elif swallowing:
                keep = op.And(op.Not(loses), op.Less(op.Abs(ranks), min(swallowing) - 0.5))
            else:
                keep = op.Not(loses)
            self._selections[key] = _Selection(keep, op.Where(loses, -LARGEST, winning))
        return self._selections[key]

    def repair_comparison(self, node: ir.Node) -> bool:
        """These need only the order of the fills, among themselves and against the data."""
        op, fills = self._op, self._fills
        compared = [x for x in node.inputs[: 2 if node.op_type in COMPARISONS else 1] if x]
        filled = [x for x in compared if min(fills.units(x), default=0) > LARGEST]
        if all(map(is_constant, filled)) or not _shows_only_order(node):
            return False
        units: Units = {}
        for x in filled:
            units |= {unit: max(most, units.get(unit, 0)) for unit, most in fills.units(x).items()}
        ranking = Ranking(units)
        step = float(int(LARGEST / ranking.peak / 32) * 32)
        others = [unit for x in compared if x not in filled for unit in fills.units(x)]
        # Between equal fills that do not swallow the data, the data decides.
        ties = [unit for unit in units if all(unit in fills.units(x) for x in compared)]
        is_order = node.op_type in _ORDERING or node.op_type in COMPARISONS
        needs_rest = is_order and min(ties, default=math.inf) < _SWALLOWS_SCORES
        if needs_rest or min(units) == math.inf or max(others, default=0) >= step:
            return False
        for x in filled:
            parts = fills.parts(x)
            move_to(op, node)
            ranks = ranking.ranks(op, parts)
            value = op.Mul(ranks, step)
            value = op.Where(is_zero(op, ranks), parts[REST], value) if REST in parts else value
            set_operand(node, compared.index(x), value)
        return True


def _is_separable(units: Units) -> bool:
    """Infinity alone needs no repair. Huge numbers that lie close together are data."""
    sizes = sorted(units)
    are_close = any(b < 1.5 * a < _SWALLOWS_SCORES for a, b in pairwise(sizes))
    return bool(sizes) and sizes[0] < math.inf and not are_close


def _shows_only_order(node: ir.Node) -> bool:
    result = node.outputs[0]
    if node.op_type == "TopK":
        return not (use_count(result) or result.is_graph_output())
    return node.op_type != "Cast" or result.dtype == ir.DataType.BOOL


def _softmax_axes(op: Emitter, node: ir.Node) -> list[int] | None:
    """The axes of a softmax, counted from the last. A Sub starts one that is in pieces."""
    x, found = node.inputs[0], rank(node.inputs[0])
    if node.op_type == "Attention":
        shows_scores = any(use_count(y) or y.is_graph_output() for y in node.outputs[3:])
        return [-1] if found == 4 and not (attribute(node, "is_causal") or shows_scores) else None
    if node.op_type == "Sub":
        peak = reduction(node.inputs[1], "ReduceMax")
        is_exponent = any(user.op_type == "Exp" for user in node.outputs[0].consumers())
        if not (peak and peak.x is x and peak.keeps and is_exponent):
            return None
        axes = [*peak.axes] or [*range(found or 0)]
    elif op.opset >= _ONE_SOFTMAX_AXIS_OPSET:
        axes = [attribute(node, "axis", -1)]
    else:
        first = attribute(node, "axis", 1)
        axes = [*range(first, 0 if first < 0 else found or first + 1)]
    if found is None:
        return axes if axes == [-1] else None
    return [axis % found - found for axis in axes]


def _row_maximum(op: Emitter, x: Value, axes: Sequence[int]) -> Value:
    """`x` may have fewer axes than the scores that it is broadcast to."""
    found = rank(x)
    own = axes if found is None else [axis + found for axis in axes if axis >= -found]
    return Reduction(x, own, True).of(op, "ReduceMax", x) if own else x


def _with_fills_kept(op: Emitter, x: Value, logits: Value, axes: Sequence[int]) -> Value:
    """A log-softmax shows its fills, so what is masked keeps the source's value.

    In float16 that value is NaN in a row that is wholly masked, and the comparison fails.
    """
    source, repaired = (op.Sub(y, _row_maximum(op, y, axes)) for y in (x, logits))
    return op.Where(op.Less(source, _NEGLIGIBLE), source, repaired)


def _can_mask_a_row(count: Value, axes: Sequence[int]) -> bool:
    data = constant_of(count)
    if data is None or data.ndim < -min(axes):
        return True
    return bool(data.max(tuple(axes)).any())


def _drop_scores_of_masked_rows(op: Emitter, attention: ir.Node, keep: Value) -> None:
    """Attention adds its mask to scores that it does not show. A query of zeros makes them 0."""
    kept = _row_maximum(op, op.Cast(keep, to=FLOAT32), [-1])
    set_operand(attention, 0, op.Mul(attention.inputs[0], kept))


def _keep_zeros(op: Emitter, node: ir.Node) -> bool:
    """Any other mask may become infinite in float16, but 0 times its fill has to stay 0."""
    for mask, fill in either_way(node):
        if not is_constant(fill) or is_constant(mask) or node.outputs[0].is_graph_output():
            continue
        low, high = extremes(fill)
        is_likely = low < -LARGEST and mask.producer() is not None
        is_fill = low == high and math.isfinite(low) and (is_likely or abs(low) >= -SURELY_A_MASK)
        if is_fill and is_mask(mask):
            replace(op, node, [op.Mul(mask, op.Where(is_zero(op, mask), 0.0, fill))])
            return True
    return False
