from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Argument, Exit, Option

from nnconv.cli import common
from nnconv.converter.errors import printable, quoted
from nnconv.converter.settings import Settings
from nnconv.validators.options import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from nnconv.validators.explain.findings import Explanation

_INDENT = 12


@common.with_settings
@common.with_criteria
def command(
    path: Annotated[Path, Argument(metavar="PATH", help="A fixture, a graph or a model.")],
    device: common.OneDevice = "cpu",
    platform: common.Platform = None,
    options: common.Options = None,
    select: common.Select = None,
    layers: Annotated[
        bool, Option("--layers", help="Measure each layer's error, accumulated and its own.")
    ] = False,
    compile_only: Annotated[
        bool, Option("--compile-only", help="Find what the device's compiler fails on.")
    ] = False,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="Write the smallest fixture that fails."),
    ] = None,
    force: common.Force = False,
    timeout: Annotated[
        float, Option(metavar="S", help="Seconds allowed for one run.")
    ] = DEFAULT_TIMEOUT,
    json: common.JsonFile = None,
    html: common.HtmlFile = None,
    reports: common.Reports = None,
    *,
    criteria: dict[str, Any],
    settings: Settings,
    verbose: common.Verbose = False,
) -> None:
    """Find the operator at which a failing case goes wrong, and whose fault it is."""
    given = common.keywords(locals())
    from nnconv.api.explanation import explain

    stream = common.text_stream(given)
    explanations = explain(**given, progress=partial(_print_finding, stream, verbose))
    failed = [found for found in explanations if found.failed]
    count = f"{len(explanations) - len(failed)} of {len(explanations)}"
    ending = "" if failed or layers else ": nothing to explain"
    verb = "compiled" if compile_only else "passed"
    print(f"{count} {verb} on {_device(explanations[0])}{ending}", file=stream)
    needs = ["--fast-math"] if any(x.needs_fast_math for x in failed) else []
    needs += ["the same criteria"] if any(x.needs_criteria for x in failed) else []
    how = f", to be run with {' and '.join(needs)}" if needs else ""
    for fixture in dict.fromkeys(found.fixture for found in failed if found.fixture):
        print(printable(f"wrote {fixture}{how}"), file=stream)
    raise Exit(1 if failed else 0)


def _device(found: Explanation) -> str:
    kinds = {"software": "software adapter", "compiler": "compile only"}
    kind = kinds.get(found.device_kind, found.device_kind)
    return found.device if kind == "hardware" else f"{found.device} ({kind})"


def _print_finding(stream: TextIO, every_layer: bool, found: Explanation) -> None:
    from nnconv.validators.reports.layers import errors_in_order, worst_errors

    if not (found.failed or found.layers):
        return
    lines = [f"{found.status.upper()} {quoted(found.case)} on {_device(found)}"]
    for label, text in found.rows().items():
        indented = f"\n{' ' * (_INDENT + 1)}".join(map(printable, text.split("\n")))
        lines.append(f"{'  ' + label:{_INDENT}} {indented}")
    if found.layers:
        lines += ["", *worst_errors(found.layers).lines()]
        lines += ["", *errors_in_order(found.layers, every=every_layer).lines()]
    print(*lines, "", sep="\n", file=stream, flush=True)
