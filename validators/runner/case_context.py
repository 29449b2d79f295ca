"""What the cases that one process runs have in common."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial

from nnconv.converter.errors import located
from nnconv.converter.source import Reading
from nnconv.plugins.backend import DeviceInfo
from nnconv.plugins.discovery import Plugins, load_plugins
from nnconv.validators.cases.case import DataCase, stopping_the_run
from nnconv.validators.cases.sampling import Samples
from nnconv.validators.options import RunOptions
from nnconv.validators.results import DeviceUsed
from nnconv.validators.runner.device_under_test import DeviceUnderTest, open_under_test
from nnconv.validators.runner.messages import Progress


class CaseContext:
    def __init__(
        self, options: RunOptions, report: Callable[[Progress], None] = lambda _: None
    ) -> None:
        self.options, self.report = options, report

    @cached_property
    def plugins(self) -> Plugins:
        return load_plugins(self.options.settings.plugins)

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.plugins.extensions, self.options.settings)

    def samples(self, case: DataCase, processor: str = "cpu") -> Samples:
        return Samples(
            case,
            self.options.settings,
            processor,
            reading=lambda: self.reading,
            threads=self.options.threads,
            on_checked=partial(self.report, Progress(case.name, 0, 0)),
        )

    def other_device(self, name: str) -> closing[DeviceUnderTest]:
        """That of --against. --option, --platform and --tune are for the device that is tested."""
        settings = replace(self.options.settings, tune=False)
        options = RunOptions(settings=settings, threads=self.options.threads)
        with stopping_the_run(), located("--against"):
            return closing(open_under_test(name, self.plugins, options))


def device_used(info: DeviceInfo, options: RunOptions) -> DeviceUsed:
    return DeviceUsed(
        name=info.name,
        runtime=info.runtime,
        hardware=info.hardware,
        precision=info.precision,
        options=dict(options.runtime_options),
        kind="compiler" if options.compile_only else info.kind,
    )
