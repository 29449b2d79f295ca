"""Follows huge constants, such as a mask's -3.4e38, and takes the values that hold them apart.

    value  =  rest + count[unit] * unit,  summed over the units

A unit is a huge magnitude, and its count says how often each element holds it: -1 where one mask
applies, -2 where two do. The rest and the counts all fit float16.
"""

import math

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.constants import derive
from nnconv.converter.passes.framework import again
from nnconv.converter.passes.matching import (
    attribute,
    constant_of,
    either_way,
    is_constant,
    operand,
    producer,
    same_shape,
    small_constant,
    static_shape,
)
from nnconv.converter.passes.patterns.scalars import linear_step
from nnconv.converter.passes.precision.bounds import extremes, subtracts_maximum
from nnconv.converter.passes.precision.nodes import PICKING, maker, move_to

type Units = dict[float, int]
"""The units that a value may hold, each with the most times that it may."""
type Parts = dict[float, Value]
"""Each unit's count, and the rest. Together they broadcast to the value's shape."""
REST = 1.0

SMALLEST_FILL = 1e4
"""float16 holds this, but rounds what it is added to in steps of 8."""
_MOST_UNITS = 3
_DEEPEST_MASK = 12
# The operands whose elements these operators place in their result.
_PLACED = {
    **dict.fromkeys([*PICKING - {"Split"}, "Cast", "CastLike", "Trilu"], slice(1)),
    **dict.fromkeys(["Pad", "ScatterElements", "ScatterND"], slice(0, 3, 2)),
    "Concat": slice(None),
    "Where": slice(1, 3),
}
_KEEP_WHOLE_NUMBERS = frozenset({*_PLACED, "Abs", "Add", "Clip", "Max", "Min", "Mul", "Neg", "Sub"})


def is_mask(x: Value, depth: int = _DEEPEST_MASK) -> bool:
    """Whether `x` is whole numbers, such as `1 - mask`. A float input is taken to be a mask."""
    node = x.producer()
    if x.dtype != FLOAT32 or (node is None and not is_constant(x)):
        return True
    if node is None:
        data = constant_of(x)
        return data is not None and bool(np.isin(data, (-1, 0, 1)).all())
    if producer(x, "Ceil", "ConstantOfShape", "Floor", "Round", "Sign"):
        return True
    is_plain = depth > 0 and producer(x, *_KEEP_WHOLE_NUMBERS) is not None
    return is_plain and all(is_mask(y, depth - 1) for y in node.inputs if y)


class Fills:
    def __init__(self, op: Emitter) -> None:
        self._op = op
        self._units: dict[Value, Units] = {}
        self._parts: dict[Value, Parts] = {}
        for node in op.model.graph.all_nodes():
            if not node.domain and node.outputs[0].dtype == FLOAT32:
                self._units[node.outputs[0]] = self._follow(node)

    def units(self, x: Value | None) -> Units:
        if x is not None and x not in self._units and is_constant(x) and x.dtype == FLOAT32:
            is_large = extremes(x).peak >= SMALLEST_FILL
            self._units[x] = _units_in(x.const_value) if is_large else {}
        return {} if x is None else self._units.get(x, {})

    def parts(self, x: Value) -> Parts:
        """Emits them, beside the nodes that compute `x`."""
        pending = [x]
        while pending:
            value, node = pending[-1], pending[-1].producer()
            if value in self._parts:
                pending.pop()
            elif node is None or not self.units(value):
                self._parts[value] = {} if self.units(value) else {REST: value}
            elif waiting := [y for y in node.inputs if y and y not in self._parts]:
                pending += waiting
            else:
                move_to(self._op, node)
                self._parts[value] = self._split(node)
        return self._of(x)

    def _follow(self, node: ir.Node) -> Units:
        if node.op_type == "ConstantOfShape":
            return _units_in(attribute(node, "value"))
        if node.op_type not in (*_PLACED, "Add", "Div", "Max", "Mul", "Neg", "Sub"):
            return {}
        given = [self.units(x) for x in node.inputs[_PLACED.get(node.op_type, slice(None))]]
        if not any(given) or (node.op_type == "Sub" and subtracts_maximum(node)):
            return {}
        if node.op_type in ("Div", "Mul", "Neg"):
            return self._of_product(node)
        if node.op_type == "Max":
            return {unit: 1} if (unit := self._clamp_unit(node)) else {}
        if attribute(node, "reduction", "none") != "none" or attribute(node, "value", 0):
            return {}
        combine = max if node.op_type in _PLACED else sum
        units = {unit: combine(x.get(unit, 0) for x in given) for each in given for unit in each}
        return units if len(units) <= _MOST_UNITS else {}

    def _of_product(self, node: ir.Node) -> Units:
        step = linear_step(node)
        if step is not None and (units := self.units(step.x)):
            scaled = {unit * abs(step.scale): most for unit, most in units.items()}
            return scaled if min(scaled) > SMALLEST_FILL / 64 else {}
        for x, other in either_way(node) if node.op_type == "Mul" else ():
            units = self.units(x)
            if units and math.inf not in units and not self.units(other) and is_mask(other):
                return units
        return {}

    def _clamp_unit(self, node: ir.Node) -> float | None:
        """For `max(masked, fill)`, which keeps two masks from adding up."""
        for x, other in either_way(node):
            data = small_constant(other, 1)
            if data is not None and data.size and [*self.units(x)] == [unit := -float(data.item())]:
                return unit if data.ndim == 0 else None
        return None

    def _of(self, x: Value) -> Parts:
        """A constant is split where it is used, which may be in any graph."""
        if self._parts[x]:
            return self._parts[x]
        op, data = self._op, constant_of(x)
        assert data is not None
        parts = {
            unit: derive(op, lambda x, unit=unit: np.sign(x) * (np.abs(x) == unit), [x])
            for unit in self.units(x)
        }
        if data[np.abs(data) < SMALLEST_FILL].any():
            parts[REST] = derive(op, lambda x: np.where(np.abs(x) < SMALLEST_FILL, x, 0), [x])
        return parts

    def _split(self, node: ir.Node) -> Parts:
        op, kind, units = self._op, node.op_type, self.units(node.outputs[0])
        if kind == "ConstantOfShape":
            sign = ir.tensor(np.sign(attribute(node, "value").numpy()))
            return dict.fromkeys(units, op.ConstantOfShape(node.inputs[0], value=sign))
        if kind in _PLACED:
            return self._place(node)
        if kind in ("Add", "Sub"):
            a, b = self._of(operand(node, 0)), self._of(operand(node, 1))
            both = {key: op.emit(kind, a[key], x) for key, x in b.items() if key in a}
            alone = {key: op.Neg(x) if kind == "Sub" else x for key, x in b.items() if key not in a}
            return a | both | alone
        if kind == "Max":
            (parts,) = (self._of(x) for x in node.inputs if x and not is_constant(x))
            return parts | {unit: op.Max(parts[unit], -1.0) for unit in units}
        if (step := linear_step(node)) is not None and self.units(step.x):
            parts = self._of(step.x)
            rest = {REST: op.Mul(parts[REST], step.scale)} if REST in parts else {}
            return rest | {
                unit * abs(step.scale): op.Neg(parts[unit]) if step.scale < 0 else parts[unit]
                for unit in self.units(step.x)
            }
        ((filled, mask),) = (pair for pair in either_way(node) if self.units(pair[0]))
        return {key: op.Mul(mask, part) for key, part in self._of(filled).items()}

    def _place(self, node: ir.Node) -> Parts:
        """The same operator on each part."""
        op, positions = self._op, range(len(node.inputs))[_PLACED[node.op_type]]
        given = {i: self._of(x) for i in positions if (x := node.inputs[i]) and not _is_zero(x)}
        placed = {}
        for key in dict.fromkeys(key for parts in given.values() for key in parts):
            operands = [*node.inputs]
            for index, parts in given.items():
                part = parts.get(key) or op.const(0, FLOAT32)
                broadcasts = node.op_type == "Where"
                operands[index] = part if broadcasts else self._spread(part, operand(node, index))
            (placed[key],) = again(op, node, *operands)
        return placed

    def _spread(self, part: Value, x: Value) -> Value:
        """A part in the shape of the whole."""
        op, parts = self._op, [*self._of(x).values()]
        if parts == [part] or same_shape(part, x):
            return part
        if (sizes := static_shape(x)) is not None:
            return op.Expand(part, op.sizes(sizes))
        whole = op.Expand(part, op.Shape(op.Sum(*parts) if parts[1:] else parts[0]))
        whole.shape = x.shape
        return whole


def replaced_by_fill(x: Value, fills: Fills) -> int | None:
    """For `Where(condition, data, fill)` with plain data, the position of the fill."""
    if producer(x, "Where"):
        filled = [index for index, y in enumerate(maker(x).inputs) if fills.units(y)]
        if len(filled) == 1:
            return filled[0]
    return None


def _is_zero(x: Value) -> bool:
    data = small_constant(x, 1)
    return data is not None and not data.any()


def _units_in(tensor: ir.TensorProtocol | None) -> Units:
    """Weights have many different magnitudes, and masks only a few."""
    sizes = np.zeros(0) if tensor is None else np.abs(tensor.numpy())
    units = np.unique(sizes[sizes >= SMALLEST_FILL])
    is_a_fill = len(units) <= _MOST_UNITS and not np.isnan(sizes).any()
    return dict.fromkeys(map(float, units), 1) if is_a_fill else {}
