"""What the built-in backends share: each finds its profiles and its driver by name, on use."""

from collections.abc import Mapping
from importlib import import_module

from nnconv.converter.errors import MissingDeviceError
from nnconv.converter.target import Target
from nnconv.plugins.backend import Backend, Device


class LazyBackend(Backend):
    """Takes `TARGET` from `profiles/NAME_DEVICE.py`, and `open_device` from `drivers/NAME.py`."""

    installation: str
    """How to get the runtime."""

    def target(self, device: str) -> Target:
        target: Target = import_module(f"{__package__}.{self.name}.profiles.{device}").TARGET
        return target

    def open(
        self,
        device: str,
        *,
        threads: int | None = None,
        compile_only: bool = False,
        platform: str | None = None,
        options: Mapping[str, str] | None = None,
    ) -> Device:
        try:
            driver = import_module(f"{__package__}.{self.name}.driver")
        except (ImportError, OSError) as error:
            cause = f"{self.name}:{device} is not available: its runtime does not import ({error})"
            raise MissingDeviceError(cause, self.installation) from None
        opened: Device = driver.open_device(device, threads, compile_only, platform, options or {})
        return opened
