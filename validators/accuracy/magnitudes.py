"""The magnitude that an element is judged at: its own, or that of the elements like it.

Each axis has a line through an element: its row, its column, its channels. Zeros, infinities and
NaN tell nothing of a line's scale. Nor do values beyond a gap in the output's magnitudes, where
masks lie.
"""

import numpy as np

from nnconv.converter.graph.datatypes import Array

CHUNK = 1 << 16
"""Elements worked on at a time: few enough to stay in the cache."""
_MOST_SAMPLED = 255
"""A quartile is estimated from this many elements of a longer line."""
_LONG_LINE = 16
"""A shorter line can be small throughout by chance."""
_NARROW_GAP, _WIDE_GAP = 3, 10
"""In powers of two that hold no magnitude."""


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
    if length < 4:  # the least, which needs no sort
        return np.fmin.reduce(own, axis, keepdims=True, initial=np.nan, where=own > 0)
    # At random, since a stride could fall in step with a pattern in the output.
    chosen = np.random.default_rng(0).choice(length, min(length, _MOST_SAMPLED), replace=False)
    lines = own.take(chosen, axis)
    counts = np.count_nonzero(lines, axis, keepdims=True)
    lines[lines == 0] = np.nan
    lines.sort(axis)
    return np.take_along_axis(lines, counts // 4, axis)


def _below_gap(own: Array, gap: int) -> Array:
    """For each element, the power of two at which the next gap above it starts."""
    flat = own.reshape(-1)
    chunks = [slice(start, start + CHUNK) for start in range(0, flat.size, CHUNK)]
    used = sorted({e for at in chunks for e in np.unique(np.frexp(flat[at][flat[at] > 0])[1])})
    limits = np.zeros_like(flat)
    if used:
        with np.errstate(over="ignore"):
            tops = np.ldexp(
                own.dtype.type(1), np.compress(np.diff(used, append=np.inf) > gap, used)
            )
        for at in chunks:
            above = tops[np.searchsorted(tops, flat[at], side="right")]
            # Zeros may lie beside nothing but masks, whose scale is not theirs.
            limits[at] = np.where(flat[at] > 0, above, min(tops[0], 1))
    return limits.reshape(own.shape)
