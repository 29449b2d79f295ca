"""How far a correct device may be from the reference, element by element.

Each operator adds its WPT budget and the accuracy rule's absolute floor, a few ULP of the terms
that cancel, to whatever the errors of its operands can do to its result. So a graph is judged as
tightly as its own conditioning allows: exactly where it only moves data, loosely after a division
by a small difference. Where WebNN defines no result, the bound is infinite.
"""

from itertools import product
from unittest.mock import patch

import numpy as np

from nnconv.converter.graph.datatypes import FLOATS
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.plugins.operators._recurrence import ACTIVATIONS
from tests.differential.domains import MIXING, MOVEMENT, RECURRENT, SUMS, Application


def result_errors(node, operands, results, sizes, arithmetic):
    """A bound for each result of `node`, given as arrays. `operands` are Tensors."""
    with np.errstate(all="ignore"):
        return _Analysis(node, operands, results, sizes, arithmetic).errors()


class _Analysis(Application):
    def errors(self):
        if self.name in MOVEMENT:
            moved = zip(self._moved(), self.results, strict=True)
            return [np.where(self._out_of_range(y), np.inf, error) for error, y in moved]
        if self.name in SUMS:
            bounds = [self._of_sum()]
        elif self.name in MIXING:
            bounds = self._of_mixture()
        else:
            bounds = [self._at_corners() + self._own(self.results[0])]
        undefined = self._undefined()
        return [
            np.where(
                undefined | self._overflows(y, bound), np.inf, np.where(np.isfinite(y), bound, 0)
            )
            for y, bound in zip(self.results, bounds, strict=True)
        ]

    def _moved(self):
        if not any(x.error.any() for x in self.given):
            return [np.zeros(y.shape) for y in self.results]
        selectors = [p.name in ("indices", "condition") for p in self.operator.operands]
        selectors += [False] * len(self.operands)
        arrays = [x.data if s else x.error for x, s in zip(self.operands, selectors, strict=False)]
        return self._evaluate(arrays, self._with(value=0) if self.name == "pad" else None)

    def _budget(self):
        budget = self.operator.budget
        descs = [x and Desc(x.dtype, x.shape) for x in self.operands]
        return budget(self.options, *descs) if callable(budget) else budget

    def _own(self, size):
        """The operator's own error, for a result or terms of this size."""
        budget, x = self._budget(), np.abs(self.arrays[0].astype(float))
        if isinstance(budget, Tolerance):
            return budget.value * np.maximum(np.abs(size), 1)
        if self.name == "quantizeLinear":
            return self._of_rounding()
        if self.dtype not in FLOATS:
            return np.full(size.shape, float(budget))
        if self.name == "cast" and self.arithmetic.subnormals:
            budget = np.abs(size) != x
        floor = self._cancelling_terms(x) * self.eps
        return budget * (self.eps * np.abs(size) + self.smallest) + floor

    def _cancelling_terms(self, x):
        o = self.options
        match self.name:
            case "elu":
                return 4 * abs(o.alpha) * (self.arrays[0] < 0)
            case "hardSigmoid":
                return 2 * np.minimum(abs(o.alpha) * x + abs(o.beta), 1 + 2 * abs(o.beta))
            case "dequantizeLinear" if not self.arithmetic.tails:  # x * scale - zero * scale
                _, scale, zero_point = (np.abs(a.astype(float)).max() for a in self.arrays)
                return 2 * scale * (x + zero_point)
            case "pow" if not self.arithmetic.tails:  # exp(b * log(a))
                y = np.abs(self.results[0])
                return 2 * np.nan_to_num(y * np.abs(np.log(y)))
            case "hardSwish":
                return 2 * np.minimum(x, 3)
            case "tanh" if self.arithmetic.tails:
                return float(self.limits.tiny) / self.eps
            case "sigmoid" | "softplus" | "tanh" if not self.arithmetic.tails:
                return 4
            case "gelu" if not self.arithmetic.tails:
                return 4 * np.minimum(x, 10)
        return 0

    def _of_rounding(self):
        """A quotient is rounded to its type before it is rounded to a level."""
        x, scale, zero_point = self.arrays
        spread = 4 * self.eps
        low, high = (self._evaluate([x * (1 + s), scale, zero_point])[0] for s in (-spread, spread))
        # As in the spec, the zero point is added in float32.
        terms = np.abs(high) + np.abs(zero_point.astype(float)).max()
        return np.abs(high - low) + np.floor(2**-22 * terms)

    def _at_corners(self):
        """The most that the result moves when each operand is at either end of its range."""
        inexact = [i for i, e in enumerate(self.errors_in) if e is not None and e.any()]
        spread = np.zeros(self.results[0].shape)
        if not inexact:
            return spread
        (centre,) = self._evaluate(self.arrays)
        for signs in product((-1, 1), repeat=len(inexact)):
            arrays = list(self.arrays)
            for i, sign in zip(inexact, signs, strict=True):
                arrays[i] = arrays[i] + sign * self.errors_in[i]
            spread = np.maximum(spread, _gap(self._evaluate(arrays)[0], centre))
        # Even a function that is exact lands on its type's grid.
        grid = self.eps * np.abs(np.nan_to_num(centre)) if self.dtype in FLOATS else 0
        return spread + (spread > 0) * grid

    def _of_sum(self):
        if not self.given[0].is_float:
            return np.full(self.results[0].shape, float(self._budget()))
        scales = [name for name in ("alpha", "beta") if hasattr(self.options, name)]
        options = self._with(**{name: abs(getattr(self.options, name)) for name in scales})
        sizes = [None if x is None else np.nan_to_num(np.abs(x), posinf=0) for x in self.arrays]
        widest = [None if x is None else x + e for x, e in zip(sizes, self.errors_in, strict=True)]
        (terms,), (most,) = self._evaluate(sizes, options), self._evaluate(widest, options)
        self.terms = most
        inherited = most - terms
        if self.name in ("reduceL2", "l2Pool2d"):
            (inherited,) = self._evaluate(self.errors_in)
        if self.name == "resample2d" and self._budget():  # the weights are rounded too
            most = np.full(terms.shape, widest[0].max())
        underflow = 0
        if self.name in ("reduceL2", "l2Pool2d"):
            underflow = 4 * float(np.finfo(np.float32).tiny) ** 0.5
        elif self.name == "reduceProduct":
            (growth,) = self._evaluate([np.maximum(widest[0], 1)])
            underflow, self.terms = growth * float(np.finfo(np.float32).tiny), growth
        return inherited + self._own(most) + underflow

    def _of_mixture(self):
        """Sampled: each operand is shaken by its error and a few ULP, and the worst is taken."""
        random = np.random.default_rng(0)
        spreads = [np.zeros(y.shape) for y in self.results]
        centres = self._evaluate(self.arrays)
        shake = 4 * float(np.finfo(np.float32).eps) if self.arithmetic.tails else 2 * self.eps
        for trial in range(4):
            arrays = [
                None if x is None
                else x + (e + shake * np.abs(x)) * (random.uniform(-1, 1, x.shape) if trial else 1)
                for x, e in zip(self.arrays, self.errors_in, strict=True)
            ]  # fmt: skip
            with _shaken_activations(random, shake):
                moved = self._evaluate(arrays)
            spreads = list(
                map(np.maximum, spreads, map(_gap, moved, centres, strict=False), strict=False)
            )
        return [
            4 * spread.max() + self._own(np.abs(y) + self._mixed_terms(y)) + self._of_mean()
            for spread, y in zip(spreads, self.results, strict=True)
        ]

    def _of_mean(self):
        """The mean is rounded before it cancels, which shaking the operands does not show."""
        if self.name not in ("instanceNormalization", "layerNormalization"):
            return 0
        o, (x, scale, _) = self.options, self.arrays
        is_layer = self.name == "layerNormalization"
        axes = o.axes_for(x.ndim) if is_layer else tuple(map(o.layout.index, "hw"))
        gain = 1 if scale is None else np.abs(scale).max()
        deviation = np.sqrt(x.var(axes, keepdims=True) + o.epsilon)
        mean = np.abs(x.mean(axes, keepdims=True))
        return 2 * float(np.finfo(np.float32).eps) * gain * mean / deviation

    def _mixed_terms(self, y):
        x = self.arrays[0]
        if self.name == "softmax":
            return y * np.ptp(x) / 4 + (float(self.limits.tiny) / self.eps)
        if self.name == "batchNormalization":
            _, mean, variance, scale, bias = self.arrays
            affine = [p if p is None else np.abs(p) for p in (scale, bias)]
            return self._evaluate([np.abs(x), -np.abs(mean), variance, *affine])[0]
        parameters = [np.abs(p).max() for p in self.arrays[1:] if p is not None]
        return max([1, np.abs(y).max(), *parameters]) * (8 if self.name in RECURRENT else 1)


def _shaken_activations(random, size):
    """A relu gate above 1 magnifies an activation's error at each step, even a saturated one's."""

    def shaken(function):
        return lambda x: function(x) * (1 + size * random.uniform(-1, 1, x.shape))

    return patch.dict(ACTIVATIONS, {name: shaken(f) for name, f in ACTIVATIONS.items()})


def _gap(a, b):
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))
