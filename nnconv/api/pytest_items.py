"""Fixture files as pytest tests. They are read and run in a worker, so a crash fails one test."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import pytest

from nnconv.api.overwriting import refuse_replacing_with_text
from nnconv.converter.errors import NnconvError, printable
from nnconv.converter.settings import Settings
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.baseline.file import Baseline
from nnconv.validators.cases.gate_file import check_found, is_gate_file
from nnconv.validators.cases.saved_outputs import saving_outputs
from nnconv.validators.cases.search import Fixture
from nnconv.validators.options import (
    DEFAULT_TIMEOUT,
    Criteria,
    CriteriaKeywords,
    RunOptions,
    parse_pairs,
)
from nnconv.validators.reports import summary
from nnconv.validators.results import PASSING, DeviceUsed, Result, unique_name
from nnconv.validators.runner.messages import Batch, ListCases
from nnconv.validators.runner.scheduler import Scheduler
from nnconv.validators.runner.worker_pool import WorkerPool


class FixtureCollection:
    """The hooks that `--nnconv` adds, and what the tests of a session share."""

    def __init__(self, config: pytest.Config) -> None:
        self._given = given = config.option
        try:
            options = _run_options(given)
            if junit := getattr(given, "xmlpath", None):
                formats = load_plugins(options.settings.plugins).formats
                refuse_replacing_with_text([Path(junit)], formats)
            self._resources = ExitStack()
            options, self.saved = saving_outputs(options, self._resources)
            self.pool = self._resources.enter_context(closing(WorkerPool(options, 1)))
            self.baseline = Baseline(Path(given.nnconv_baseline)) if given.nnconv_baseline else None
        except NnconvError as error:
            raise pytest.UsageError(str(error)) from None
        self.device = cache(self._open)

    @cached_property
    def device_names(self) -> list[str]:
        """As typed, since every xdist worker has to collect the same tests on its own machine."""
        names = self._given.nnconv_device or ["cpu"]
        if "all" in names:
            return [device.name for device in self.pool.open_devices(names)]
        return [*dict.fromkeys(names)]

    def _open(self, name: str) -> DeviceUsed:
        return self.pool.open_devices([name])[0]

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.File | None:
        if file_path.suffix.lower() in (".py", ".pyc") or file_path.name.startswith("."):
            return None
        return FixtureFile.from_parent(parent, path=file_path, collection=self)

    def pytest_unconfigure(self) -> None:
        self._resources.close()


def _run_options(given: Any) -> RunOptions:
    return RunOptions(
        settings=Settings(
            plugins=[Path(file).absolute() for file in given.nnconv_plugin or ()],
            optimize=not given.nnconv_no_optimize,
            fast_math=given.nnconv_fast_math,
        ),
        criteria=Criteria.of(
            **{name: getattr(given, f"nnconv_{name}") for name in CriteriaKeywords.__annotations__}
        ),
        runs=given.nnconv_runs,
        timeout=DEFAULT_TIMEOUT if given.nnconv_timeout is None else given.nnconv_timeout,
        compile_only=given.nnconv_compile_only,
        platform=given.nnconv_platform,
        runtime_options=parse_pairs("--nnconv-option", given.nnconv_option),
        strict=given.nnconv_strict,
        allow_unsupported=given.nnconv_allow_unsupported,
        skip_missing=given.nnconv_skip_missing,
    )


class FixtureFile(pytest.File):
    def __init__(self, *, collection: FixtureCollection, **node: Any) -> None:
        super().__init__(**node)
        self.collection = collection
        self.fixture = Fixture(self.path, str(self.path), self.session.isinitpath(self.path))

    def collect(self) -> Iterator[pytest.Item]:
        try:
            if is_gate_file(self.path):
                check_found(self.path)
                return
            names = self.collection.pool.ask(ListCases(self.fixture))
            devices = self.collection.device_names
        except NnconvError as error:
            raise self.CollectError(str(error)) from None
        seen = Counter[str]()
        for index, name in enumerate(names):
            seen[name] += 1
            for device in devices:
                yield CaseItem.from_parent(
                    self,
                    name=f"{printable(unique_name(name, seen[name]))}[{device}]",
                    run=partial(self._run, index, seen[name], device),
                )

    def _run(self, index: int, occurrence: int, device: str) -> Result:
        scheduler = Scheduler(self.collection.pool)
        scheduler.run([Batch(self.fixture, self.collection.device(device), [index])])
        (result,) = scheduler.results
        if saved := self.collection.saved:
            saved.commit([result], scheduler.files_read, nested=True)
        if self.collection.baseline:
            self.collection.baseline.judge(result, occurrence)
        return result


class CaseItem(pytest.Item):
    def __init__(self, *, run: Callable[[], Result], **node: Any) -> None:
        super().__init__(**node)
        self._run = run

    def runtest(self) -> None:
        try:
            result = self._run()
        except NnconvError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        self.user_properties += summary.properties(result).items()
        message = f"{summary.verdict(result)}: " + "\n".join(summary.details(result))
        if result.fails:
            pytest.fail(message, pytrace=False)
        if result.baseline == "known":
            pytest.xfail(message)
        if result.status not in PASSING:
            pytest.skip(message)
        if result.baseline == "fixed":
            self.warn(pytest.PytestWarning("this known failure now passes: update the baseline"))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
