"""`nnconv compile`."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from nnconv.api.overwriting import refuse_replacing_with_artefact
from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import (
    BrokenDeviceError,
    CheckFailed,
    InputError,
    MissingDeviceError,
    NnconvError,
)
from nnconv.converter.files import (
    AnyPath,
    Staging,
    check_writable,
    refuse_overwriting,
    reported_as_unwritable,
)
from nnconv.converter.frontends.formats import read_sources
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.settings import Settings
from nnconv.converter.source import Reading, only_source
from nnconv.plugins.backend import Backend, Device, DeviceInfo, Session
from nnconv.plugins.devices import full_name
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.cases import model_folder
from nnconv.validators.cases.case import DataCase
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.options import Criteria, RunOptions
from nnconv.validators.precision.choice import Precision, PrecisionChoice
from nnconv.validators.precision.request import Request
from nnconv.validators.results import KIND_LABELS, STATUSES, Result
from nnconv.validators.runner.case_runner import error_text, run_case
from nnconv.validators.runner.device_under_test import (
    DeviceUnderTest,
    Loaded,
    conversion_labels,
    open_for_run,
)
from nnconv.validators.runner.platforms import require_platform
from nnconv.validators.runner.workers import isolated
from nnconv.validators.tuning.tuner import Tuner

DEFAULT_TIMEOUT = 3600.0


@dataclass(frozen=True)
class Compiled:
    """What `compile` wrote."""

    files: Sequence[Path]
    device: DeviceInfo
    check: Result | None
    """The result of loading it back and running it, or None if that was not done."""
    changes: Sequence[tuple[str, int]]
    notes: Sequence[str]
    metrics: Mapping[str, Mapping[str, float | None]]
    """For each output, if the model was checked on samples before it was compiled."""


def compile(
    source: AnyPath,
    output: AnyPath,
    *,
    device: str = "cpu",
    platform: str | None = None,
    options: Mapping[str, str] | None = None,
    select: str | None = None,
    settings: Settings | None = None,
    precision: Precision | None = None,
    data: AnyPath | None = None,
    require: str | Iterable[str] | None = None,
    mask: str | None = None,
    check: bool = True,
    timeout: float = DEFAULT_TIMEOUT,
) -> Compiled:
    """Compile one graph to the form that is deployed on `device`, and write it to `output`.

    Where the device is present, the result is loaded back and validated first, and nothing is
    written unless it passes. The compiler runs in a process of its own, as it may crash.
    """
    output = Path(output)
    run = RunOptions(
        settings=settings or Settings(),
        select=select,
        runs=0,
        timeout=timeout,
        platform=platform,
        runtime_options=options or {},
    )
    choice = PrecisionChoice.of(precision, data, require, mask)
    check_writable(output)
    with reported_as_unwritable(output), Staging() as staging:
        # Files that refer to each other are made under their final names, then moved together.
        (folder := staging.scratch(output)).mkdir()
        try:
            job = _Job(Path(source), output, folder, device, check, run, choice)
            compiled = isolated(job.run, timeout=timeout)
            files = [output.with_name(file.name) for file in compiled.files]
            for made, final in zip(compiled.files, files, strict=True):
                staging.move(made.replace(staging.scratch(final)), final)
        except MissingDeviceError:
            raise
        except NnconvError as error:
            raise (error if error.places else error.at(source)) from None
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    return replace(compiled, files=files)


@dataclass(frozen=True)
class _Job:
    """All that is done in the worker."""

    source: Path
    output: Path
    folder: Path
    device: str
    check: bool
    options: RunOptions
    choice: PrecisionChoice

    def run(self) -> Compiled:
        try:
            with ExitStack() as resources:
                return self._compile(resources)
        except NnconvError:
            raise
        except Exception as error:
            raise NnconvError(f"the compiler failed: {error_text(error)}") from None

    def _compile(self, resources: ExitStack) -> Compiled:
        plugins = load_plugins(self.options.settings.plugins)
        reading = Reading(plugins.extensions, self.options.settings)
        source = only_source(read_sources(self.source, reading), self.options.select)
        compiler, hardware = _open(self.device, plugins.backends, self.options, resources)
        target = plugins.target(compiler.info.name)
        tuner = Tuner(target, self.options.settings, lambda: hardware or compiler)
        cases = model_folder.cases(source, reading)
        conversion, metrics, request = self.choice.convert(
            source, reading, tuner, lambda: cases[0].example().inputs
        )
        reading.refuse_unused_shapes()
        with loadable(conversion.model) as model:
            files = compiler.compile(model, self.folder / self.output.name)
            finals = [self.output.with_name(file.name) for file in files]
            refuse_overwriting(finals, reading.files)
            refuse_replacing_with_artefact(finals, plugins.formats)
            result = None
            if hardware and self.check:
                session = resources.enter_context(closing(hardware.load_compiled(files[0], model)))
                device = _LoadedBack(
                    hardware.info, Loaded(session, labels=conversion_labels(conversion))
                )
                if request and request.data:
                    results = [self._measured(source.name, request, session, hardware.info)]
                else:
                    criteria = request.criteria if request else Criteria()
                    results = [self._checked(replace(x, criteria=criteria), device) for x in cases]
                result = max(results, key=lambda x: STATUSES.index(x.status))
        return Compiled(files, compiler.info, result, conversion.changes, conversion.notes, metrics)

    def _checked(self, case: DataCase, device: DeviceUnderTest) -> Result:
        result = self._blank(case.name, device.info)
        run_case(case, device, self.options, result)
        return self._passing(result)

    def _measured(self, name: str, request: Request, session: Session, info: DeviceInfo) -> Result:
        """The device is held to the samples and the rules that the conversion was held to."""
        result, problems = self._blank(name, info), request.measure(session.run).problems()
        result.status, result.message = "fail" if problems else "pass", "\n".join(problems) or None
        return self._passing(result)

    def _blank(self, name: str, info: DeviceInfo) -> Result:
        result = Result(file=str(self.source), case=name, device=info.name, status="error")
        result.labels = KIND_LABELS.get(info.kind, ())
        result.options = dict(self.options.runtime_options)
        return result

    def _passing(self, result: Result) -> Result:
        if result.bad_input:
            raise InputError(f"{result.message}", "nothing was written; --no-check skips the data")
        if self.options.fails(result.status):
            hint = "nothing was written; `nnconv explain` finds the cause, --no-check skips this"
            raise CheckFailed(f"the compiled model failed its check: {result.message}", hint)
        return result


@dataclass
class _LoadedBack(DeviceUnderTest):
    info: DeviceInfo
    loaded: Loaded

    def load(
        self, model: SourceModel, inputs: Mapping[str, Array], *, literal: bool = False
    ) -> AbstractContextManager[Loaded]:
        return nullcontext(self.loaded)


def _open(
    name: str, backends: Mapping[str, Backend], options: RunOptions, resources: ExitStack
) -> tuple[Device, Device | None]:
    """The compiler, and the device that can run its output, if this machine has one."""
    name, platform = full_name(name, backends), options.platform
    require_platform(platform, [name], backends)

    def opened(compile_only: bool, platform: str | None) -> Device:
        chosen = replace(options, compile_only=compile_only, platform=platform)
        return resources.enter_context(closing(open_for_run(name, backends, chosen)))

    try:
        hardware = opened(False, platform)
    except BrokenDeviceError:
        raise
    except MissingDeviceError:
        return opened(True, platform), None
    if platform is None or hardware.info.kind == "emulator":  # which emulates that platform
        return hardware, hardware
    own, wanted = opened(True, None), opened(True, platform)
    return (hardware, hardware) if own.info == wanted.info else (wanted, None)
