"""Shares a run's cases among workers, and carries on when one of them crashes or hangs."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from nnconv.converter.errors import InputError, NnconvError, printable
from nnconv.validators.cases.case import CriteriaError
from nnconv.validators.cases.search import Fixture
from nnconv.validators.results import WHOLE_FILE, Result
from nnconv.validators.runner.messages import (
    Batch,
    Listing,
    NotAFixture,
    Progress,
    Used,
    blank_result,
)
from nnconv.validators.runner.worker_pool import WorkerPool
from nnconv.validators.runner.workers import (
    START_SECONDS,
    Finished,
    Worker,
    WorkerCrashed,
    WorkerLost,
    WorkerTimedOut,
    ready,
)

_QUICKEST_CASE_SECONDS = 0.0007
_MOST_CASES_SENT = 1000  # more than a worker runs before it stops
_MOST_GATHERED = 10  # about what a pipe holds on macOS and Windows


@dataclass
class _Task:
    batch: Batch
    share: float
    """The part of the run that is left in it, for the progress bar."""
    pending: dict[int, str] | None = None
    """The cases that have no result yet, once they are known."""
    shared: bool = False


class Scheduler:
    def __init__(
        self,
        pool: WorkerPool,
        progress: Callable[[float, Result], None] | None = None,
        sample_progress: Callable[[float, str], None] | None = None,
    ) -> None:
        self.results: list[Result] = []
        self.ignored: set[Fixture] = set()
        self.used_shapes: set[str] = set()
        self.files_read: set[Path] = set()
        self._pool = pool
        self._progress, self._sample_progress = progress, sample_progress
        self._done = 0.0
        self._queue: deque[_Task] = deque()
        self._busy: dict[Worker, _Task] = {}

    def run(self, batches: Sequence[Batch]) -> None:
        """Add to `results`, in the order that cases finish."""
        self._queue.extend(_Task(batch, 1 / len(batches)) for batch in batches)
        self._dispatch()
        while self._busy:
            self._let_replies_gather()
            for worker in ready([*self._busy]):
                self._receive(worker, self._busy[worker])
                while worker in self._busy and worker.has_more():
                    self._receive(worker, self._busy[worker])
            self._dispatch()

    def _let_replies_gather(self) -> None:
        """Waking for each small case would take time from the workers. Sleep while all are busy."""
        ahead = min(len(task.pending or ()) for task in self._busy.values())
        if ahead > 1:
            time.sleep(min(ahead, _MOST_GATHERED) * _QUICKEST_CASE_SECONDS)

    def _dispatch(self) -> None:
        while self._queue and len(self._busy) < self._pool.size:
            idle = (worker for worker in self._pool.workers if worker not in self._busy)
            self._assign(next(idle, None) or self._pool.start(), self._queue.popleft())

    def _assign(self, worker: Worker, task: _Task) -> None:
        indices = [*islice(task.pending, _MOST_CASES_SENT)] if task.pending else task.batch.indices
        worker.send(task.batch._replace(indices=indices), START_SECONDS)
        self._busy[worker] = task
        if len(self._busy) > 1:
            for each in self._busy.values():
                each.shared = True

    def _receive(self, worker: Worker, task: _Task) -> None:
        try:
            reply = worker.receive()
        except NnconvError as error:
            del self._busy[worker]
            if isinstance(error, CriteriaError):
                raise
            if isinstance(error, WorkerLost):
                self._pool.dismiss(worker)
            self._record_error(task, error)
            self._queue.extendleft(_remainder(task, 1))
            return
        worker.allow(self._pool.options.timeout)
        if isinstance(reply, Result):
            self._record(task, reply)
        elif isinstance(reply, Listing):
            task.pending = task.pending or reply.names
        elif isinstance(reply, Progress):
            self._advance(task, reply)
        elif isinstance(reply, NotAFixture):
            self.ignored.add(task.batch.fixture)
        elif isinstance(reply, Used):
            self.used_shapes |= reply.shapes
            self.files_read.update(reply.files)
        elif isinstance(reply, Finished):
            self._finish(worker, task)

    def _advance(self, task: _Task, at: Progress) -> None:
        if self._sample_progress and (at.total > 1 or not at.done):
            share = task.share / len(task.pending or [0]) * at.done / max(at.total, 1)
            state = f"{at.done:,} of {at.total:,} samples" if at.done else "preparing"
            text = f"{task.batch.device.name}: {printable(at.case)}: {state}"
            self._sample_progress(self._done + share, text)

    def _finish(self, worker: Worker, task: _Task) -> None:
        """The worker that has read the file goes on with it. Others join once they run out."""
        del self._busy[worker]
        if worker.needs_replacing:
            self._pool.dismiss(worker)
        if not task.pending:
            self._done += task.share
            return
        first, *others = _remainder(task, max(self._pool.size - len(self._queue), 1))
        self._assign(self._pool.start() if worker.needs_replacing else worker, first)
        self._queue.extend(others)

    def _record_error(self, task: _Task, error: NnconvError) -> None:
        """Give the error to the case that was running, or to the file if none was."""
        index, name = next(iter((task.pending or {0: WHOLE_FILE}).items()))
        result = blank_result(task.batch, index, name)
        if isinstance(error, WorkerCrashed):
            result.status = "crash"
        elif isinstance(error, WorkerTimedOut):
            result.status, error.hint = "timeout", "--timeout sets the limit for one case"
        error.inside(task.batch.fixture.path)
        result.message, result.bad_input = str(error), isinstance(error, InputError)
        self._record(task, result)

    def _record(self, task: _Task, result: Result) -> None:
        step = task.share / (len(task.pending) if task.pending else 1)
        task.share, self._done = task.share - step, self._done + step
        if task.pending:
            del task.pending[result.index]
        if task.shared and result.first_run_ms is not None:
            result.labels += ("shared",)
        result.fails = self._pool.options.fails(result.status)
        self.results.append(result)
        if self._progress:
            self._progress(self._done, result)


def _remainder(task: _Task, parts: int) -> list[_Task]:
    """The task's pending cases, as up to this many tasks."""
    if task.pending and parts == 1:
        return [_Task(task.batch, task.share, task.pending)]
    cases = [*(task.pending or {}).items()]
    return [
        _Task(task.batch, task.share * len(some) / len(cases), some)
        for some in (dict(cases[part::parts]) for part in range(parts))
        if some
    ]
