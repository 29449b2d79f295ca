"""What the shuffle benchmarks share: models that are checked, then timed in turn on one thread."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from nnconv.converter.emit.saving import serialize
from nnconv.converter.frontends.formats import read_sources
from nnconv.converter.pipeline import Conversion, convert_graph
from nnconv.converter.settings import Settings
from nnconv.converter.source import Reading, Source
from nnconv.plugins.backend import Device
from nnconv.plugins.devices import open_device, target_for
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.accuracy.sample_data import complete
from nnconv.validators.latency import measure_in_turn
from nnconv.validators.models.kinds import source_model

DEVICES = ("ort:cpu", "openvino:cpu")
PLUGINS = load_plugins()


def trial_of(source: Source) -> Sample:
    return complete(source_model(source.build()), source.example(), Settings())


def read_trial(path: Path) -> Sample:
    (source,) = read_sources(path, Reading(PLUGINS.extensions))
    return trial_of(source)


def shuffle(variant: str, shape: Sequence[int], groups: int, axis: int = -1) -> Sample:
    spec = {"variant": variant, "shape": shape, "groups": groups, "axis": axis}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "shuffle.json")).write_text(json.dumps({"channelShuffle": spec}))
        return read_trial(path)


def convert(
    trial: Sample, device: str, *, optimize: bool = True, tuned: Mapping[str, str] | None = None
) -> Conversion:
    """By the device's rules: no tuning file is read."""
    target = target_for(device, PLUGINS.backends)
    return convert_graph(
        trial.model.for_lowering(), target, Settings(optimize=optimize), tuned=tuned
    )


@cache
def _opened(device: str) -> Device:
    return open_device(device, PLUGINS.backends, threads=1)


def race[K](
    device: str, models: Mapping[K, tuple[Sample, Conversion]], seconds_each: float
) -> dict[K, float]:
    """Each model's median, in milliseconds."""
    timers = []
    for name, (trial, conversion) in models.items():
        session = _opened(device).load(serialize(conversion.model))
        if problem := trial.judge(session.run(trial.inputs)).comparison.problem:
            raise SystemExit(f"{name} is wrong on {device}: {problem}")
        timers.append(session.timer(trial.inputs))
    turns = measure_in_turn(timers, seconds_each)
    return {name: each.latency().median for name, each in zip(models, turns, strict=True)}
