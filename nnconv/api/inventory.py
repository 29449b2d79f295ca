"""`nnconv devices`."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from nnconv.converter.errors import BrokenDeviceError, MissingDeviceError, NnconvError
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.plugins.backend import Backend, DeviceInfo
from nnconv.plugins.devices import ALIASES, ANY_GPU, device_names, gpu_names, open_device
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.accuracy.comparison import compare
from nnconv.validators.accuracy.simulation import SIMULATIONS
from nnconv.validators.models.kinds import source_model
from nnconv.validators.options import RunOptions
from nnconv.validators.runner.case_runner import error_text
from nnconv.validators.runner.device_under_test import DeviceUnderTest, open_under_test
from nnconv.validators.runner.workers import START_SECONDS, isolated

_ROUND_TRIP_SHAPE = (1, 3, 16, 16)


@dataclass(frozen=True)
class DeviceStatus:
    """What this machine has of one device."""

    name: str
    status: Literal["ready", "compile-only", "missing", "broken"]
    """`ready` means that data came back from it unchanged, bit for bit."""
    info: DeviceInfo | None = None
    message: str | None = None
    """Why it is not ready, and what to try."""
    alias: str | None = None
    """The short name that stands for it on this machine."""


def devices(plugins: Sequence[Path] = ()) -> list[DeviceStatus]:
    """Try every device, each in a process of its own, so that a faulty driver costs only itself."""
    backends = load_plugins(plugins).backends
    aliases = {name: alias for alias, name in ALIASES.items()}
    names = sorted(device_names(backends), key=lambda name: not name.startswith("ort:"))
    found = {name: _isolated_status(name, tuple(plugins)) for name in [*names, *SIMULATIONS]}
    if gpu := next((name for name in gpu_names(backends) if found[name].info), None):
        aliases[gpu] = ANY_GPU
    return [replace(status, alias=aliases.get(name)) for name, status in found.items()]


def _isolated_status(name: str, plugins: Sequence[Path]) -> DeviceStatus:
    try:
        return isolated(_status, name, plugins, timeout=START_SECONDS)
    except NnconvError as error:
        return DeviceStatus(name, "broken", message=str(error))


def _status(name: str, plugin_files: Sequence[Path]) -> DeviceStatus:
    # The caller has already warned of any broken plugin.
    with warnings.catch_warnings(action="ignore"):
        plugins = load_plugins(plugin_files)
    info = None
    try:
        engine = open_under_test(name, plugins.backends, RunOptions())
        info = engine.info
        problem = _round_trip(engine, Graph(plugins.operators))
    except BrokenDeviceError as error:
        problem = str(error)
    except MissingDeviceError as error:
        compiler = _compiler(name, plugins.backends)
        return DeviceStatus(name, "compile-only" if compiler else "missing", compiler, str(error))
    except Exception as error:
        problem = error_text(error)
    return DeviceStatus(name, "broken" if problem else "ready", info, problem)


def _round_trip(engine: DeviceUnderTest, graph: Graph) -> str | None:
    """Send noise, at the device's full precision, through an identity. Returns what changed."""
    graph.output("y", graph.call("identity", graph.input("x", Desc(FLOAT32, _ROUND_TRIP_SHAPE))))
    noise = np.random.default_rng(0).uniform(1, 1000, _ROUND_TRIP_SHAPE)
    inputs = {"x": noise.astype(engine.info.precision).astype(np.float32)}
    with engine.load(source_model(graph), inputs) as loaded:
        assert loaded.session is not None
        problem = compare(
            loaded.session.run(inputs), {"y": inputs["x"]}, Tolerance("ULP", 0)
        ).problem
    return problem and f"an identity changed its data: {problem}"


def _compiler(name: str, backends: Mapping[str, Backend]) -> DeviceInfo | None:
    try:
        return open_device(name, backends, compile_only=True).info
    except MissingDeviceError:
        return None
