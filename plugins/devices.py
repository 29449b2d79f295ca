"""Finds the backend behind a device's name."""

from collections.abc import Mapping

from nnconv.converter.errors import (
    BrokenDeviceError,
    InputError,
    MissingDeviceError,
    did_you_mean,
    quoted,
)
from nnconv.converter.target import Target
from nnconv.plugins.backend import Backend, Device
from nnconv.plugins.probe import probe

ALIASES = {"cpu": "ort:cpu", "npu": "openvino:npu"}
ANY_GPU = "gpu"
PORTABLE_GPU = "ort:webgpu"
"""What `gpu` stands for on a machine that has none: the provider that runs on any vendor's."""


def device_names(backends: Mapping[str, Backend]) -> list[str]:
    return [f"{name}:{device}" for name, backend in backends.items() for device in backend.devices]


def gpu_names(backends: Mapping[str, Backend]) -> list[str]:
    """`gpu` stands for the first of these that is present."""
    return [f"{name}:{device}" for name, backend in backends.items() for device in backend.gpus]


def full_name(name: str, backends: Mapping[str, Backend]) -> str:
    """`BACKEND:DEVICE` for a name that a user typed. Only `gpu` makes it import a runtime."""
    if name == ANY_GPU:
        return _best_gpu(backends)
    name, known = ALIASES.get(name, name), device_names(backends)
    if name.startswith("sim:") and name not in known:
        cause = f"{quoted(name)} is a simulation, which has no model of its own"
        raise InputError(cause, "use it with `nnconv validate`")
    if name not in known:
        choices = [*ALIASES, ANY_GPU, *known]
        hint = did_you_mean(name, choices) or f"use one of: {', '.join(choices)}"
        hint = "repeat --device for each device" if "," in name else hint
        raise InputError(f"unknown device {quoted(name)}", hint)
    return name


def target_for(name: str, backends: Mapping[str, Backend]) -> Target:
    backend, _, device = full_name(name, backends).partition(":")
    return backends[backend].target(device)


def open_device(
    name: str,
    backends: Mapping[str, Backend],
    *,
    threads: int | None = None,
    compile_only: bool = False,
    platform: str | None = None,
) -> Device:
    """A device that has passed the probe, so that what it refuses later says something."""
    name = full_name(name, backends)
    backend, _, device = name.partition(":")
    opened = backends[backend].open(
        device, threads=threads, compile_only=compile_only, platform=platform
    )
    if not opened.probed and (error := probe(opened, compile_only=compile_only)):
        cause = f"{name} is broken: it cannot {'compile' if compile_only else 'run'} even x + x"
        raise BrokenDeviceError(f"{cause}: {error}", "reinstall or update its driver and runtime")
    return opened


def _best_gpu(backends: Mapping[str, Backend]) -> str:
    """The portable provider is slow to open, so it is tried only if a lesser one is present."""
    names = gpu_names(backends)
    present = (name for name in names if name != PORTABLE_GPU and _is_present(name, backends))
    best = next(present, PORTABLE_GPU)
    is_lesser = PORTABLE_GPU in names[: names.index(best)]
    return PORTABLE_GPU if is_lesser and _is_present(PORTABLE_GPU, backends) else best


def _is_present(name: str, backends: Mapping[str, Backend]) -> bool:
    try:
        open_device(name, backends, threads=1)
    except MissingDeviceError:
        return False
    return True
