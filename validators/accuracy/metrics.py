"""One output's metrics, added up a sample at a time."""

import math
from typing import NamedTuple

import numpy as np

from nnconv.converter.graph.datatypes import Array
from nnconv.validators.accuracy.comparison import distances
from nnconv.validators.accuracy.magnitudes import CHUNK
from nnconv.validators.results import EXACT_SNR, Metrics


class SampleName(NamedTuple):
    position: int
    name: str


class OutputMetrics:
    def __init__(self) -> None:
        self.unexpected_nan: str | None = None
        """The first sample that has NaN where none is expected."""
        self._signal = self._noise = self._max_abs = 0.0
        self._cosine = 1.0
        self._hits = {"top1": 0, "top5": 0}
        self._rows = self._elements = self._judged = self._outside = self._nans = 0
        self._worst: dict[str, tuple[tuple[float, float], SampleName]] = {}

    def add(
        self,
        sample: SampleName,
        got: Array,
        expected: Array,
        kept: Array | None,
        outside: int | None,
    ) -> float:
        """Returns its `snr`. `kept` selects along the first axes. `outside` is a count."""
        size = expected.size if kept is None else expected.size // (kept.size or 1) * kept.sum()
        own: dict[str, float] = {}
        if size and outside is not None:
            self._judged += int(size)
            self._outside += outside
            own["within"] = 1 - outside / size
        if size and expected.dtype.kind not in "OUST":
            self._elements += int(size)
            got, expected = _as_numbers(got), _as_numbers(expected)
            with np.errstate(all="ignore"):
                pair = (got, expected) if kept is None else (got[kept], expected[kept])
                own |= self._add_errors(sample.name, *pair)
                own |= self._add_ranks(*_rows(got, expected, kept))
        snr = own.get("snr", EXACT_SNR)
        for metric, value in own.items():
            if metric not in self._worst or (value, snr) < self._worst[metric][0]:
                self._worst[metric] = (value, snr), sample
        return snr

    def values(self) -> Metrics:
        """Empty if nothing was compared. An error that is not finite makes a metric None."""
        values: Metrics = {}
        if self._elements:
            finite = math.isfinite(self._noise)
            values["snr"] = decibels(self._signal, self._noise) if finite else None
            values["cosine"] = self._cosine if finite else None
            values["max_abs"] = self._max_abs if finite else None
            values |= {name: hits / self._rows for name, hits in self._hits.items()}
        if self._judged:
            values["within"] = 1 - self._outside / self._judged
        return values

    @property
    def is_only_nan(self) -> bool:
        """Whether every expected value was NaN, which any broken model matches."""
        return 0 < self._elements == self._nans

    def worst(self, metric: str) -> tuple[tuple[float, float], SampleName] | None:
        """A score, lower for worse, and the metric's worst sample."""
        return self._worst.get(metric)

    def _add_errors(self, sample: str, got: Array, expected: Array) -> dict[str, float]:
        got, expected = got.reshape(-1), expected.reshape(-1)
        sums, largest = np.zeros(4), 0.0
        # Past 2^53, float64 would take two different integers for one.
        are_integers = got.dtype == expected.dtype and got.dtype.kind in "iu"
        for start in range(0, got.size, CHUNK):
            parts = [x[start : start + CHUNK] for x in (got, expected)]
            a, b = (x.astype(np.float64) for x in parts)
            error = distances(*parts) if are_integers else a - b
            if not math.isfinite(peak := max(error.max(), -error.min())):
                if (np.isnan(a) & ~np.isnan(b)).any() and self.unexpected_nan is None:
                    self.unexpected_nan = sample
                self._nans += int(np.count_nonzero(np.isnan(b)))
                # An infinity or NaN that is expected is no error, and no signal either.
                matched = ~np.isfinite(b) & ((a == b) | (np.isnan(a) & np.isnan(b)))
                a[matched] = b[matched] = error[matched] = 0
                peak = np.nan_to_num(np.abs(error), nan=math.inf, posinf=math.inf).max()
            # Not np.dot, whose threads would compete with the runtime's.
            sums += [np.einsum("i,i", x, y) for x, y in ((b, b), (error, error), (a, a), (a, b))]
            largest = max(largest, float(peak))
        signal, noise, power, product = map(float, sums)
        if not all(map(math.isfinite, (signal, noise, power))) and largest:
            self._noise = math.inf
            return {"snr": -EXACT_SNR, "cosine": -math.inf, "max_abs": -math.inf}
        norms = math.sqrt(signal) * math.sqrt(power)
        cosine = 1.0 if not largest else min(product / norms, 1.0) if norms else 0.0
        self._signal += signal
        self._noise += noise
        self._cosine, self._max_abs = min(self._cosine, cosine), max(self._max_abs, largest)
        return {"snr": decibels(signal, noise), "cosine": cosine, "max_abs": -largest}

    def _add_ranks(self, got: Array, expected: Array) -> dict[str, float]:
        """Of equal values the first counts as the larger, as for argmax."""
        target = expected.argmax(-1)
        missed = got.argmax(-1) != target
        rows, target = got[missed], target[missed, None]
        value = np.take_along_axis(rows, target, -1)
        ahead = ~(rows <= value) | ((rows == value) & (np.arange(rows.shape[-1]) < target))
        misses = {"top1": len(rows), "top5": int(np.count_nonzero(ahead.sum(-1) >= 5))}
        self._rows += len(got)
        for name, count in misses.items():
            self._hits[name] += len(got) - count
        return {name: 1 - count / len(got) for name, count in misses.items()}


def decibels(signal: float, noise: float) -> float:
    """From summed squares. JSON has no infinity, so no noise gives EXACT_SNR."""
    if not (signal and noise):
        return -EXACT_SNR if noise else EXACT_SNR
    return max(-EXACT_SNR, min(10 * (math.log10(signal) - math.log10(noise)), EXACT_SNR))


def _as_numbers(values: Array) -> Array:
    """In a type that NumPy computes in quickly. A complex number is two reals."""
    if values.dtype.kind == "c":
        return np.stack([values.real, values.imag], -1)
    is_slow = values.dtype.kind == "V" or values.dtype == np.float16
    return values.astype(np.float32) if is_slow else values


def _rows(got: Array, expected: Array, kept: Array | None) -> tuple[Array, Array]:
    """The lines along the last axis. Where the mask covers that axis too, padding never wins."""
    if kept is not None and kept.ndim == expected.ndim > 0:
        got, expected = np.where(kept, got, -math.inf), np.where(kept, expected, -math.inf)
        kept = kept.any(-1)
    width = expected.shape[-1] if expected.ndim else 1
    if kept is not None:
        got, expected = got[kept], expected[kept]
    return got.reshape(-1, width), expected.reshape(-1, width)
