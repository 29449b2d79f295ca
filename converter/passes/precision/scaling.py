"""Holds values that are too large for float16, or too small, times a power of two.

    norm(x + h @ W)    =>    norm(x / 8 + h @ (W / 8))

A factor starts where a measured value needs it, goes on through the linear operators, and ends at
a norm, in the next weights, or in a Mul of its own. Powers of two change no digit in float32.
"""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.constants import can_derive, derive
from nnconv.converter.passes.framework import emit_before, replace
from nnconv.converter.passes.matching import (
    SMALL,
    attribute,
    is_constant,
    operand,
    optional_operand,
    sole_user,
    use_count,
)
from nnconv.converter.passes.precision.bounds import extremes
from nnconv.converter.passes.precision.fills import Fills
from nnconv.converter.passes.precision.limits import LARGEST, SMALLEST_NORMAL, SURELY_A_MASK
from nnconv.converter.passes.precision.linearity import (
    LINEAR,
    NORMS,
    PRODUCTS,
    passes_scale,
    power_of,
    shared_positions,
)
from nnconv.converter.passes.precision.nodes import (
    remove_unused,
    rename_outputs,
)
from nnconv.converter.passes.precision.probes import Peaks

HEADROOM = 4
"""A sample may be this many times larger than any that was measured."""
# A tensor whose largest number is less than this has most of the others among the subnormals.
_FAINT = 16 * SMALLEST_NORMAL
_SMALLEST_WEIGHT_PEAK = 2**-6
_LARGEST_STEP = 14


def is_far_from_the_limits(peak: float) -> bool:
    """Whether a value needs no scaling, even if other samples make it several times as large."""
    return not 0 < peak < _FAINT and peak < LARGEST / HEADROOM**2


class Scaling:
    """One walk over the main graph. Each value is then its true self times `2 ** exponent`."""

    def __init__(self, op: Emitter, peaks: Peaks) -> None:
        self._op = op
        self._peaks = peaks
        self._fills = Fills(op)
        self._exponents: dict[Value, int] = {}
        self._copies: dict[tuple[Value, int], Value] = {}
        self._needed_whole = self._find_needed_whole()
        self.overflows: Peaks = {x: peaks[x] for x in op.graph.inputs if self._is_past(x, 0)}
        """The values that still pass float16's range, with their peaks."""

    def run(self) -> dict[Value, int]:
        """Returns the exponent of each value that has one."""
        op = self._op
        for node in [*op.graph]:
            emit_before(op, node)
            exponent = self._visit(node)
            for x in (x for x in node.outputs if x.dtype == FLOAT32 and node.graph is not None):
                self._exponents[x] = exponent
                if self._is_past(x, exponent):
                    self.overflows[x] = self._peak(x)
        rename_outputs(op, lambda x: self._at(x, 0, may_fold=False))
        scaled = {x: exponent for x, exponent in self._exponents.items() if exponent}
        if scaled or self._copies:
            remove_unused(op.model)
        return scaled

    def _visit(self, node: ir.Node) -> int:
        """Give a node its operands at the scales that it needs. Returns that of its results."""
        kind, x, shared = node.op_type, optional_operand(node, 0), shared_positions(node)
        if x is not None and passes_scale(node) and not self.overflows.keys() & node.inputs:
            if shared:
                return self._share(node, shared)
            if kind in PRODUCTS:
                return self._multiply(node)
            if power := power_of(node):
                return self._raise(node, power)
            if kind in NORMS and (exponent := self._exponent(x)):
                small = attribute(node, "epsilon", 1e-5) * 4.0**exponent
                node.attributes["epsilon"] = ir.AttrFloat32("epsilon", small)
            self._set(node, range(1, len(node.inputs)), 0)
        elif x is not None and kind == "Log" and not node.domain and self._is_past(x, 0):
            if exponent := self._exponent(x):
                op = self._op
                replace(op, node, [op.Sub(op.Log(x), exponent * math.log(2))])
        else:
            inner = [y for z in node.attributes.values() for y in _nodes_in(z)]
            for reader in (node, *inner):
                self._set(reader, range(len(reader.inputs)), 0)
        return 0

    def _share(self, node: ir.Node, positions: Sequence[int]) -> int:
        given = [operand(node, index) for index in positions]
        varying = [self._exponent(x) for x in given if not is_constant(x)]
        # A table stays as it is if it can: it may be large, and shared.
        fixed = [self._room(x) for x in given if self._is_past(x, 0)]
        exponent = min([*varying, *map(self._room, node.outputs)] if varying else [0, *fixed])
        self._set(node, positions, exponent)
        self._set(node, [i for i in range(len(node.inputs)) if i not in positions], 0)
        return exponent

    def _multiply(self, node: ir.Node) -> int:
        result, factors = node.outputs[0], [operand(node, 0), operand(node, 1)]
        signs = (1, -1 if node.op_type == "Div" else 1)
        exponents = [self._exponent(x) for x in factors]
        for index, x in enumerate(factors):
            if is_constant(x) and self._is_past(x, 0) and can_derive(x):
                exponents[index] = self._room(x)

        def natural() -> int:
            return sum(sign * exponent for sign, exponent in zip(signs, exponents, strict=True))

        wanted = min(self._room(result), 0)
        if 0 < self._peak(result) < _FAINT and node.op_type not in ("Div", "Mul"):
            wanted = -math.ceil(math.log2(self._peak(result)))
        for index, x in enumerate(factors):
            exponent = exponents[index] + signs[index] * (wanted - natural())
            if natural() != wanted and self._can_fold(x, exponent):
                exponents[index] = exponent
        adjustable = [i for i, x in enumerate(factors) if signs[i] > 0 and not is_constant(x)]
        while adjustable and natural() > self._room(result):
            larger = max(adjustable, key=lambda i: self._peak(factors[i]) * 2.0 ** exponents[i])
            exponents[larger] -= 1
        for index, exponent in enumerate(exponents):
            self._set(node, [index], exponent)
        self._set(node, range(2, min(len(node.inputs), 3)), natural())
        self._set(node, range(3, min(len(node.inputs), 4)), exponents[0])
        return natural()

    def _raise(self, node: ir.Node, power: float) -> int:
        exponent, room = self._exponent(operand(node, 0)), self._room(node.outputs[0])
        if power > 0:
            exponent = min(exponent, math.floor(room / power))
        elif exponent * power > room:
            exponent = 0
        exponent -= exponent * power % 1 != 0
        self._set(node, [0], exponent)
        return round(exponent * power)

    def _set(self, node: ir.Node, positions: Sequence[int], exponent: int) -> None:
        for index in positions:
            if (x := node.inputs[index]) is not None and x.dtype == FLOAT32:
                node.replace_input_with(index, self._at(x, exponent))

    def _at(self, x: Value, exponent: int, may_fold: bool = True) -> Value:
        """`x` at another scale: a new constant, its own product with other weights, or a Mul."""
        op, shift = self._op, exponent - self._exponent(x)
        if not shift or (may_fold and self._refold(x, shift)):
            return x
        if (x, exponent) not in self._copies:
            y = x
            if can_derive(x):
                y = derive(op, lambda data: np.ldexp(data, shift), [x])
            for step in [] if can_derive(x) else _steps(shift):
                y = op.Mul(y, 2.0**step)
            self._copies[x, exponent] = y
            if not is_constant(y):
                self._exponents[y], self._peaks[y] = exponent, self._peak(x)
            if self._is_past(x, exponent) and not is_constant(x):
                self.overflows[y] = self._peak(x)
        return self._copies[x, exponent]

    def _refold(self, x: Value, shift: int) -> bool:
        node = x.producer()
        if node is None or node.op_type not in ("Conv", "Gemm", "MatMul") or not sole_user(x):
            return False
        constants = [y for y in node.inputs[1:] if y]
        if not can_derive(*constants) or not self._can_fold(constants[0], shift):
            return False
        if self._is_past(x, self._exponent(x) + shift) or x in self.overflows:
            return False
        self._set(node, range(1, len(node.inputs)), shift)
        self._exponents[x] += shift
        return True

    def _can_fold(self, x: Value, exponent: int) -> bool:
        if x.const_value is None or not can_derive(x):
            return False
        peak, size = self._peak(x) * 2.0**exponent, x.const_value.size
        least = SMALLEST_NORMAL / 16 if size == 1 else _SMALLEST_WEIGHT_PEAK
        is_own = size <= SMALL or use_count(x) == 1
        return is_own and peak <= LARGEST and (exponent > 0 or peak >= least)

    def _exponent(self, x: Value) -> int:
        return self._exponents.get(x, 0)

    def _peak(self, x: Value) -> float:
        peak = extremes(x).peak if is_constant(x) else self._peaks.get(x, 0)
        is_mask = peak >= -SURELY_A_MASK and peak in self._fills.units(x)
        return peak if math.isfinite(peak) and not is_mask else 0

    def _is_past(self, x: Value, exponent: int) -> bool:
        return self._peak(x) * 2.0**exponent > LARGEST

    def _room(self, x: Value) -> int:
        """The largest exponent that leaves `x` its headroom, if that is of any use to it."""
        peak = self._peak(x)
        room = math.floor(math.log2(LARGEST / HEADROOM / peak)) if peak else 0
        return max(room, 0) if x in self._needed_whole and peak <= LARGEST else room

    def _find_needed_whole(self) -> set[Value | None]:
        """The values that some reader needs at their true size."""
        found: set[Value | None] = {*self._op.graph.outputs}
        for node in reversed(self._op.graph):
            hands_on = node.op_type in LINEAR and any(
                x in found and not self._is_past(x, 0) for x in node.outputs
            )
            if hands_on or not passes_scale(node):
                found.update(node.inputs)
        return found


def _steps(shift: int) -> list[int]:
    """Exponents that add up to `shift`, each of a number that float16 holds."""
    count = math.ceil(abs(shift) / _LARGEST_STEP)
    return [(shift + index) // count for index in range(count)]


def _nodes_in(attr: ir.Attr) -> list[ir.Node]:
    return [*attr.as_graph().all_nodes()] if attr.type is ir.AttributeType.GRAPH else []
