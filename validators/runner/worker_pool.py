"""The workers of one run, and the devices that they have been able to open."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Any

from nnconv.converter.errors import MissingDeviceError, NnconvError
from nnconv.validators.options import RunOptions
from nnconv.validators.results import DeviceUsed
from nnconv.validators.runner.messages import ListDevices, Open
from nnconv.validators.runner.processes import can_fork
from nnconv.validators.runner.workers import START_SECONDS, Handler, Worker, WorkerLost


def _make_handler(options: RunOptions, resources: ExitStack) -> Handler:
    # The parent of spawned workers never needs the converter.
    from nnconv.validators.runner.request_handler import CaseHandler

    return CaseHandler(options, resources)


class WorkerPool:
    """Up to `size` workers, started when they are needed."""

    def __init__(self, options: RunOptions, size: int, *, verbose: bool = False) -> None:
        self.options = options
        self.size = size
        self.workers: list[Worker] = []
        self._verbose = verbose
        # No runtime is ever imported here, so a process that can be forked now stays that way.
        self._fork = can_fork()
        if self._fork:
            import_module("nnconv.validators.runner.request_handler")

    def close(self) -> None:
        while self.workers:
            self.dismiss(self.workers[-1])

    def dismiss(self, worker: Worker) -> None:
        self.workers.remove(worker)
        worker.stop()

    def start(self) -> Worker:
        make_handler = partial(_make_handler, self.options)
        self.workers.append(Worker(make_handler, fork=self._fork, verbose=self._verbose))
        return self.workers[-1]

    def open_devices(self, names: Sequence[str], workers: int = 1) -> list[DeviceUsed]:
        """Each device once, by its full name. This many workers warm up on them meanwhile."""
        devices: dict[str, DeviceUsed] = {}
        for name in names:
            if name == "all":
                known = [self._open(each, workers) for each in self.ask(ListDevices(), workers)]
                devices |= {x.name: x for x in known if x.kind not in ("missing", "emulator")}
                continue
            device = self._open(name, workers)
            if device.missing and not self.options.skip_missing:
                raise MissingDeviceError(device.missing)
            devices[device.name] = device
        return list(devices.values())

    def _open(self, name: str, workers: int) -> DeviceUsed:
        try:
            device: DeviceUsed = self.ask(Open(name), workers)
        except WorkerLost as error:
            return DeviceUsed(name=name, kind="missing", missing=f"cannot open {name}: {error}")
        return device

    def ask(self, request: object, workers: int = 1) -> Any:
        """Put a request that has one reply to every worker, and return the first one's."""
        while len(self.workers) < workers:
            self.start()
        for worker in self.workers:
            worker.send(request, START_SECONDS)
        answers = [self._answer(worker) for worker in [*self.workers]]
        for answer in answers:
            if isinstance(answer, NnconvError):
                raise answer
        return answers[0]

    def _answer(self, worker: Worker) -> object:
        try:
            return worker.answer()
        except NnconvError as error:
            if isinstance(error, WorkerLost):
                self.dismiss(worker)
            return error
