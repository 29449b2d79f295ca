"""Converts models here and runs them in a worker, so that a crash is one more observation."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import onnx_ir as ir

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import NnconvError, UnsupportedError
from nnconv.converter.passes.framework import Pass
from nnconv.converter.pipeline import convert_graph
from nnconv.plugins.backend import Device, DeviceInfo
from nnconv.plugins.discovery import Plugins, load_plugins
from nnconv.validators.accuracy.simulation import REFERENCE, SIMULATIONS, target_of
from nnconv.validators.explain.findings import Explanation
from nnconv.validators.models.kinds import source_model
from nnconv.validators.models.onnx_reference import evaluate_onnx
from nnconv.validators.models.origins import convert_with_origins
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.models.tracing import Trace, Values
from nnconv.validators.options import RunOptions
from nnconv.validators.results import Status
from nnconv.validators.runner.case_context import device_used
from nnconv.validators.runner.case_runner import error_text
from nnconv.validators.runner.device_under_test import is_past_memory_limit, open_for_run
from nnconv.validators.runner.fallback import lenient_target
from nnconv.validators.runner.platforms import require_platform
from nnconv.validators.runner.processes import can_fork
from nnconv.validators.runner.workers import (
    START_SECONDS,
    Handler,
    ReplaceWorker,
    Worker,
    WorkerCrashed,
    WorkerTimedOut,
)
from nnconv.validators.tuning.file import read_choices, tuning_path
from nnconv.validators.tuning.tuner import was_tuned

ONNX_REFERENCE = "ONNX's reference implementation"
_ORT_CPU = "ort:cpu"


class Failure(NamedTuple):
    status: Status
    message: str


class ExperimentRunner:
    """One device, and the oracles that its results are held against."""

    def __init__(self, device: str, plugins: Plugins, options: RunOptions, verbose: bool) -> None:
        self.settings = settings = options.settings
        self._options, self.compile_only = options, options.compile_only
        self._start = partial(Worker, partial(_make_handler, settings.plugins), verbose=verbose)
        self._worker: Worker | None = None
        self._opened: set[str] = set()
        self._can_fall_back: set[str] = set()
        self._falls_back = False
        try:
            self.info = SIMULATIONS[device] if device == REFERENCE else self._open(device, options)
            require_platform(options.platform, [self.info.name], plugins.backends)
        except BaseException:
            self.close()
            raise
        name = self.info.name
        self.used = device_used(self.info, options)
        self.target = self._own_target = target_of(name, plugins, options.runtime_options)
        choices = read_choices(tuning_path()).get(self.target.name, {}) if settings.optimize else {}
        self._tuned = {site: choice.form for site, choice in choices.items()}
        self.last_was_tuned = False
        """Whether the tuning file changed the model that was converted last."""
        self.oracles = [ONNX_REFERENCE] if name == _ORT_CPU else [_ORT_CPU, ONNX_REFERENCE]
        """Other implementations of ONNX, the quickest first."""

    def blank_explanation(self, case: str) -> Explanation:
        name, kind = self.info.name, self.used.kind
        options = {**self._options.runtime_options, **self.info.options}
        status: Status = "compiled" if self.compile_only else "pass"
        return Explanation(case=case, device=name, device_kind=kind, options=options, status=status)

    def allow_fallback(self, allowed: bool) -> None:
        self._falls_back = allowed and self.info.name in self._can_fall_back
        self.target = lenient_target(self._own_target) if self._falls_back else self._own_target

    def close(self) -> None:
        if self._worker is not None:
            self._worker.stop()
        self._worker, self._opened = None, set()

    def convert(self, model: SourceModel, passes: Sequence[Pass] | None = None) -> ir.Model:
        conversion = convert_graph(
            model.for_lowering(), self.target, self.settings, tuned=self._tuned, passes=passes
        )
        self.last_was_tuned = was_tuned(conversion)
        return conversion.model

    def convert_with_origins(
        self, model: SourceModel, trace: Trace
    ) -> tuple[ir.Model, dict[str, int]]:
        source = model.for_lowering()
        return convert_with_origins(source, trace.steps, lambda x: self.convert(source_model(x)))

    def sized(self, model: SourceModel, inputs: Values) -> SourceModel:
        return model.pinned(inputs) if self.target.static_shapes else model

    def outputs(self, model: SourceModel, inputs: Values) -> Values:
        """`on_device`, where a failure is an error."""
        if isinstance(outcome := self.on_device(model, inputs), Failure):
            raise NnconvError(outcome.message)
        return outcome

    def on_device(
        self, model: SourceModel, inputs: Values, *, optimize: bool = True
    ) -> Values | Failure:
        """What `validate` does. `optimize` is the runtime's own graph optimisation."""
        if self.info.name != REFERENCE:
            return observed(lambda: self.run(self.info.name, self.convert(model), inputs, optimize))
        if not model.graph:
            return Failure("unsupported", f"{self.info.name} simulates WebNN operators only")
        return observed(partial(model.evaluate, inputs))

    def run(self, where: str, model: ir.Model, inputs: Values, optimize: bool = False) -> Values:
        """Run an ONNX model as it is, on the device or on an oracle. A compiler gives nothing."""
        if where not in (ONNX_REFERENCE, *self._opened):
            self._open(where, self._options if where == self.info.name else RunOptions())
        given = None if self.compile_only and where == self.info.name else inputs
        with loadable(model) as stored:
            falls_back = self._falls_back and where == self.info.name
            request = _Run(where, stored, given, optimize, falls_back)
            outputs: Values = self._ask(request, self._options.timeout)
        return outputs

    def _open(self, device: str, options: RunOptions) -> DeviceInfo:
        opened: tuple[DeviceInfo, bool] = self._ask(_Open(device, options), START_SECONDS)
        info, can_fall_back = opened
        self._opened.add(info.name)
        if can_fall_back:
            self._can_fall_back.add(info.name)
        return info

    def _ask(self, request: object, seconds: float) -> Any:
        worker = self._worker = self._worker or self._start(fork=can_fork())
        worker.send(request, seconds)
        try:
            return worker.answer()
        except WorkerCrashed, WorkerTimedOut:
            self._worker, self._opened = None, set()
            raise
        finally:
            if worker.needs_replacing:
                self.close()


def observed(experiment: Callable[[], Values]) -> Values | Failure:
    """An experiment's outputs, or how it went wrong."""
    try:
        return experiment()
    except WorkerCrashed as error:
        return Failure("crash", str(error))
    except WorkerTimedOut as error:
        return Failure("timeout", str(error))
    except UnsupportedError as error:
        return Failure("unsupported", str(error))
    except Exception as error:  # a fault in a pass or a plugin is what we are looking for
        return Failure("error", error_text(error))


class _Open(NamedTuple):
    device: str
    options: RunOptions


class _Run(NamedTuple):
    where: str
    model: bytes | Path
    inputs: Values | None
    """None only compiles it."""
    optimize: bool
    falls_back: bool


def _make_handler(plugin_files: Sequence[Path], resources: ExitStack) -> Handler:
    """The worker's side."""
    backends = load_plugins(plugin_files).backends
    opened: dict[str, Device] = {}

    def answer(request: _Run | _Open) -> Iterator[object]:
        try:
            if isinstance(request, _Open):
                device = open_for_run(request.device, backends, request.options)
                opened[device.info.name] = resources.enter_context(closing(device))
                yield device.info, device.can_fall_back
            elif request.inputs is None:
                opened[request.where].compile(request.model, None)
                yield {}
            elif request.where == ONNX_REFERENCE:
                stored = request.model
                proto = onnx.load(stored if isinstance(stored, Path) else io.BytesIO(stored))
                yield evaluate_onnx(ir.serde.deserialize_model(proto), request.inputs)
            else:
                device = opened[request.where]
                if request.falls_back and request.optimize:
                    session = device.load_with_fallback(request.model)
                else:
                    session = device.load(request.model, optimize=request.optimize)
                with closing(session):
                    yield session.run(request.inputs)
                if is_past_memory_limit(device):
                    yield ReplaceWorker()
        except NnconvError:
            raise
        except Exception as error:
            raise NnconvError(error_text(error)) from error

    return answer
