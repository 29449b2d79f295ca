"""`nnconv validate`."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Unpack

from nnconv.api.report_files import asked_reports, report_files, write_reports
from nnconv.converter import __version__
from nnconv.converter.errors import require
from nnconv.converter.files import (
    AnyPath,
    refuse_overwriting,
    refuse_repeats,
)
from nnconv.converter.settings import Settings
from nnconv.converter.source import unused_shape
from nnconv.validators.baseline.gate import Gate
from nnconv.validators.cases.gate_file import has_gate_file
from nnconv.validators.cases.saved_outputs import saving_outputs
from nnconv.validators.cases.search import Fixture, bundled_fixtures, find_fixtures
from nnconv.validators.options import DEFAULT_TIMEOUT, Criteria, CriteriaKeywords, RunOptions
from nnconv.validators.results import UNTIMED_KINDS, Report, Result
from nnconv.validators.runner.messages import Batch, CheckPlatform
from nnconv.validators.runner.scheduler import Scheduler
from nnconv.validators.runner.worker_pool import WorkerPool

_CORES = os.process_cpu_count() or 1
_MOST_DEFAULT_JOBS = 8
_MOST_JOBS_ON_WINDOWS = 60  # it cannot wait on more pipes at once


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `validate`. The reports have been written, with what had finished."""

    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report


def validate(
    paths: AnyPath | Iterable[AnyPath] | None = None,
    *,
    devices: str | Sequence[str] = "cpu",
    select: str | None = None,
    settings: Settings | None = None,
    jobs: int | None = None,
    threads: int | None = None,
    runs: int | None = None,
    bench_seconds: float | None = None,
    bench_layers: bool = False,
    bench_failures: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    strict: bool = False,
    allow_unsupported: bool = False,
    skip_missing: bool = False,
    compile_only: bool = False,
    platform: str | None = None,
    options: Mapping[str, str] | None = None,
    baseline: AnyPath | None = None,
    update_baseline: bool = False,
    max_slowdown: float | None = None,
    json: AnyPath | None = None,
    junit: AnyPath | None = None,
    markdown: AnyPath | None = None,
    html: AnyPath | None = None,
    reports: Mapping[str, AnyPath] | None = None,
    progress: Callable[[float, Result], None] | None = None,
    sample_progress: Callable[[float, str], None] | None = None,
    verbose: bool = False,
    **criteria: Unpack[CriteriaKeywords],
) -> Report:
    """Convert each case in `paths`, run it on each device, and compare the outputs.

    With no paths, the bundled fixtures are run. A case that fails is in the report, whose `ok`
    and `exit_status` sum it up; only what stops the whole run is raised.

    Most arguments are the options of the same names. `threads` is for each job's runtime, and
    is by default its share of the cores. Those that start with `bench_` serve `bench`.
    `options` are for the runtime. `reports` gives a file for each report's name. `progress` is
    given the fraction that is done and the newest result; `sample_progress` that fraction and a
    line of text, while a case's samples run. `verbose` lets workers write to stderr.

    `criteria` are `data`, `against`, `require`, `atol`, `rtol`, `mask`, `save_outputs` and
    `allow_fallback`. Data or a rule that does not fit a model raises InputError.
    """
    start = time.monotonic()
    settings = settings or Settings()
    require(max_slowdown is None or runs != 0, "--max-slowdown needs --runs above 0")
    asked_for = Criteria.of(**criteria)
    names = [devices] if isinstance(devices, str) else devices
    fixtures = _fixtures(paths, asked_for.data)
    # One model with many samples is one job, which can use every core.
    with_data = [x for x in fixtures if asked_for.data or has_gate_file(x.path)]
    is_one_job = len(with_data) == len(fixtures) == len(names) == 1 and "all" not in names
    jobs = _jobs(jobs, tuning=settings.tune, alone=is_one_job or max_slowdown is not None)
    run = RunOptions(
        settings=settings,
        criteria=asked_for,
        select=select,
        runs=runs,
        bench_seconds=bench_seconds,
        bench_layers=bench_layers,
        bench_failures=bench_failures,
        threads=threads or (None if jobs == 1 else max(_CORES // jobs, 1)),
        timeout=timeout,
        compile_only=compile_only,
        platform=platform,
        runtime_options=options or {},
        strict=strict,
        allow_unsupported=allow_unsupported,
        skip_missing=skip_missing,
    )
    gate = _gate(baseline, update_baseline, max_slowdown)
    wanted = {"json": json, "junit": junit, "markdown": markdown, "html": html}
    asked = asked_reports(wanted, reports)
    files = [path for _, path in asked]
    refuse_repeats([*([gate.baseline.path] if gate else []), *files])
    refuse_overwriting(
        files, [*(x.path for x in fixtures if x.named), *map(Path, settings.plugins)]
    )
    outputs = report_files(asked, settings.plugins)

    report = Report(nnconv=__version__, jobs=jobs, threads=run.threads)
    with ExitStack() as stack:
        run, saved = saving_outputs(run, stack)
        pool = stack.enter_context(closing(WorkerPool(run, jobs, verbose=verbose)))
        read = _run(
            Scheduler(pool, progress, sample_progress), pool, fixtures, with_data, names, report
        )
        if saved and not report.interrupted:
            saved.commit(report.results, read, nested=len(report.results) > 1)
        if gate:
            gate.apply(report, fixtures, pool)
    report.exit_status = _exit_status(report, fixtures)
    report.seconds = round(time.monotonic() - start, 3)

    refuse_overwriting(outputs, read)  # such as weights that look like text
    write_reports(report, outputs)
    if report.interrupted:
        raise Interrupted(report)
    return report


def _gate(baseline: AnyPath | None, update: bool, max_slowdown: float | None) -> Gate | None:
    if baseline is not None:
        return Gate(Path(baseline), update=update, max_slowdown=max_slowdown)
    require(not update, "--update-baseline needs --baseline FILE")
    require(max_slowdown is None, "--max-slowdown needs --baseline FILE")
    return None


def _jobs(given: int | None, *, tuning: bool, alone: bool) -> int:
    """Times that are to be compared are measured with the machine to themselves."""
    require(given is None or given > 0, "--jobs must be 1 or more")
    if tuning or (alone and given is None):
        return 1
    jobs = given or min(_CORES, _MOST_DEFAULT_JOBS)
    return min(jobs, _MOST_JOBS_ON_WINDOWS) if sys.platform == "win32" else jobs


def _fixtures(paths: AnyPath | Iterable[AnyPath] | None, data: Path | None) -> list[Fixture]:
    if paths is None:
        return bundled_fixtures()
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return find_fixtures(map(Path, listed), data)


def _run(
    scheduler: Scheduler,
    pool: WorkerPool,
    fixtures: Sequence[Fixture],
    with_data: Sequence[Fixture],
    devices: Sequence[str],
    report: Report,
) -> set[Path]:
    """Fill in the report. Returns the files that were read."""
    try:
        report.devices = pool.open_devices(devices, max(min(pool.size, len(fixtures)), 1))
        if pool.options.platform is not None:
            pool.ask(CheckPlatform([device.name for device in report.devices]))
        for device in report.devices if pool.options.bench_seconds else ():
            what = UNTIMED_KINDS.get(device.kind)
            require(not what, f"{device.name} is {what}, and has no speed to measure")
        if len(fixtures) > 1 and report.devices:  # a single model checks its data as it starts
            Scheduler(pool).run([Batch(x, report.devices[0], only_check=True) for x in with_data])
        scheduler.run([Batch(each, device) for device in report.devices for each in fixtures])
    except KeyboardInterrupt:
        report.interrupted = True
    files = {fixture.name: place for place, fixture in enumerate(fixtures)}
    columns = {device.name: place for place, device in enumerate(report.devices)}
    report.results = sorted(
        scheduler.results, key=lambda x: (files[x.file], x.index, columns[x.device])
    )
    read = {path.resolve() for path in scheduler.files_read}
    report.ignored = [
        x.name for x in fixtures if x in scheduler.ignored and x.path.resolve() not in read
    ]
    unused = [name for name in pool.options.settings.shapes if name not in scheduler.used_shapes]
    if unused and not report.interrupted and any(x.operators for x in report.results):
        raise unused_shape(unused[0])
    return read


def _exit_status(report: Report, fixtures: Sequence[Fixture]) -> int:
    if report.interrupted:
        return 130
    if report.bad_files & {fixture.name for fixture in fixtures if fixture.named}:
        return 2
    # A run may do nothing only for a reason that the user has accepted.
    missing = {device.name for device in report.devices if device.missing}
    accepted = any(x.device in missing or x.baseline == "known" for x in report.results)
    tested = any(x.status not in ("skipped", "unsupported") for x in report.results)
    return 0 if (tested or accepted) and not report.failures else 1
