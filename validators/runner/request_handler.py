"""The worker's side of a run: reads fixtures, opens devices and runs cases, on request."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache

from nnconv.converter.emit.saving import sharing_weights
from nnconv.converter.errors import (
    BrokenDeviceError,
    InputError,
    MissingDeviceError,
    NnconvError,
)
from nnconv.converter.frontends.formats import UnknownFormatError
from nnconv.converter.selection import selects
from nnconv.plugins.devices import device_names, full_name
from nnconv.validators.cases.case import Case, CriteriaError, DataCase
from nnconv.validators.cases.reader import read_cases
from nnconv.validators.cases.search import Fixture
from nnconv.validators.options import RunOptions
from nnconv.validators.results import DeviceUsed, Result
from nnconv.validators.runner import messages
from nnconv.validators.runner.case_context import CaseContext, device_used
from nnconv.validators.runner.case_runner import error_text, run_case
from nnconv.validators.runner.device_under_test import DeviceUnderTest, open_under_test
from nnconv.validators.runner.platforms import require_platform
from nnconv.validators.runner.workers import ReplaceWorker, send_now

_BATCH_SECONDS, _PROGRESS_SECONDS = 0.2, 0.1


class CaseHandler:
    def __init__(self, options: RunOptions, resources: ExitStack) -> None:
        self._options, self._resources = options, resources
        self._context = CaseContext(options, self._report)
        self._plugins, self._reading = self._context.plugins, self._context.reading
        self._devices: dict[str, DeviceUnderTest] = {}
        self._last_report = 0.0
        self._cases = lru_cache(maxsize=1)(self._read)

    def __call__(
        self,
        request: messages.ListDevices
        | messages.ListCases
        | messages.Open
        | messages.CheckPlatform
        | messages.Batch,
    ) -> Iterator[object]:
        if isinstance(request, messages.ListDevices):
            yield device_names(self._plugins.backends)
        elif isinstance(request, messages.ListCases):
            yield [case.name for case in self._cases(request.fixture) or ()]
        elif isinstance(request, messages.Open):
            yield self._describe(request.device)
        elif isinstance(request, messages.CheckPlatform):
            require_platform(self._options.platform, request.devices, self._plugins.backends)
            yield None
        elif request.only_check:
            self._check(request)
        else:
            yield from self._run(request)
            yield messages.Used(self._reading.used_shapes, [*self._reading.files])
            self._reading.files.clear()

    def _device(self, name: str) -> DeviceUnderTest:
        if name not in self._devices:
            device = open_under_test(name, self._plugins, self._options)
            self._resources.callback(device.close)
            self._devices[name] = self._devices[device.info.name] = device
        return self._devices[name]

    def _read(self, fixture: Fixture) -> list[Case] | None:
        """None for a file that was only found, and is no fixture."""
        try:
            return read_cases(fixture.path, self._reading, self._options.criteria)
        except NnconvError as error:
            if isinstance(error, UnknownFormatError) and not fixture.named:
                return None
            raise
        except Exception as error:
            raise InputError(f"cannot read it: {error_text(error)}").at(fixture.path) from error

    def _describe(self, name: str) -> DeviceUsed:
        try:
            info = self._device(name).info
        except Exception as error:
            if isinstance(error, NnconvError) and not isinstance(error, MissingDeviceError):
                raise
            # `--device all` leaves out what is missing, but must not hide what is broken.
            if isinstance(error, BrokenDeviceError) and not self._options.skip_missing:
                raise
            name = full_name(name, self._plugins.backends)
            return DeviceUsed(name=name, kind="missing", missing=error_text(error))
        return device_used(info, self._options)

    def _report(self, progress: messages.Progress) -> None:
        interval = min(_PROGRESS_SECONDS, self._options.timeout / 10)
        if time.monotonic() > self._last_report + interval:
            self._last_report = time.monotonic()
            send_now(progress)

    def _check(self, batch: messages.Batch) -> None:
        """Any other error is left for the run to report, as the result of its case."""
        try:
            for case in self._cases(batch.fixture) or ():
                if isinstance(case, DataCase) and selects(self._options.select, case.name):
                    self._context.samples(case)
        except CriteriaError:
            raise
        except Exception:
            logging.getLogger(__name__).debug("its data was not checked", exc_info=True)

    def _run(self, batch: messages.Batch) -> Iterator[object]:
        missing = batch.device.missing
        device = None if missing else self._device(batch.device.name)
        yield messages.Started()
        cases = self._cases(batch.fixture)
        if cases is None:
            yield messages.NotAFixture()
            return
        select = self._options.select
        indices = batch.indices or [i for i, x in enumerate(cases) if selects(select, x.name)]
        yield messages.Listing({index: cases[index].name for index in indices})
        deadline = time.monotonic() + _BATCH_SECONDS
        for index in indices:
            result = messages.blank_result(batch, index, cases[index].name)
            if device is None:
                result.status, result.message = "skipped", missing
            else:
                with sharing_weights():  # between the oracle's models and the device's
                    run_case(cases[index], device, self._options, result, self._context)
            yield result
            if device and (_may_be_lost(device, result) or device.is_past_memory_limit()):
                yield ReplaceWorker()
                return
            if time.monotonic() > deadline:
                return


def _may_be_lost(device: DeviceUnderTest, result: Result) -> bool:
    """An accelerator that has raised an error may fail whatever else this process gives it."""
    return device.info.processor != "cpu" and result.status == "error" and not result.bad_input
