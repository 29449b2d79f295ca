"""Splits the user's samples, and holds a model's outputs on either part to the rules."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import xxhash

from nnconv.converter.errors import InputError
from nnconv.converter.graph.datatypes import Array
from nnconv.validators.quantization.calibration import Run, Sample

FEWEST_SAMPLES = 8
MOST_CALIBRATION_SAMPLES = 64
_MOST_STORED_BYTES = 1 << 30


class Verdict(Protocol):
    @property
    def passed(self) -> bool: ...


type Judge = Callable[[Iterable[tuple[Sample, Sample, Sample]]], Verdict]
"""Is given each sample's inputs, expected outputs and outputs."""


@dataclass(frozen=True)
class Split:
    """Places in the list of samples. A sample that is there twice is used once."""

    calibration: Sequence[int]
    held_out: Sequence[int]

    @classmethod
    def of(cls, samples: Iterable[Sample]) -> Split:
        """By a hash of their content, since samples often come sorted by class or by length."""
        places = {_digest(sample): place for place, sample in enumerate(samples)}
        if len(places) < FEWEST_SAMPLES:
            raise InputError(
                f"int8 needs {FEWEST_SAMPLES} different samples, and there are {len(places)}",
                "half calibrate the model and half check it: give 32 or more, like its real inputs",
            )
        shuffled = [places[digest] for digest in sorted(places)]
        half = min(len(shuffled) // 2, MOST_CALIBRATION_SAMPLES)
        return cls(shuffled[:half], shuffled[half:])


def _digest(sample: Sample) -> int:
    digest = xxhash.xxh3_64()
    for name in sorted(sample):
        digest.update(repr(sample[name].shape).encode())
        digest.update(sample[name].tobytes())
    return digest.intdigest()


class Checker:
    """Keeps the float model's outputs in files in `scratch`, as far as there is room."""

    def __init__(self, samples: Sequence[Sample], oracle: Run, judge: Judge, scratch: Path) -> None:
        self.samples, self._oracle, self._judge, self._scratch = samples, oracle, judge, scratch
        self._names: list[str] = []
        self._room = _MOST_STORED_BYTES

    def check(self, run: Run, places: Iterable[int], *, margin: float = 1) -> Verdict:
        """The verdict if every error were `margin` times as large."""
        return self._judge(self._results(run, places, margin))

    def _results(
        self, run: Run, places: Iterable[int], margin: float
    ) -> Iterator[tuple[Sample, Sample, Sample]]:
        for place in places:
            sample = self.samples[place]
            expected, got = self._expected(place, sample), run(sample)
            if margin != 1:
                got = {name: _magnified(x, expected[name], margin) for name, x in got.items()}
            yield sample, expected, got

    def _expected(self, place: int, sample: Sample) -> Sample:
        path = self._scratch / f"{place}.npz"
        if path.exists():
            with np.load(path) as stored:
                return dict(zip(self._names, stored.values(), strict=True))
        outputs = self._oracle(sample)
        self._names = [*outputs]
        self._room -= sum(x.nbytes for x in outputs.values())
        if self._room > 0 and all(x.dtype.kind in "biuf" for x in outputs.values()):
            np.savez(path, *outputs.values())
        return outputs


def _magnified(got: Array, expected: Array, factor: float) -> Array:
    if got.dtype.kind != "f" or got.shape != expected.shape:
        return got
    with np.errstate(all="ignore"):
        return np.where(np.isfinite(expected), expected + factor * (got - expected), got)
