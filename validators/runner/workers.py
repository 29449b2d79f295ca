"""Worker processes, so that a crash or a hang costs one task and not the run."""

import gc
import logging
import math
import pickle
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import partial
from multiprocessing import connection
from pathlib import Path
from typing import Any

from nnconv.converter.errors import NnconvError, PluginWarning
from nnconv.converter.files import lock_folder
from nnconv.validators.runner.processes import Fork, Pipe, can_fork, describe_exit, spawn

type Handler = Callable[[Any], Iterable[Any]]
"""Answers one request with any number of replies."""
type MakeHandler = Callable[[ExitStack], Handler]
"""Is given the stack of what the worker closes when it is stopped."""

START_SECONDS = 120.0
"""The time allowed for imports and for opening a device, whatever the limit on a case."""
_CLOSE_SECONDS = 5.0
_LOG_LINES_SHOWN = 5
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_PIPE = ContextVar[Pipe]("pipe")


class WorkerLost(NnconvError):
    """The worker is gone, and has been cleaned up."""

    exit_status = 1


class WorkerCrashed(WorkerLost):
    pass


class WorkerTimedOut(WorkerLost):
    pass


class Finished:
    """The reply that follows a request's last."""


class ReplaceWorker:
    """A handler's reply when its process should get no further request."""


class Worker:
    """One process. `make_handler` is called there once, and has to be picklable."""

    def __init__(
        self, make_handler: MakeHandler, *, fork: bool = False, verbose: bool = False
    ) -> None:
        # The worker's temporary files go here too, so that they do not outlive it.
        self._folder = tempfile.TemporaryDirectory(prefix="nnconv-", ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "log")
        self._allowed = self.deadline = math.inf
        self.has_replied = self.needs_replacing = self._is_idle = False
        self.pipe, theirs = connection.Pipe()
        with theirs, self._log.open("ab") as log:
            output = 2 if verbose else log.fileno()
            self._process = (
                Fork(_serve, theirs, output, self.pipe) if fork else spawn(_serve, theirs, output)
            )
        self.send((make_handler, self._folder.name, verbose), START_SECONDS)

    def send(self, request: object, seconds: float) -> None:
        """Ask for something, whose first reply is due within `seconds`."""
        with suppress(OSError):  # it has died, which `receive` reports
            self.pipe.send(request)
        self._is_idle = False
        self.allow(seconds)

    def allow(self, seconds: float) -> None:
        """Set when the next reply is due."""
        self._allowed, self.deadline = seconds, time.monotonic() + seconds

    def receive(self) -> Any:
        """The next reply. Raises what the handler raised, WorkerCrashed or WorkerTimedOut."""
        while True:
            try:
                if not (self.has_replied or self.pipe.poll(_until(self.deadline))):
                    self.stop()
                    raise WorkerTimedOut(f"there was no answer within {self._allowed:g} s")
                self.has_replied, reply = False, self.pipe.recv()
            except EOFError, OSError:
                raise self._crash() from None
            self._is_idle = isinstance(reply, NnconvError | Finished)
            if isinstance(reply, NnconvError):
                raise reply
            if isinstance(reply, ReplaceWorker):
                self.needs_replacing = True
            elif isinstance(reply, Warning):
                warnings.warn(reply, stacklevel=1)
            else:
                return reply

    def has_more(self) -> bool:
        """Whether `receive` would return, or find the worker dead, without waiting."""
        with suppress(OSError):
            self.has_replied = self.pipe.poll()
        return self.has_replied

    def answer(self) -> Any:
        """The reply to a request that has only one."""
        reply, _finished = self.receive(), self.receive()
        return reply

    def stop(self) -> None:
        """An idle worker first gets a moment to close its devices."""
        if self._is_idle:
            self.send(None, _CLOSE_SECONDS)
            with suppress(OSError):
                self.pipe.poll(_CLOSE_SECONDS)
        self._process.kill()
        self._process.wait()
        self.pipe.close()
        self._folder.cleanup()

    def _crash(self) -> WorkerCrashed:
        how = describe_exit(self._process.wait())
        last_lines = self._log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
        self.stop()
        said = "\n".join(filter(str.strip, last_lines))
        return WorkerCrashed(f"the worker {how}", said and f"its last output was: {said}")


def ready(workers: Sequence[Worker]) -> list[Worker]:
    """Wait for those workers that have replied, died or run out of time."""
    soonest = min(worker.deadline for worker in workers)
    pipes = connection.wait([worker.pipe for worker in workers], _until(soonest))
    for worker in workers:
        worker.has_replied = worker.pipe in pipes
    return [worker for worker in workers if worker.has_replied or not _until(worker.deadline)]


def _until(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)


def isolated[T](function: Callable[..., T], *arguments: object, timeout: float) -> T:
    """Call a module-level function in a worker of its own."""
    worker = Worker(_caller, fork=can_fork())
    try:
        worker.send(partial(function, *arguments), START_SECONDS)
        worker.receive()
        worker.allow(timeout)
        result: T = worker.receive()[0]
        return result
    finally:
        worker.stop()


def _caller(_: ExitStack) -> Handler:
    def call(function: Callable[[], object]) -> Iterator[object]:
        yield "started"
        yield [function()]

    return call


def send_now(reply: object) -> None:
    """For a handler: reply from within a call that cannot yield."""
    _PIPE.get().send(reply)


def _serve(pipe: Pipe) -> None:
    _PIPE.set(pipe)
    warnings.showwarning = partial(_forward_warning, pipe)
    # Collections need never look at what the imports made.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    lock_folder()  # which all processes share, so it is settled before the private one is
    make_handler, tempfile.tempdir, verbose = pipe.recv()
    if verbose:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("nnconv").setLevel(logging.DEBUG)
    handler = None
    with ExitStack() as resources:
        while (request := pipe.recv()) is not None:
            try:
                handler = handler or make_handler(resources)
                for reply in handler(request):
                    pipe.send_bytes(pickle.dumps(reply))  # `send` sets up a pickler each time
            except NnconvError as error:
                pipe.send(error)
            else:
                pipe.send(Finished())
    pipe.send(Finished())


def _forward_warning(pipe: Pipe, warning: Warning | str, *_: object, **__: object) -> None:
    if isinstance(warning, PluginWarning):
        pipe.send(warning)
    else:
        print(f"warning: {warning}", file=sys.stderr)
