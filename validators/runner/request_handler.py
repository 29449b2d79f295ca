"""The worker's side of a run: reads fixtures, opens devices and runs cases, on request."""

import time
from collections.abc import Iterator
from functools import lru_cache

from nnconv.converter.errors import BrokenDeviceError, InputError, MissingDeviceError, NnconvError
from nnconv.converter.frontends.formats import UnknownFormatError
from nnconv.converter.selection import selects
from nnconv.converter.source import Reading
from nnconv.plugins.devices import device_names, full_name
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.cases.case import Case
from nnconv.validators.cases.reader import read_cases
from nnconv.validators.cases.search import Fixture
from nnconv.validators.options import RunOptions
from nnconv.validators.results import DeviceUsed
from nnconv.validators.runner.case_runner import error_text, run_case
from nnconv.validators.runner.device_under_test import DeviceUnderTest, open_under_test
from nnconv.validators.runner.messages import (
    Batch,
    FilesRead,
    ListCases,
    ListDevices,
    Listing,
    NotAFixture,
    Open,
    ReplaceWorker,
    ShapesUsed,
    Started,
    blank_result,
)

_BATCH_SECONDS = 0.2


class CaseHandler:
    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._plugins = load_plugins(options.settings.plugins)
        self._reading = Reading(self._plugins.extensions, options.settings)
        self._engines: dict[str, DeviceUnderTest] = {}
        self._cases = lru_cache(maxsize=1)(self._read)

    def __call__(self, request: ListDevices | ListCases | Open | Batch) -> Iterator[object]:
        if isinstance(request, ListDevices):
            yield device_names(self._plugins.backends)
        elif isinstance(request, ListCases):
            yield [case.name for case in self._cases(request.fixture) or ()]
        elif isinstance(request, Open):
            yield self._describe(request.device)
        else:
            yield from self._run(request)
            if self._reading.used_shapes:
                yield ShapesUsed(self._reading.used_shapes)
            if self._reading.files:
                yield FilesRead([*self._reading.files])
                self._reading.files.clear()

    def _engine(self, device: str) -> DeviceUnderTest:
        if device not in self._engines:
            engine = open_under_test(device, self._plugins, self._options)
            self._engines[device] = self._engines[engine.info.name] = engine
        return self._engines[device]

    def _read(self, fixture: Fixture) -> list[Case] | None:
        """None for a file that was only found, and is no fixture."""
        try:
            return read_cases(fixture.path, self._reading)
        except NnconvError as error:
            if isinstance(error, UnknownFormatError) and not fixture.named:
                return None
            raise
        except Exception as error:
            raise InputError(f"cannot read it: {error_text(error)}").at(fixture.path) from error

    def _describe(self, device: str) -> DeviceUsed:
        try:
            info = self._engine(device).info
        except Exception as error:
            if isinstance(error, NnconvError) and not isinstance(error, MissingDeviceError):
                raise
            # `--device all` leaves out what is missing, but must not hide what is broken.
            if isinstance(error, BrokenDeviceError) and not self._options.skip_missing:
                raise
            name = full_name(device, self._plugins.backends)
            return DeviceUsed(name=name, kind="missing", missing=error_text(error))
        return DeviceUsed(
            name=info.name,
            runtime=info.runtime,
            hardware=info.hardware,
            precision=info.precision,
            kind="compiler" if self._options.compile_only else info.kind,
        )

    def _run(self, batch: Batch) -> Iterator[object]:
        missing = batch.device.missing
        engine = None if missing else self._engine(batch.device.name)
        yield Started()
        cases = self._cases(batch.fixture)
        if cases is None:
            yield NotAFixture()
            return
        select = self._options.select
        indices = batch.indices or [i for i, x in enumerate(cases) if selects(select, x.name)]
        yield Listing({index: cases[index].name for index in indices})
        deadline = time.monotonic() + _BATCH_SECONDS
        for index in indices:
            result = blank_result(batch, index, cases[index].name)
            if engine is None:
                result.status, result.message = "skipped", missing
            else:
                run_case(cases[index], engine, self._options, result)
            yield result
            on_accelerator = engine is not None and engine.info.processor != "cpu"
            if on_accelerator and result.status == "error" and not result.bad_input:
                yield ReplaceWorker()
                return
            if time.monotonic() > deadline:
                return
