"""Spoils the outputs of real models in a backend, and lists the spoilt runs that still pass.

python -m scripts.mutation FOLDER...

Each model runs once for each precision and set of data, and its outputs are spoilt many times.
It fails if a model fails unspoilt, or if fewer than 99% of the spoilt runs do.
"""

import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.schedule import PASSES
from nnconv.converter.source import Example, Reading
from nnconv.converter.target import Target
from nnconv.plugins.backend import Backend, Device, Session
from nnconv.plugins.backends.ort import Ort
from nnconv.plugins.discovery import Plugins, load_plugins
from nnconv.validators.accuracy.sample_data import complete
from nnconv.validators.cases.case import DataCase
from nnconv.validators.cases.data_cases import data_cases
from nnconv.validators.options import RunOptions
from nnconv.validators.runner.device_under_test import open_under_test

LEAST_CAUGHT = 0.99
Random = np.random.Generator


def swap(lines: Array, random: Random) -> None:
    chosen = random.choice(len(lines), min(2, len(lines)), replace=False)
    lines[chosen] = lines[chosen[::-1]]


def change_one(change: Callable[[Array], Array], lines: Array, random: Random) -> None:
    index = random.integers(len(lines))
    lines[index] = change(lines[index])


def raise_one(lines: Array, random: Random) -> None:
    change_one(lambda x: x + np.abs(lines).max() / 10, lines, random)


def shift(lines: Array, _: Random) -> None:
    lines[:] = np.roll(lines, 1, axis=0)


def scale(factor: float, lines: Array, _: Random) -> None:
    lines[:] = lines * factor


def double_smaller_half(lines: Array, _: Random) -> None:
    lines[np.abs(lines) <= np.median(np.abs(lines))] *= 2


# Each is given an output as rows of its last axis, as channels of it, or flat.
SPOILS: dict[str, tuple[str, Callable[[Array, Random], None]]] = {
    "two channels swapped": ("channels", swap),
    "two rows swapped": ("rows", swap),
    "a channel zeroed": ("channels", partial(change_one, np.zeros_like)),
    "a row zeroed": ("rows", partial(change_one, np.zeros_like)),
    "a channel negated": ("channels", partial(change_one, np.negative)),
    "a channel turned to 1 - x": ("channels", partial(change_one, lambda x: 1 - x)),
    "one sign flipped": ("flat", partial(change_one, np.negative)),
    "one element raised by a tenth of the largest": ("flat", raise_one),
    "shifted by one element": ("flat", shift),
    "scaled by 1.1": ("flat", partial(scale, 1.1)),
    "halved": ("flat", partial(scale, 0.5)),
    "the smaller half doubled": ("flat", double_smaller_half),
}


def spoilt(output: Array, spoil: str, seed: str) -> Array:
    view, apply = SPOILS[spoil]
    copy = output.copy()
    rows = copy.reshape(-1, next((n for n in reversed(copy.shape) if n > 1), 1))
    lines = {"rows": rows, "channels": rows.T, "flat": copy.reshape(-1)}[view]
    apply(lines, np.random.default_rng(zlib.crc32(f"{seed} {spoil}".encode())))
    return copy


class SpoilingSession(Session):
    def __init__(self, real: Session, precision: str) -> None:
        self._real, self._precision = real, precision
        self._outputs: dict[str, Array] = {}
        self.spoils: dict[str, str] = {}
        """What to do to which output."""

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        self._outputs = self._outputs or self._real.run(inputs)
        outputs = self._outputs | {
            name: spoilt(self._outputs[name], spoil, name) for name, spoil in self.spoils.items()
        }
        return {
            name: x.astype(self._precision).astype(x.dtype) if x.dtype == np.float32 else x
            for name, x in outputs.items()
        }


class SpoilingDevice(Device):
    def __init__(self, precision: str) -> None:
        self._real = Ort().open("cpu", threads=1)
        self.info = replace(self._real.info, name=f"spoiling:{precision}", precision=precision)  # type: ignore[arg-type]

    def load(self, model: bytes | Path, *, optimize: bool = True) -> Session:
        return SpoilingSession(self._real.load(model), self.info.precision)


class Spoiling(Backend):
    """ONNX Runtime's CPU provider. The float16 device rounds its outputs."""

    name = "spoiling"
    devices = ("float32", "float16")

    def target(self, device: str) -> Target:
        return Ort().target("cpu")

    def open(self, device: str, **_: object) -> Device:
        return SpoilingDevice(device)


class Outcome(NamedTuple):
    place: str
    spoil: str | None
    passes: bool


def outcomes(case: DataCase) -> Iterator[Outcome]:
    """Unspoilt, then with each spoil that changes an output, on each precision and set of data."""
    options = RunOptions(threads=1)
    for data, example in (("own data", case.example()), ("seeded", Example())):
        trial = complete(case.model(), example, options.settings)
        for precision in Spoiling.devices:
            place, in_float16 = f"{case.name}, {data}, {precision}", precision == "float16"
            plugins = Plugins(backends={"spoiling": Spoiling()}, passes=[*PASSES])
            engine = open_under_test(f"spoiling:{precision}", plugins, options)
            with engine.load(case.model(), trial.inputs) as loaded:
                session = loaded.session
                assert isinstance(session, SpoilingSession)
                sound = session.run(trial.inputs)
                yield Outcome(place, None, not trial.judge(sound, in_float16).comparison.problem)
                for name, spoil in ((name, spoil) for name in sound for spoil in SPOILS):
                    session.spoils = {name: spoil}
                    got = session.run(trial.inputs)
                    if not np.array_equal(got[name], sound[name]):
                        problem = trial.judge(got, in_float16).comparison.problem
                        change = np.abs(got[name] - sound[name]).max()
                        yield Outcome(place, f"{name}: {spoil}, by {change:.2g}", not problem)


def main(folders: list[Path]) -> int:
    reading = Reading(load_plugins([]).extensions)
    cases = [case for folder in folders for _, case in data_cases(folder, reading, None)]
    caught, unsound = [], 0
    for place, spoil, passes in (outcome for case in cases for outcome in outcomes(case)):
        if spoil:
            caught.append(not passes)
        if spoil and passes:
            print(f"passes spoilt: {place}: {spoil}", flush=True)
        elif not spoil and not passes:
            unsound += 1
            print(f"fails unspoilt: {place}", flush=True)
    print(f"{sum(caught):,} of {len(caught):,} spoilt runs fail: {np.mean(caught):.2%}")
    return int(unsound > 0 or np.mean(caught) < LEAST_CAUGHT)


if __name__ == "__main__":
    sys.exit(main([Path(x) for x in sys.argv[1:]]))
