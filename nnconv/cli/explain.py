from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from nnconv.cli import common
from nnconv.converter.errors import printable, quoted
from nnconv.converter.settings import Settings
from nnconv.validators.options import DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from nnconv.validators.explain.findings import Explanation

_MOST_LISTED_OPERATORS = 6
_INDENT = 12


@common.with_settings
def command(
    path: Annotated[Path, Argument(metavar="PATH", help="A fixture, a graph or a model.")],
    device: common.OneDevice = "cpu",
    platform: common.Platform = None,
    options: common.Options = None,
    select: common.Select = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="Write the smallest fixture that fails."),
    ] = None,
    force: common.Force = False,
    timeout: Annotated[
        float, Option(metavar="S", help="Seconds allowed for one run.")
    ] = DEFAULT_TIMEOUT,
    *,
    settings: Settings,
    verbose: common.Verbose = False,
) -> None:
    """Find the operator at which a failing case goes wrong, and whose fault it is."""
    given = common.keywords(locals())
    from nnconv.api.explanation import explain

    explanations = explain(**given, progress=_print_failure)
    failed = [found for found in explanations if found.cause]
    passed = f"{len(explanations) - len(failed)} of {len(explanations)} passed"
    print(f"{passed} on {_device(explanations[0])}{'' if failed else ': nothing to explain'}")
    for fixture in dict.fromkeys(found.fixture for found in failed if found.fixture):
        how = ", to be run with --fast-math" if any(x.needs_fast_math for x in failed) else ""
        print(printable(f"wrote {fixture}{how}"))
    raise Exit(1 if failed else 0)


def _device(found: Explanation) -> str:
    kind = "software adapter" if found.device_kind == "software" else found.device_kind
    return found.device if kind == "hardware" else f"{found.device} ({kind})"


def _print_failure(found: Explanation) -> None:
    if not found.cause:
        return
    others = found.involved[:-1]
    if len(others) > _MOST_LISTED_OPERATORS:
        others = [f"{len(others)} operators before it, from {others[0]}: no fewer show it"]
    rows = {
        "result": found.message,
        "operator": found.operator,
        "only with": "\n".join(others),
        "cause": f"{found.cause}: {found.summary}",
        "evidence": "\n".join(found.evidence),
    }
    print(f"{found.status.upper()} {quoted(found.case)} on {_device(found)}")
    for label, text in rows.items():
        if text:
            lines = f"\n{' ' * (_INDENT + 1)}".join(map(printable, text.split("\n")))
            print(f"{'  ' + label:{_INDENT}} {lines}")
    print(flush=True)
