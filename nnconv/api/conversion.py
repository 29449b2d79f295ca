"""`nnconv convert`."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path

import onnx

from nnconv.api.overwriting import refuse_replacing_with_text
from nnconv.converter.depfile import depfile_text
from nnconv.converter.emit.saving import serialize, stage
from nnconv.converter.errors import InputError, NnconvError, SeveralErrors, quoted
from nnconv.converter.files import AnyPath, Staging, refuse_overwriting, refuse_repeats
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.formats import read_sources
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.naming import file_stems
from nnconv.converter.selection import selects
from nnconv.converter.settings import EXTERNAL_DATA_BYTES, Settings
from nnconv.converter.source import Reading, Source
from nnconv.plugins.backend import Device
from nnconv.plugins.devices import full_name, open_device
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.precision.choice import Outcome, Precision, PrecisionChoice
from nnconv.validators.runner.platforms import require_platform
from nnconv.validators.tuning.tuner import Tuner


@dataclass(frozen=True)
class Converted:
    """One model that `convert` wrote."""

    source: Path
    case: str
    path: Path
    data_path: Path | None
    """The file that holds its weights, if they are not in the model."""
    changes: Sequence[tuple[str, int]]
    """Each pass that ran, with the number of changes that it made."""
    notes: Sequence[str]
    metrics: Mapping[str, Mapping[str, float | None]]
    """For each output, if the model was checked on samples."""


@dataclass(frozen=True)
class _Job:
    source: Source
    relative_path: Path
    among_several: bool


def convert(
    sources: AnyPath | Iterable[AnyPath],
    output: AnyPath = ".",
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
    depfile: AnyPath | None = None,
    external_above: int = EXTERNAL_DATA_BYTES,
    progress: Callable[[float, str], None] | None = None,
) -> list[Converted]:
    """Convert each graph in `sources` to a checked ONNX model for `device`.

    `output` is a folder, or an `.onnx` file if there is one graph. Weights of more than
    `external_above` bytes go to a file beside their model. If any graph fails, the error lists
    every failure and nothing is written.

    With `precision`, `data` or `require`, the model is compared with its source on the samples,
    and CheckFailed is raised if it does not meet the rules.
    """
    choice = PrecisionChoice.of(precision, data, require, mask)
    run = _Run(device, settings or Settings(), platform, options, choice)
    jobs = run.jobs([sources] if isinstance(sources, str | PathLike) else sources, select)
    written = []
    with run.resources, Staging() as staging:
        for job, path in zip(jobs, _output_paths(jobs, Path(output)), strict=True):
            with run.collecting_errors(job):
                conversion, metrics, _ = run.convert(job.source, progress)
                _, *weights = stage(staging, conversion.model, path, external_above)
                written.append(
                    Converted(
                        job.source.path,
                        job.source.name,
                        path,
                        weights[0] if weights else None,
                        conversion.changes,
                        conversion.notes,
                        metrics,
                    )
                )
        run.finish()
        models, read = [model.path for model in written], [*run.reading.files, *run.tuner.files]
        outputs = [*models, *([Path(depfile)] if depfile else [])]
        refuse_overwriting(outputs, read)
        refuse_repeats(outputs)
        if depfile:
            refuse_replacing_with_text([Path(depfile)], run.reading.extensions.formats)
            staging.write(Path(depfile), depfile_text(models, read))
    return written


def to_onnx(
    source: AnyPath,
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
) -> onnx.ModelProto:
    """The checked model that `convert` would write for one graph, in memory (up to 2 GB)."""
    choice = PrecisionChoice.of(precision, data, require, mask)
    run = _Run(device, settings or Settings(), platform, options, choice)
    job, *others = run.jobs([source], select)
    if others:
        raise InputError(f"it has {len(others) + 1} graphs", "choose one with `select`").at(source)
    with run.resources, run.collecting_errors(job):
        content = serialize(run.convert(job.source).conversion.model)
    run.finish()
    return onnx.load_from_string(content)


class _Run:
    """What the conversions of one call share."""

    def __init__(
        self,
        device: str,
        settings: Settings,
        platform: str | None,
        options: Mapping[str, str] | None,
        choice: PrecisionChoice,
    ) -> None:
        plugins = load_plugins(settings.plugins)
        target = plugins.target(name := full_name(device, plugins.backends))
        require_platform(platform, [name], plugins.backends)
        if options and not settings.tune:
            raise InputError("--option needs --tune, which alone opens the device")
        self._choice = choice
        self.resources = ExitStack()

        def opened() -> Device:
            device = open_device(name, plugins.backends, platform=platform, options=options)
            return self.resources.enter_context(closing(device))

        self.tuner = Tuner(target, settings, opened)
        self.reading = Reading(plugins.extensions, settings)
        self.reading.files.update(dict.fromkeys(map(Path, settings.plugins)))
        self._errors: list[NnconvError] = []

    def jobs(self, paths: Iterable[AnyPath], select: str | None) -> list[_Job]:
        jobs = []
        for path in map(Path, paths):
            with self.collecting_errors(path):
                jobs += _jobs_of(read_sources(path, self.reading))
        selected = [job for job in jobs if selects(select, job.source.name)]
        if not selected:
            self._raise_errors()
            raise InputError(f"no case matches {quoted(select)}" if jobs else "there is no graph")
        return selected

    def convert(
        self, source: Source, progress: Callable[[float, str], None] | None = None
    ) -> Outcome:
        inputs = partial(self._inputs, source)
        return self._choice.convert(source, self.reading, self.tuner, inputs, progress)

    def _inputs(self, source: Source) -> Mapping[str, Array]:
        """The data that `--tune` measures with."""
        from nnconv.validators.cases.model_folder import cases

        return cases(source, self.reading)[0].example().inputs

    @contextmanager
    def collecting_errors(self, subject: _Job | Path) -> Iterator[None]:
        """Note an error and go on, so that one run shows all that is wrong."""
        try:
            with nullcontext() if self._choice.is_checked else _no_garbage_collection():
                yield
        except MemoryError:
            self._errors.append(_placed(InputError("there is not enough memory for it"), subject))
        except NnconvError as error:
            self._errors.append(_placed(error, subject))

    def finish(self) -> None:
        self._raise_errors()
        self.reading.refuse_unused_shapes()

    def _raise_errors(self) -> None:
        if self._errors:
            raise SeveralErrors(self._errors) if self._errors[1:] else self._errors[0]


def _placed(error: NnconvError, subject: _Job | Path) -> NnconvError:
    if isinstance(subject, Path):
        return error if error.places else error.at(subject)
    error.inside(subject.source.path)
    if subject.among_several:
        error.at(f"case {quoted(subject.source.name)}")
    return error.at(subject.source.path)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A conversion keeps nearly all that it allocates, so scanning for cycles only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _jobs_of(sources: Sequence[Source]) -> list[_Job]:
    several = len(sources) > 1
    jobs = []
    for source, case in zip(sources, file_stems(source.name for source in sources), strict=True):
        stem = Document(source.path).stem
        relative_path = Path(stem, f"{case}.onnx") if several else Path(f"{stem}.onnx")
        jobs.append(_Job(source, relative_path, several))
    return jobs


def _output_paths(jobs: Sequence[_Job], output: Path) -> list[Path]:
    if output.suffix.lower() == ".onnx" and not output.is_dir():
        if len(jobs) > 1:
            hint = "give -o a folder, or choose one graph with -k"
            raise InputError(f"{len(jobs)} graphs cannot all be written to {output}", hint)
        return [output]
    writers: dict[str, _Job] = {}
    for job in jobs:
        first = writers.setdefault(str(job.relative_path).casefold(), job)
        if first is not job:
            both = f"{first.source.path} and {job.source.path}"
            hint = "convert them separately, each with its own -o"
            raise InputError(f"{both} would both write {output / job.relative_path}", hint)
    return [output / job.relative_path for job in jobs]
