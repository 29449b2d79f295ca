"""Holds a run to its baseline: the known failures and, if asked, the latencies."""

from collections.abc import Sequence
from pathlib import Path

from nnconv.converter.errors import require
from nnconv.converter.files import check_writable, locked, write_file
from nnconv.validators.baseline.file import Baseline
from nnconv.validators.cases.search import Fixture
from nnconv.validators.results import Report, Result, numbered
from nnconv.validators.runner.messages import Batch
from nnconv.validators.runner.scheduler import Scheduler
from nnconv.validators.runner.worker_pool import WorkerPool

_RETRIES = 3


class Gate:
    """Whatever is wrong with the baseline file is raised on construction, before the run."""

    def __init__(self, path: Path, *, update: bool, max_slowdown: float | None) -> None:
        require(max_slowdown is None or max_slowdown >= 1, "--max-slowdown is a factor, from 1 up")
        self.baseline = Baseline(path, may_be_new=update)
        self._update = update
        self._max_slowdown = max_slowdown
        if update:
            check_writable(path)
        elif max_slowdown:
            self.baseline.require_latencies()

    def apply(self, report: Report, fixtures: Sequence[Fixture], pool: WorkerPool) -> None:
        if self._update and report.results and not report.interrupted:
            self._save(report, whole_files=pool.options.select is None)
        for result, occurrence in numbered(report.results):
            self.baseline.judge(result, occurrence)
        if self._max_slowdown and not (self._update or report.interrupted):
            limits = self.baseline.latency_limits(report, self._max_slowdown)
            try:
                _fail_slower(limits, report, fixtures, pool)
            except KeyboardInterrupt:
                report.interrupted = True

    def _save(self, report: Report, *, whole_files: bool) -> None:
        """The file is read again, since another run may have updated it meanwhile."""
        with locked(path := self.baseline.path):
            self.baseline = Baseline(path, may_be_new=True)
            self.baseline.update(report, whole_files=whole_files, latency=bool(self._max_slowdown))
            write_file(path, self.baseline.text())


def _fail_slower(
    limits: Sequence[tuple[Result, float]],
    report: Report,
    fixtures: Sequence[Fixture],
    pool: WorkerPool,
) -> None:
    """A case is slower only if it is past its limit each time that it is timed again, alone."""
    files = {fixture.name: fixture for fixture in fixtures}
    devices = {device.name: device for device in report.devices}
    for _ in range(_RETRIES):
        for result in (result for result, limit in limits if _median(result) > limit):
            alone = Scheduler(pool)
            alone.run([Batch(files[result.file], devices[result.device], [result.index])])
            result.latency_ms = min(result, *alone.results, key=_median).latency_ms
    for result, limit in limits:
        if _median(result) > limit and not result.fails:
            result.baseline, result.fails = "slower", True
            result.message = (
                f"the best median of {_RETRIES + 1} timings is {_median(result):.3g} ms, "
                f"and the limit is {limit:.3g} ms"
            )


def _median(result: Result) -> float:
    return result.latency_ms.median if result.latency_ms else float("inf")
