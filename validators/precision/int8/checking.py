"""Splits the user's samples, and holds a model's outputs on either part to the rules."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xxhash

from nnconv.converter.errors import InputError
from nnconv.converter.graph.datatypes import Array
from nnconv.validators.accuracy.meter import Meter
from nnconv.validators.cases.data_set import NamedExample
from nnconv.validators.models.oracle import Run
from nnconv.validators.precision.int8.calibration import Tensors
from nnconv.validators.precision.int8.running import side_by_side
from nnconv.validators.precision.request import Request

_FEWEST_SAMPLES, _MOST_CALIBRATION_SAMPLES = 8, 64
_MOST_STORED_BYTES = 1 << 30


def split(request: Request) -> tuple[list[int], list[int]]:
    """The positions of the samples to calibrate on, and of those held out. None is there twice.

    A hash of its content places a sample, since samples often come sorted by class or by length.
    """
    hint = "half of them calibrate the model and half check it: give 32 or more real inputs"
    if request.data is None:
        raise InputError("int8 needs samples, from --data", hint)
    positions = {_digest(sample.inputs): sample.position for sample in request.samples("reading")}
    if (count := len(positions)) < _FEWEST_SAMPLES:
        raise InputError(
            f"int8 needs {_FEWEST_SAMPLES} different samples; --data has {count}", hint
        )
    shuffled = [positions[digest] for digest in sorted(positions)]
    half = min(count // 2, _MOST_CALIBRATION_SAMPLES)
    return shuffled[:half], shuffled[half:]


def inputs_of(request: Request, step: str, positions: Iterable[int]) -> Iterator[Tensors]:
    return (sample.inputs for sample in request.samples(step, sorted(positions)))


def _digest(inputs: Tensors) -> int:
    digest = xxhash.xxh3_64()
    for _, x in sorted(inputs.items()):
        digest.update(repr(x.shape).encode())
        digest.update(repr(x.tolist()).encode() if x.dtype.hasobject else x.tobytes())
    return digest.intdigest()


@dataclass
class Checker:
    """Keeps the float model's outputs in files in `scratch`, as far as there is room."""

    request: Request
    oracle: Run
    scratch: Path
    _names: list[str] = field(default_factory=list)
    _room: int = _MOST_STORED_BYTES

    def measure(self, run: Run, step: str, positions: Sequence[int], margin: float = 1) -> Meter:
        """As if the model were `margin` times as far from the float model as it is."""

        def results(sample: NamedExample) -> tuple[NamedExample, Tensors, Tensors]:
            floats, got = self._floats(sample), run(sample.inputs)
            if margin != 1:
                got = {name: _magnified(got[name], x, margin) for name, x in floats.items()}
            return sample, floats, got

        meter = self.request.meter()
        samples = self.request.samples(step, sorted(positions))
        for sample, floats, got in side_by_side(results, samples):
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
