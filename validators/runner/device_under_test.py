"""Takes a source model to something that runs: through ONNX to a device, or in a simulation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import onnx_ir as ir

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import InputError, UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.fingerprint import fingerprint
from nnconv.converter.pipeline import Conversion, convert_graph
from nnconv.plugins.backend import Backend, Device, DeviceInfo, Session
from nnconv.plugins.devices import open_device
from nnconv.plugins.discovery import Plugins
from nnconv.validators.accuracy.simulation import (
    REFERENCE,
    ROUNDING,
    SIMULATIONS,
    RoundingDevice,
    target_of,
)
from nnconv.validators.latency import timed
from nnconv.validators.layer_times import layer_times
from nnconv.validators.measurements import LayerTime
from nnconv.validators.models.onnx_reference import evaluate_onnx
from nnconv.validators.models.origins import convert_with_origins
from nnconv.validators.models.precision import has_float16_steps
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.options import RunOptions
from nnconv.validators.results import Label
from nnconv.validators.runner.fallback import lenient_target
from nnconv.validators.runner.processes import peak_memory
from nnconv.validators.tuning.tuner import Tuner, was_tuned

_MOST_REMEMBERED, _LARGEST_REMEMBERED = 256, 1 << 14


@dataclass(frozen=True)
class Loaded:
    session: Session | None
    """None if the model was only compiled."""
    compile_ms: float | None = None
    labels: tuple[Label, ...] = ()
    model: ir.Model | None = None
    """As it was converted."""


def conversion_labels(conversion: Conversion) -> tuple[Label, ...]:
    """What a result has to say about the model that was tested."""
    inputs = conversion.model.graph.inputs
    applies: dict[Label, bool] = {
        "constant": not any(x.uses() or x.is_graph_output() for x in inputs),
        "tuned": was_tuned(conversion),
    }
    return tuple(label for label in applies if applies[label])


class DeviceUnderTest(ABC):
    info: DeviceInfo
    static_shapes = False

    @abstractmethod
    def load(
        self, model: SourceModel, inputs: Mapping[str, Array], *, literal: bool = False
    ) -> AbstractContextManager[Loaded]:
        """`inputs` give the sizes, where shapes must be static. `literal` skips optimisation."""

    def profile(
        self, model: SourceModel, inputs: Mapping[str, Array], seconds: float
    ) -> list[LayerTime]:
        raise UnsupportedError(f"{self.info.name} has no profiler")

    def with_fallback(self) -> Self:
        """The same device, but the CPU may run the nodes that it lacks."""
        return self

    def close(self) -> None:  # noqa: B027
        """Release the device."""

    def is_past_memory_limit(self) -> bool:
        return False


def open_for_run(name: str, backends: Mapping[str, Backend], options: RunOptions) -> Device:
    if name in ROUNDING:
        return RoundingDevice(name, options.threads, options.runtime_options)
    return open_device(
        name,
        backends,
        threads=options.threads,
        compile_only=options.compile_only,
        platform=options.platform,
        options=options.runtime_options,
    )


def is_past_memory_limit(device: Device) -> bool:
    return device.memory_limit is not None and peak_memory() > device.memory_limit


def open_under_test(name: str, plugins: Plugins, options: RunOptions) -> DeviceUnderTest:
    if name in SIMULATIONS and options.compile_only:
        raise InputError(f"{name} is a simulation, and has no compiler", "leave out --compile-only")
    return _ReferenceDevice() if name == REFERENCE else _BackendDevice(name, plugins, options)


class _BackendDevice(DeviceUnderTest):
    def __init__(self, name: str, plugins: Plugins, options: RunOptions) -> None:
        self._options = options
        self._device = open_for_run(name, plugins.backends, options)
        self.info = self._device.info
        self._target = target_of(self.info.name, plugins, options.runtime_options)
        self.static_shapes = self._target.static_shapes
        settings = replace(options.settings, tune=options.settings.tune and name not in ROUNDING)
        self._new_tuner = partial(Tuner, settings=settings, device=lambda: self._device)
        self._tuner = self._new_tuner(self._target)
        self._load: Callable[[bytes | Path], Session] = self._device.load
        self._recent: dict[Hashable, tuple[Conversion, bytes]] = {}

    def with_fallback(self) -> Self:
        if not self._device.can_fall_back:
            return self
        lenient = copy(self)
        lenient._target = lenient_target(self._target)
        lenient._tuner = self._new_tuner(lenient._target)
        lenient._load, lenient._recent = self._device.load_with_fallback, {}
        return lenient

    def close(self) -> None:
        self._device.close()

    def is_past_memory_limit(self) -> bool:
        return is_past_memory_limit(self._device)

    @contextmanager
    def load(
        self, model: SourceModel, inputs: Mapping[str, Array], *, literal: bool = False
    ) -> Iterator[Loaded]:
        if self.static_shapes:
            model = model.pinned(inputs)
        with self._converted(model, inputs, literal) as (conversion, stored):
            if self._options.compile_only:
                session, (_, elapsed) = None, timed(lambda: self._device.compile(stored, None))
            else:
                session, elapsed = timed(lambda: self._load(stored))
            labels = conversion_labels(conversion)
            if self._may_hide_overflows(model, conversion.model):
                labels += ("widened",)
            with closing(session) if session else nullcontext():
                yield Loaded(session, elapsed, labels, conversion.model)

    @contextmanager
    def _converted(
        self, model: SourceModel, inputs: Mapping[str, Array], literal: bool
    ) -> Iterator[tuple[Conversion, bytes | Path]]:
        """Cases that differ only in their data share a conversion. Each gets its own session."""
        is_plain = not (literal or self._options.settings.tune)
        key = fingerprint(model.graph) if model.graph and is_plain else None
        if key in self._recent:
            yield self._recent[key]
            return
        if literal:
            settings = replace(self._options.settings, optimize=False)
            conversion = convert_graph(model.for_lowering(), self._target, settings)
        else:
            conversion = self._tuner.convert(model.for_lowering(), lambda: inputs)
        with loadable(conversion.model) as stored:
            if key and isinstance(stored, bytes) and len(stored) <= _LARGEST_REMEMBERED:
                if len(self._recent) == _MOST_REMEMBERED:
                    self._recent.clear()
                self._recent[key] = conversion, stored
            yield conversion, stored

    def profile(
        self, model: SourceModel, inputs: Mapping[str, Array], seconds: float
    ) -> list[LayerTime]:
        model = model.pinned(inputs) if self.static_shapes else model
        trace = model.trace(inputs, evaluate_onnx)
        converted, origins = convert_with_origins(
            model.for_lowering(),
            trace.steps,
            lambda x: self._tuner.convert(x, lambda: inputs).model,
        )
        with loadable(converted) as stored:
            return layer_times(self._device.profile(stored, inputs, seconds), trace, origins)

    def _may_hide_overflows(self, source: SourceModel, converted: ir.Model) -> bool:
        is_cpu = (self.info.kind, self.info.processor) == ("hardware", "cpu")
        is_one_operator = source.graph is not None and len(source.graph.nodes) == 1
        runs = not self._options.compile_only
        return is_cpu and runs and not is_one_operator and has_float16_steps(converted.graph)


@dataclass
class _ReferenceSession(Session):
    model: SourceModel

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self.model.evaluate(inputs)


class _ReferenceDevice(DeviceUnderTest):
    info = SIMULATIONS[REFERENCE]

    def load(
        self, model: SourceModel, inputs: Mapping[str, Array], *, literal: bool = False
    ) -> AbstractContextManager[Loaded]:
        return nullcontext(Loaded(_ReferenceSession(model)))
