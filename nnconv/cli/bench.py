from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nnconv.cli import common
from nnconv.converter.settings import Settings
from nnconv.validators.options import DEFAULT_TIMEOUT, parse_pairs


@common.with_settings
def command(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="Graphs, fixtures, or folders of them.")
    ],
    device: common.Devices = None,
    platform: common.Platform = None,
    option: common.Options = None,
    select: common.Select = None,
    seconds: Annotated[float, Option(metavar="S", help="How long to time each model for.")] = 0.25,
    threads: Annotated[
        int, Option(metavar="N", help="Threads for the runtime; 0 leaves it the choice.")
    ] = 1,
    timeout: common.Timeout = DEFAULT_TIMEOUT,
    json: common.JsonFile = None,
    report: common.Reports = None,
    *,
    settings: Settings,
    verbose: common.Verbose = False,
) -> None:
    """Check models' outputs, then time them beside their literal translations."""
    from nnconv.api.benchmark import bench
    from nnconv.api.validation import Interrupted
    from nnconv.cli.progress import progress_bar
    from nnconv.validators.reports import timings

    reports = parse_pairs("--report", report)
    try:
        with progress_bar() as progress:
            run = bench(
                sources,
                devices=device or "cpu",
                platform=platform,
                options=parse_pairs("--option", option),
                select=select,
                settings=settings,
                seconds=seconds,
                threads=threads,
                timeout=timeout,
                json=json,
                reports=reports,
                progress=progress,
                verbose=verbose,
            )
    except Interrupted as interruption:
        run = interruption.report
    print(timings.render(run), end="", file=common.table_stream(json, *reports.values()))
    common.end_run(run, select)
