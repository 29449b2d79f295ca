from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nnconv.cli import common
from nnconv.converter.settings import Settings
from nnconv.validators.options import DEFAULT_TIMEOUT


@common.with_settings
@common.with_criteria
def command(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Graphs, fixtures, or folders of them.")
    ],
    devices: common.Devices = None,
    platform: common.Platform = None,
    options: common.Options = None,
    select: common.Select = None,
    seconds: Annotated[float, Option(metavar="S", help="How long to time each model for.")] = 0.25,
    layers: Annotated[
        bool, Option("--layers", help="Time each operator, in the runtime's profiler.")
    ] = False,
    no_check: Annotated[
        bool, Option("--no-check", help="Time a model even if its outputs are wrong.")
    ] = False,
    threads: Annotated[
        int, Option(metavar="N", help="Threads for the runtime; 0 leaves it the choice.")
    ] = 1,
    timeout: common.Timeout = DEFAULT_TIMEOUT,
    json: common.JsonFile = None,
    html: common.HtmlFile = None,
    reports: common.Reports = None,
    *,
    criteria: dict[str, Any],
    settings: Settings,
    verbose: common.Verbose = False,
) -> None:
    """Check models' outputs, then time them beside their literal translations."""
    given = common.keywords(locals(), "no_check") | {"check": not no_check}
    from nnconv.api.benchmark import bench
    from nnconv.validators.reports import timings

    report, stream = common.run_cases(bench, given)
    print(timings.render(report, verbose=verbose), end="", file=stream)
    common.end_run(report, select)
