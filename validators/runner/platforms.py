"""Checks --platform against the devices that it is meant for."""

from collections.abc import Mapping, Sequence

from nnconv.converter.errors import InputError, quoted
from nnconv.plugins.backend import Backend
from nnconv.plugins.devices import platforms_of


def require_platform(
    platform: str | None, devices: Sequence[str], backends: Mapping[str, Backend]
) -> None:
    """A device that has no platforms ignores the option, so one of the devices has to know it."""
    real = (name for name in devices if name.partition(":")[0] in backends)
    known = [each for name in real for each in platforms_of(name, backends)]
    if platform is not None and platform not in known:
        hint = f"use one of: {', '.join(known)}" if known else "--platform is for an NPU"
        raise InputError(f"unknown platform {quoted(platform)} for {', '.join(devices)}", hint)
