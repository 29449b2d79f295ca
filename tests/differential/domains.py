"""Where an operator's result is defined: by WebNN, by its type's range, and by the device."""

from dataclasses import dataclass

import msgspec
import numpy as np

from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, FLOATS
from nnconv.plugins.operators._numbers import integer_range


def names(text):
    return frozenset(text.split())


MOVEMENT = names(
    """concat expand gather gatherElements gatherND identity pad reshape reverse scatterElements
    scatterND slice split tile transpose triangular where"""
)
COMPARISONS = names("equal notEqual greater greaterOrEqual lesser lesserOrEqual")
EXTREMES = names("max min relu reduceMax reduceMin maxPool2d argMax argMin")
SUMS = names(
    """averagePool2d conv2d convTranspose2d cumulativeSum gemm linear matmul reduceL1 reduceMean
    reduceSum reduceSumSquare reduceProduct reduceL2 l2Pool2d resample2d"""
)
"""Evaluated on magnitudes, these give the size of their own terms."""
RECURRENT = names("gru gruCell lstm lstmCell")
NORMALIZATIONS = names("batchNormalization instanceNormalization layerNormalization")
MIXING = RECURRENT | NORMALIZATIONS | names("softmax reduceLogSum reduceLogSumExp")
FINITE_ONLY = (SUMS - names("linear reduceSum cumulativeSum")) | MIXING
"""Their formulas can be arranged in ways that differ on infinities, or overflow on the way."""
_NOT_AT_INFINITY = names("gelu hardSwish softsign prelu leakyRelu quantizeLinear pow")
_POLES = {"div": 1, "reciprocal": 0, "pow": 0, "log": 0, "sqrt": 0, "quantizeLinear": 1}
_WRAPPING = names(
    """abs neg add sub mul prelu cumulativeSum reduceL1 reduceProduct reduceSum reduceSumSquare"""
)
_LARGEST_TERM = 1e12


@dataclass(frozen=True)
class Arithmetic:
    """What a device's numbers can do. The defaults are IEEE's, with integers that wrap."""

    subnormals: bool = True
    non_finite: bool = True
    """Whether NaN and the infinities can be computed with, rather than only moved."""
    tails: bool = True
    """Whether decaying tails have relative accuracy."""
    wraps: bool = True
    integer_bits: int = 64

    def range_of(self, dtype):
        """The integers of a type that the device can hold."""
        lowest, highest = integer_range(dtype.numpy())
        if self.integer_bits == 64:
            return lowest, highest
        half = 2 ** (self.integer_bits - 1)
        return max(lowest, -half), min(highest, half - 1)


class Application:
    """One operator, applied to Tensors that may be inexact."""

    def __init__(self, node, operands, results, sizes, arithmetic):
        self.operator, self.name = node.operator, node.operator.name
        self.options = node.options.pinned(sizes)
        self.operands, self.arithmetic = operands, arithmetic
        self.given = [x for x in operands if x is not None]
        self.arrays = [x and (x.data.astype(float) if x.is_float else x.data) for x in operands]
        self.results = [y.astype(float) for y in results]
        self.dtype = node.outputs[0].dtype
        kind = next((x.dtype for x in (*node.outputs, *self.given) if x.dtype in FLOATS), FLOAT32)
        self.limits = np.finfo(kind.numpy())
        self.eps = float(self.limits.eps)
        smallest = self.limits.smallest_subnormal if arithmetic.subnormals else self.limits.tiny
        self.smallest = float(smallest)
        self.terms = None
        """For SUMS, the size of the terms, once it is worked out."""
        self.errors_in = [x and x.error for x in operands]
        if not arithmetic.subnormals and self.name not in MOVEMENT:
            self.errors_in = [x and self._flushed(x) for x in operands]

    def _flushed(self, x):
        if not x.is_float:
            return x.error
        size = np.abs(x.data.astype(float))
        return x.error + np.where(size < np.finfo(x.data.dtype).tiny, size, 0)

    def _evaluate(self, arrays, options=None):
        results = self.operator.evaluate(options or self.options, *arrays)
        return [
            np.asarray(y).astype(float) for y in (results if self.operator.multiple else [results])
        ]

    def _with(self, **changes):
        return msgspec.structs.replace(self.options, **changes)

    def _overflows(self, y, bound):
        """Results that may or may not overflow: a device may keep more range than the type has."""
        if self.dtype not in FLOATS:
            return np.isnan(bound)
        largest = float(self.limits.max)
        near = np.isfinite(y) & (bound > 0) & ~(np.abs(y) + 2 * bound < largest)
        if np.isfinite(y).all():
            return near | np.isnan(bound)
        inexact = any(e is not None and e.any() for e in self.errors_in)
        if inexact or not self.arithmetic.non_finite or self.name in FINITE_ONLY:
            return near | ~np.isfinite(y)
        exact = self._evaluate(self.arrays)[0]
        return near | (
            ~np.isfinite(y)
            & np.isfinite(exact)
            & (self.dtype == FLOAT16 or np.abs(exact) < 2 * largest)
        )

    def _undefined(self):
        """Where the operands are outside what WebNN, or the type's range, gives a meaning to."""
        name, x = self.name, self.arrays[0]
        floats = [a for a in self.arrays if a is not None and a.dtype == float]
        masks = []
        if self.dtype not in FLOATS:
            masks += [self._undefined_integers(), self._out_of_range(self.results[0])]
        if not self.arithmetic.non_finite and name not in ("isNaN", "isInfinite"):
            masks += [~np.isfinite(a) for a in floats]
        if name in FINITE_ONLY:
            masks += [~(np.abs(a) < _LARGEST_TERM) for a in floats]
        if name in SUMS and floats:
            # A CPU accumulates float16 sums in float32, but `linear` has a float16 product.
            is_narrow = name == "linear" or not self.arithmetic.non_finite
            masks.append(~(self.terms < min(float(self.limits.max) if is_narrow else np.inf, 1e37)))
        if name in EXTREMES or name in ("hardSigmoid", "elu"):
            masks += map(np.isnan, floats)
        if name in _NOT_AT_INFINITY:
            masks += [~np.isfinite(a) for a in floats]
        if name in ("sin", "cos", "tan"):
            masks += [np.abs(x) > 100, self.errors_in[0] > 1e-2]
        if name == "tan":
            masks.append(np.abs(self.results[0]) > 20)
        if name in ("argMin", "argMax"):
            masks += [self.errors_in[0] > 0, self._has_ties()]
        if name in COMPARISONS and floats:
            slack = self.errors_in[0] + self.errors_in[1]
            masks.append((slack > 0) & ~(np.abs(x - self.arrays[1]) > slack))
        if name in _POLES and floats:
            pole, error = self.arrays[_POLES[name]], self.errors_in[_POLES[name]]
            # The sign of a computed zero is not part of the contract.
            signed = name in ("div", "reciprocal", "pow") and self.operands[_POLES[name]].computed
            masks.append((error > np.abs(pole) / 4) | (signed & (pole == 0)))
        if name == "div" and floats and not self.arithmetic.subnormals:
            masks.append(np.abs(self.arrays[1]) > 1 / self.limits.tiny)  # a subnormal reciprocal
        if name == "pow" and floats:
            masks.append((x <= 0) & (self.errors_in[1] > 0))
        if name in RECURRENT:
            masks += [np.abs(a) > 100 for a in floats]
            masks += [~(np.abs(y) < 1e4) for y in self.results]  # relu gates can run away
        if name in NORMALIZATIONS:
            masks.append(self._is_flat())
        shape, undefined = self.results[0].shape, False
        by_element = name not in SUMS | MIXING | (EXTREMES - names("max min relu"))
        for mask in masks:
            local = by_element and ("uantize" not in name or np.shape(mask) == shape)
            undefined = undefined | (mask if local else np.any(mask))
        return undefined

    def _out_of_range(self, y):
        if self.dtype in FLOATS:
            return False
        lowest, highest = self.arithmetic.range_of(self.dtype)
        return (y < float(lowest)) | (y > float(highest))

    def _is_flat(self):
        """With no epsilon to speak of, equal values give 0 / 0."""
        if self.options.epsilon >= 1e-6:
            return False
        nudged = self._evaluate(self.arrays, self._with(epsilon=1e-30))[0]
        return not np.allclose(nudged, self.results[0], 1e-2, 1e-2)

    def _has_ties(self):
        x, axis = self.arrays[0], self.options.axis
        extreme = (np.max if self.name == "argMax" else np.min)(x, axis, keepdims=True)
        return (x == extreme).sum(axis) > 1

    def _undefined_integers(self):
        name, x = self.name, self.arrays[0]
        lowest, highest = self.arithmetic.range_of(self.dtype)
        if name == "cast" and x.dtype == float:
            error = self.errors_in[0]
            return ~(
                (x - error > lowest - 1) & (x + error < highest + 1) & (x - error >= -(2.0**63))
            )
        if name == "quantizeLinear":
            return bool((self.arrays[1] == 0).any())
        if name == "div":
            return (self.arrays[1] == 0) | ((x == lowest) & (self.arrays[1].astype(float) == -1))
        if name == "pow" or (name in _WRAPPING and not self.arithmetic.wraps):
            wide = [a.astype(float) for a in self.arrays]
            (true,) = self._evaluate([np.abs(a) for a in wide] if name in SUMS else wide)
            return ~((true >= lowest) & (true <= highest) & (np.abs(true) < 2.0**63))
        return False
