"""`nnconv devices`."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from nnconv.converter.errors import BrokenDeviceError, InputError, MissingDeviceError, NnconvError
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.settings import Settings
from nnconv.plugins.backend import Backend, DeviceInfo
from nnconv.plugins.devices import (
    ALIASES,
    ANY_GPU,
    ANY_NPU,
    DEFAULT_NPU,
    device_names,
    full_name,
    gpu_names,
    npu_names,
)
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.accuracy.comparison import compare
from nnconv.validators.accuracy.simulation import SIMULATIONS
from nnconv.validators.models.kinds import source_model
from nnconv.validators.options import RunOptions
from nnconv.validators.runner.case_runner import error_text
from nnconv.validators.runner.device_under_test import (
    DeviceUnderTest,
    open_for_run,
    open_under_test,
)
from nnconv.validators.runner.platforms import require_platform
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


def devices(
    plugins: Sequence[Path] = (),
    *,
    names: Sequence[str] = (),
    platform: str | None = None,
    options: Mapping[str, str] | None = None,
) -> list[DeviceStatus]:
    """Try the named devices, or all, each in a process of its own: a driver may crash."""
    backends = load_plugins(plugins).backends
    every = sorted(device_names(backends), key=lambda name: not name.startswith("ort:"))
    chosen = [x if x in SIMULATIONS else full_name(x, backends) for x in names]
    chosen = chosen or [*every, *SIMULATIONS]
    require_platform(platform, chosen, backends)
    run = RunOptions(
        settings=Settings(plugins=plugins), platform=platform, runtime_options=options or {}
    )
    found = {name: _isolated_status(name, run) for name in chosen}
    aliases = {name: alias for alias, name in ALIASES.items()}
    if not names:  # the other short names depend on which devices are present
        real = {name: x.status for name, x in found.items() if x.info and x.info.kind != "emulator"}
        present = (x for x in npu_names(backends) if real.get(x) in ("ready", "broken"))
        aliases[next(present, DEFAULT_NPU)] = ANY_NPU
        aliases[next((x for x in gpu_names(backends) if x in real), "")] = ANY_GPU
    return [replace(status, alias=aliases.get(name)) for name, status in found.items()]


def _isolated_status(name: str, options: RunOptions) -> DeviceStatus:
    try:
        return isolated(_status, name, options, timeout=START_SECONDS)
    except NnconvError as error:
        if isinstance(error, InputError) and (options.platform or options.runtime_options):
            raise
        return DeviceStatus(name, "broken", message=str(error))


def _status(name: str, options: RunOptions) -> DeviceStatus:
    # The caller has already warned of any broken plugin.
    with warnings.catch_warnings(action="ignore"):
        plugins = load_plugins(options.settings.plugins)
    info = None
    try:
        with closing(open_under_test(name, plugins, options)) as device:
            info = device.info
            problem = _round_trip(device, Graph(plugins.operators))
    except BrokenDeviceError as error:
        problem = str(error)
    except MissingDeviceError as error:
        compiler = _compiler(name, plugins.backends, options)
        return DeviceStatus(name, "compile-only" if compiler else "missing", compiler, str(error))
    except InputError:
        raise
    except Exception as error:
        problem = error_text(error)
    return DeviceStatus(name, "broken" if problem else "ready", info, problem)


def _round_trip(device: DeviceUnderTest, graph: Graph) -> str | None:
    """Send noise, at the device's full precision, through an identity. Returns what changed."""
    graph.output("y", graph.call("identity", graph.input("x", Desc(FLOAT32, _ROUND_TRIP_SHAPE))))
    noise = np.random.default_rng(0).uniform(1, 1000, _ROUND_TRIP_SHAPE)
    inputs = {"x": noise.astype(device.info.precision).astype(np.float32)}
    with device.load(source_model(graph), inputs) as loaded:
        assert loaded.session is not None
        problem = compare(
            loaded.session.run(inputs), {"y": inputs["x"]}, Tolerance("ULP", 0)
        ).problem
    return problem and f"an identity changed its data: {problem}"


def _compiler(name: str, backends: Mapping[str, Backend], options: RunOptions) -> DeviceInfo | None:
    try:
        with closing(open_for_run(name, backends, replace(options, compile_only=True))) as compiler:
            return compiler.info
    except MissingDeviceError:
        return None
