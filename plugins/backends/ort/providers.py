"""A provider other than the CPU's. Unless fallback is asked for, it takes a whole model."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar

import onnxruntime as ort

from nnconv.plugins import backend
from nnconv.plugins.backend import Array, DeviceInfo, MissingDeviceError, Session, UnsupportedError
from nnconv.plugins.backends.ort.session import (
    CPU_PROVIDER,
    FATAL_ONLY,
    RUNTIME,
    OrtDevice,
    OrtSession,
    create_session,
)

_WOULD_FALL_BACK = "fallback to CPU EP has been explicitly disabled"

type _Sizes = tuple[tuple[str, int], ...]


class _SizedSession(Session):
    """Loads a model with named dimensions anew for each set of sizes that it is given.

    The runtime leaves arithmetic on shapes to the CPU, unless the sizes are known and it folds.
    """

    def __init__(
        self, named: Mapping[str, tuple[str, int]], load: Callable[[_Sizes], Session]
    ) -> None:
        self._named = named
        self._load = lru_cache(maxsize=1)(load)
        self.load_otherwise: Callable[[], Session] | None = None
        """If set, it takes over for all sizes once one is refused."""
        self._other: Session | None = None

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self._session_for(inputs).run(inputs)

    def timed_call(self, inputs: Mapping[str, Array]) -> Callable[[], object]:
        return self._session_for(inputs).timed_call(inputs)

    def _session_for(self, inputs: Mapping[str, Array]) -> Session:
        sizes = tuple((dim, inputs[x].shape[axis]) for dim, (x, axis) in self._named.items())
        try:
            session = self._other or self._load(sizes)
        except UnsupportedError:
            if self.load_otherwise is None:
                raise
            session = self._other = self.load_otherwise()
        self.options, self.fallback = session.options, session.fallback
        return session


class OrtProvider(OrtDevice):
    provider: ClassVar[str]
    attempts: ClassVar[Sequence[dict[str, str]]] = ({},)
    """The provider's options. Each set is tried in turn, until it takes the whole model."""
    way_out: ClassVar[str]
    """What to try if the device is missing."""
    can_fall_back = True

    def __init__(self, threads: int | None, options: backend.RuntimeOptions) -> None:
        super().__init__(threads, options)
        self._given = {key: value for key, value in options.items() if key not in self._entries}
        # A provider that cannot start logs pages before it fails. The error says the same.
        ort.set_default_logger_severity(FATAL_ONLY)
        self._find_provider()
        # A provider is listed whether or not it has a device, so one that fails is only missing.
        if isinstance(error := backend.probe(self), UnsupportedError):
            raise self._missing("its provider found no device, or could not load")
        if error:
            # After C++ source locations.
            reason = re.split(r" was false\. |:\d+ Parse ", str(error))[-1].strip()
            raise self._missing(f"its provider did not start: {reason}")
        self.info = replace(self._describe(), options={**self.attempts[0], **options})
        self.probed = True

    def _find_provider(self) -> None:
        if self.provider not in ort.get_available_providers():
            raise self._missing(f"the installed {RUNTIME} has no {self.provider}")

    def _describe(self) -> DeviceInfo:
        index, devices = int(self._given.get("device_id", 0)), ep_devices(self.provider)
        hardware = hardware_name(devices[index]) if index < len(devices) else f"GPU {index}"
        return DeviceInfo(self.name, RUNTIME, hardware, processor="gpu")

    def _attempts_for(self, files: Sequence[str]) -> Sequence[dict[str, str]]:
        """Those that suit a session which reads or writes these files."""
        return self.attempts

    def _providers(self, options: Any, settings: dict[str, str]) -> list[Any] | None:
        return [(self.provider, settings)]

    def _missing(self, cause: str) -> MissingDeviceError:
        return MissingDeviceError(f"{self.name} is not available: {cause}", self.way_out)

    def load(self, model: bytes | Path, *, optimize: bool = True) -> Session:
        try:
            return super().load(model, optimize=optimize)
        except UnsupportedError:
            if not (named := backend.named_axes(model)):
                raise
        return _SizedSession(named, partial(self._load_sized, model, optimize))

    def load_with_fallback(self, model: bytes | Path) -> Session:
        device, marked = copy(self), f"cpu(={backend.FOR_THE_CPU[1]})"
        device._entries = self._entries | {"session.layer_assignment_settings": marked}
        try:
            whole = device.load(model)
        except UnsupportedError:
            return device._load_partly(model)
        if isinstance(whole, _SizedSession):
            whole.load_otherwise = partial(device._load_partly, model)
        return whole

    def _load_partly(self, model: bytes | Path) -> Session:
        session, on_cpu, on_device = self._partitioned(model, self._options())
        if not (on_cpu or on_device):
            cause = f"{self.name} leaves part of the model to the CPU, and {RUNTIME}"
            raise UnsupportedError(f"{cause} does not say which")
        partly = OrtSession(session, self.attempts[-1] | self._given)
        nodes = [(node.name, node.op_type) for node in on_cpu]
        partly.fallback = backend.Fallback(nodes, len(on_device)) if nodes else None
        return partly

    def _load_sized(self, model: bytes | Path, optimize: bool, sizes: _Sizes) -> Session:
        def sized_options() -> Any:
            options = self._options(optimize)
            for name, size in sizes:
                options.add_free_dimension_override_by_name(name, size)
            return options

        return self._session(model, sized_options)

    def _session(self, model: bytes | Path, new_options: Callable[[], Any]) -> Session:
        read = str(model) if isinstance(model, Path) else ""
        for attempt in self._attempts_for([read, new_options().optimized_model_filepath]):
            settings = attempt | self._given
            options = new_options()
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            try:
                session = create_session(model, options, self._providers(options, settings))
                return OrtSession(session, settings)
            except Exception as error:
                if _WOULD_FALL_BACK not in str(error):
                    raise
        raise UnsupportedError("\n".join(self._nodes_left_to_cpu(model, new_options())))

    def _nodes_left_to_cpu(self, model: bytes | Path, options: Any) -> list[str]:
        """The refusal names no node. A session that may fall back, and is never run, does."""
        lines = (
            f"{backend.place_of(node.name)}: {self.name} leaves {node.op_type} to the CPU"
            for node in self._partitioned(model, options)[1]
        )
        return [*dict.fromkeys(lines)] or [f"{self.name} leaves part of the model to the CPU"]

    def _partitioned(self, model: bytes | Path, options: Any) -> tuple[Any, list[Any], list[Any]]:
        """A session that may fall back, its nodes on the CPU, and those on the device."""
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        providers = self._providers(options, self.attempts[-1] | self._given)
        session = create_session(model, options, providers)
        on_cpu: list[Any] = []
        on_device: list[Any] = []
        # Older runtimes, such as the one that DirectML comes in, may not record the assignment.
        parts: list[Any] = getattr(session, "get_provider_graph_assignment_info", list)()
        for part in parts:
            (on_cpu if part.ep_name == CPU_PROVIDER else on_device).extend(part.get_nodes())
        return session, on_cpu, on_device


def ep_devices(provider: str) -> list[Any]:
    return [device for device in ort.get_ep_devices() if device.ep_name == provider]


def hardware_name(ep_device: Any) -> str:
    device = ep_device.device
    identifier = f"{device.vendor} GPU {device.vendor_id:04x}:{device.device_id:04x}".strip()
    return str(device.metadata.get("Description", identifier))
