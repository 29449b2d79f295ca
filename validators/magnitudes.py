"""The magnitude that an element is judged at: its own, or that of the elements like it.

Each axis has a line through an element: its row, its column, its channels. Zeros, infinities and
NaN tell nothing of a line's scale. Nor do values beyond a gap in the output's magnitudes, where
masks lie.
"""

import numpy as np

from nnconv.converter.datatypes import Array

_MOST_SAMPLED = 255
"""A quartile is estimated from this many elements of a longer line."""
_LONG_LINE = 16
"""A shorter line can be small throughout by chance."""
_NARROW_GAP, _WIDE_GAP = 3, 10
"""In powers of two that hold no magnitude."""
_LOWEST_EXPONENT = -1074


def typical_magnitudes(values: Array) -> Array:
    """The lowest of the lower quartiles of each element's lines, or its own magnitude if larger."""
    own = finite_magnitudes(values)
    if own.size == 1:
        return own
    typical = _below_gap(own, _NARROW_GAP)
    for axis, length in enumerate(own.shape):
        if length > 1:
            np.fmin(typical, _lower_quartiles(own, axis), out=typical)
    return np.maximum(typical, own, out=typical)


def peak_magnitudes(values: Array) -> Array:
    """The lowest of the largest magnitudes in each element's long lines."""
    own = finite_magnitudes(values)
    peaks = _below_gap(own, _WIDE_GAP)
    for axis in [None, *(i for i, length in enumerate(own.shape) if length >= _LONG_LINE)]:
        largest = own.max(axis, keepdims=True, initial=0)
        np.minimum(peaks, largest, out=peaks, where=largest > 0)
    return peaks


def finite_magnitudes(values: Array) -> Array:
    """As float32 or wider. An infinity or NaN counts as 0."""
    own = np.asarray(np.abs(values), np.float64 if values.itemsize > 4 else np.float32)
    own[~np.isfinite(own)] = 0
    return own


def _lower_quartiles(own: Array, axis: int) -> Array:
    """NaN for a line of zeros."""
    length = own.shape[axis]
    # At random, since a stride could fall in step with a pattern in the output.
    chosen = np.random.default_rng(0).choice(length, min(length, _MOST_SAMPLED), replace=False)
    lines = own.take(chosen, axis)
    counts = np.count_nonzero(lines, axis, keepdims=True)
    lines[lines == 0] = np.nan
    lines.sort(axis)
    return np.take_along_axis(lines, counts // 4, axis)


def _below_gap(own: Array, gap: int) -> Array:
    """For each element, the power of two at which the next gap above it starts."""
    exponents = np.frexp(own)[1] - _LOWEST_EXPONENT
    used = np.unique(exponents[own > 0])
    if not used.size:
        return np.zeros_like(own)
    tops = used[np.diff(used, append=np.inf) > gap]
    top_of = tops[np.searchsorted(tops[:-1], np.arange(exponents.max() + 1))]
    with np.errstate(over="ignore"):
        limits = np.ldexp(own.dtype.type(1), top_of + _LOWEST_EXPONENT)
    # Zeros may lie beside nothing but masks, whose scale is not theirs.
    return np.where(own > 0, limits[exponents], min(limits[0], 1))
