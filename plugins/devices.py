"""Finds the backend behind a device's name."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from inspect import signature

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

ALIASES = {"cpu": "ort:cpu"}
ANY_GPU, ANY_NPU = "gpu", "npu"
PORTABLE_GPU = "ort:webgpu"
"""What `gpu` stands for on a machine that has none: the provider that runs on any vendor's."""
DEFAULT_NPU = "openvino:npu"
"""What `npu` stands for on a machine that has none."""


def device_names(backends: Mapping[str, Backend]) -> list[str]:
    return [f"{name}:{device}" for name, backend in backends.items() for device in backend.devices]


def gpu_names(backends: Mapping[str, Backend]) -> list[str]:
    """`gpu` stands for the first of these that is present."""
    return [f"{name}:{device}" for name, backend in backends.items() for device in backend.gpus]


def npu_names(backends: Mapping[str, Backend]) -> list[str]:
    """`npu` stands for the first of these that is present."""
    return [f"{name}:{device}" for name, backend in backends.items() for device in backend.npus]


def platforms_of(name: str, backends: Mapping[str, Backend]) -> Mapping[str, str]:
    """What `--platform` takes for the device with this full name. Most have none, and ignore it."""
    backend, _, device = name.partition(":")
    return backends[backend].platforms.get(device, {})


def full_name(name: str, backends: Mapping[str, Backend]) -> str:
    """`BACKEND:DEVICE` for a name that a user typed. Only `gpu` and `npu` may open a device."""
    if name == ANY_GPU:
        return _first_present(gpu_names(backends), PORTABLE_GPU, backends)
    if name == ANY_NPU:
        return _first_present(npu_names(backends), DEFAULT_NPU, backends)
    name, known = ALIASES.get(name, name), device_names(backends)
    if name.startswith("sim:") and name not in known:
        cause = f"{quoted(name)} is a simulation, which has no model of its own"
        raise InputError(cause, "use it with `nnconv validate`")
    if name not in known:
        choices = [*ALIASES, ANY_GPU, ANY_NPU, *known]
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
    options: Mapping[str, str] | None = None,
) -> Device:
    """A device that has passed the probe, so that what it refuses later says something."""
    name = full_name(name, backends)
    backend, _, device = name.partition(":")
    if platform and (platforms := platforms_of(name, backends)) and platform not in platforms:
        known = "; ".join(f"{key} ({chips})" for key, chips in platforms.items())
        raise InputError(f"unknown platform {quoted(platform)} for {name}", f"use one of: {known}")
    opener = partial(
        backends[backend].open,
        device,
        threads=threads,
        compile_only=compile_only,
        platform=platform,
    )
    if not options:
        return _probed(name, opener(), compile_only)
    if not _names_options(backends[backend]):
        raise InputError(f"{name} takes no options", "leave out --option")
    try:
        return _probed(name, opener(options=options), compile_only)
    except MissingDeviceError as error:
        if backends[backend].checks_options:
            raise
        _probed(name, opener(), compile_only).close()  # raises if the options are not to blame
        given = " ".join(f"{key}={value}" for key, value in options.items())
        cause = f"--option: {name} refuses {quoted(given)}: {error.__cause__ or error.cause}"
        raise InputError(cause, "check the names and values in its runtime's manual") from None


def _probed(name: str, device: Device, compile_only: bool) -> Device:
    if not device.probed and (error := probe(device, compile_only=compile_only)):
        device.close()
        cause = f"{name} is broken: it cannot {'compile' if compile_only else 'run'} even x + x"
        hint = "reinstall or update its driver and runtime"
        raise BrokenDeviceError(f"{cause}: {error}", hint) from error
    return device


def _first_present(names: list[str], default: str, backends: Mapping[str, Backend]) -> str:
    """The default is slow to open, so it is tried only if one that ranks below it is present."""
    best = next((x for x in names if x != default and _is_present(x, backends)), default)
    is_lesser = best != default and default in names[: names.index(best)]
    return default if is_lesser and _is_present(default, backends) else best


def _is_present(name: str, backends: Mapping[str, Backend]) -> bool:
    try:
        with closing(open_device(name, backends, threads=1)) as device:
            return device.info.kind != "emulator"
    except MissingDeviceError:
        return False


def _names_options(backend: Backend) -> bool:
    parameter = signature(backend.open).parameters.get("options")
    return parameter is not None and parameter.kind != parameter.VAR_KEYWORD
