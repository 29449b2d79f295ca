import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from nnconv.cli import common
from nnconv.converter.settings import Settings
from nnconv.validators.options import DEFAULT_TIMEOUT


@common.with_settings
@common.with_criteria
def command(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[PATH...]", help="Fixtures or folders (default: the bundled ones)."),
    ] = None,
    devices: common.Devices = None,
    platform: common.Platform = None,
    options: common.Options = None,
    select: common.Select = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Worker processes (default: one a core, up to 8).")
    ] = None,
    threads: Annotated[
        int | None, Option(metavar="N", min=1, help="Threads for each job (default: its share).")
    ] = None,
    runs: Annotated[
        int | None, Option(metavar="N", help="Warm runs to time (default: up to 20, in 0.1 s).")
    ] = None,
    timeout: common.Timeout = DEFAULT_TIMEOUT,
    strict: Annotated[bool, Option("--strict", help="Let pass-fp16 fail the run.")] = False,
    allow_unsupported: Annotated[
        bool, Option("--allow-unsupported", help="Do not let unsupported cases fail the run.")
    ] = False,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Skip the cases of a device that is not here.")
    ] = False,
    compile_only: Annotated[
        bool, Option("--compile-only", help="Ask the device's compiler, and run nothing.")
    ] = False,
    json: common.JsonFile = None,
    reports: common.Reports = None,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Write a summary for a CI page.")
    ] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a page to browse.")] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Fail only on what is new or worse than this.")
    ] = None,
    update_baseline: Annotated[
        bool, Option("--update-baseline", help="Write failures and metrics to the baseline.")
    ] = False,
    max_slowdown: Annotated[
        float | None, Option(metavar="FACTOR", help="Also fail a case that is this much slower.")
    ] = None,
    *,
    criteria: dict[str, Any],
    settings: Settings,
    verbose: common.Verbose = False,
) -> None:
    """Convert cases, run them on devices, and compare the outputs."""
    given = common.keywords(locals())
    from nnconv.api.validation import validate
    from nnconv.validators.reports import terminal

    report, stream = common.run_cases(validate, given)
    colour = stream.isatty() and not os.environ.get("NO_COLOR")
    print(terminal.render(report, verbose=verbose, colour=colour), end="", file=stream)
    common.end_run(report, select)
