"""Splits the user's samples, and holds a model's outputs on either part to the rules."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xxhash

from nnconv.converter.errors import InputError
from nnconv.converter.graph.datatypes import Array
from nnconv.validators.accuracy.meter import Meter
from nnconv.validators.cases.data_set import DataSet, NamedExample
from nnconv.validators.models.oracle import Run
from nnconv.validators.quantization.calibration import Tensors

type Progress = Callable[[float, str], None]
"""Is told how much of a step is done, and what the step is."""

FEWEST_SAMPLES = 8
_MOST_CALIBRATION_SAMPLES = 64
_MOST_STORED_BYTES = 1 << 30


@dataclass(frozen=True)
class Samples:
    """Some of a data set's samples. They are read anew each time."""

    data: DataSet
    positions: Sequence[int]
    progress: Progress

    def __len__(self) -> int:
        return len(self.positions)

    def first(self, count: int) -> Samples:
        return Samples(self.data, self.positions[:count], self.progress)

    def read(self, step: str) -> Iterator[NamedExample]:
        for done, sample in enumerate(self.data.read(sorted(self.positions))):
            self.progress(done / len(self), step)
            yield sample


def split(data: DataSet, progress: Progress) -> tuple[Samples, Samples]:
    """Those to calibrate on, and those held out. A sample that is there twice is used once.

    A hash of its content decides, since samples often come sorted by class or by length.
    """
    positions = {_digest(sample.inputs): sample.position for sample in data}
    if len(positions) < FEWEST_SAMPLES:
        raise InputError(
            f"int8 needs at least {FEWEST_SAMPLES} different samples, and it has {len(positions)}",
            "half of them calibrate the model and half check it: give 32 or more real inputs",
        )
    shuffled = [positions[digest] for digest in sorted(positions)]
    half = min(len(shuffled) // 2, _MOST_CALIBRATION_SAMPLES)
    return Samples(data, shuffled[:half], progress), Samples(data, shuffled[half:], progress)


def _digest(inputs: Tensors) -> int:
    digest = xxhash.xxh3_64()
    for _, x in sorted(inputs.items()):
        digest.update(repr(x.shape).encode())
        digest.update(repr(x.tolist()).encode() if x.dtype.hasobject else x.tobytes())
    return digest.intdigest()


@dataclass
class Checker:
    """Keeps the float model's outputs in files in `scratch`, as far as there is room."""

    oracle: Run
    new_meter: Callable[[], Meter]
    scratch: Path
    _names: list[str] = field(default_factory=list)
    _room: int = _MOST_STORED_BYTES

    def measure(self, run: Run, samples: Iterable[NamedExample], margin: float = 1) -> Meter:
        """As if the model were `margin` times as far from the float model as it is."""
        meter = self.new_meter()
        for sample in samples:
            floats, got = self._floats(sample), run(sample.inputs)
            if margin != 1:
                got = {name: _magnified(x, floats[name], margin) for name, x in got.items()}
            meter.add(sample.name, sample.inputs, got, {**floats, **sample.expected})
        return meter

    def _floats(self, sample: NamedExample) -> Tensors:
        path = self.scratch / f"{sample.position}.npz"
        if path.exists():
            with np.load(path) as stored:
                return dict(zip(self._names, stored.values(), strict=True))
        outputs = self.oracle(sample.inputs)
        self._names = [*outputs]
        self._room -= sum(x.nbytes for x in outputs.values())
        if self._room > 0 and all(x.dtype.kind in "biuf" for x in outputs.values()):
            np.savez(path, *outputs.values())
        return outputs


def _magnified(got: Array, floats: Array, factor: float) -> Array:
    if got.dtype.kind != "f" or got.shape != floats.shape:
        return got
    with np.errstate(all="ignore"):
        return np.where(np.isfinite(floats), floats + factor * (got - floats), got)
