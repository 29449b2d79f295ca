"""Orders sums of fills as float32 does, with numbers that float16 holds."""

import numpy as np
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.passes.patterns.scalars import scaled
from nnconv.converter.passes.precision.fills import (
    Parts,
    Units,
)
from nnconv.converter.passes.precision.nodes import (
    is_zero,
)

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_SWALLOWS_FILLS = 2.0**24


class Ranking:
    """Small numbers in place of huge ones, whose sums come in the same order."""

    def __init__(self, units: Units) -> None:
        self.units = dict(sorted(units.items()))
        self.weights: dict[float, float] = {}
        self.peak = per_unit = 0.0
        for unit, most in self.units.items():
            self.weights[unit] = min(per_unit * unit, 2 * self.peak + 1) if per_unit else 1
            self.peak += self.weights[unit] * most
            per_unit = self.weights[unit] / unit

    def ranks(self, op: Emitter, parts: Parts) -> Value:
        """One number for each element's fills together: 0 if it has none."""
        (below, total), *others = (
            (unit, scaled(op, parts[unit], weight))
            for unit, weight in self.weights.items()
            if unit in parts
        )
        for unit, term in others:
            swallows = unit / below > _SWALLOWS_FILLS
            total = op.Where(is_zero(op, term), total, term) if swallows else op.Add(total, term)
            below = unit
        return total

    def overflow(self) -> float | None:
        """The rank below which float32's own sum is minus infinity, if it can be."""
        ends = [
            self.weights[unit] * (_FLOAT32_MAX // unit + 0.5)
            for unit, most in self.units.items()
            if unit * most > _FLOAT32_MAX
        ]
        return -min(ends) if ends else None
