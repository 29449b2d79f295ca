"""`nnconv bench`."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from nnconv.api.validation import validate
from nnconv.converter.errors import require
from nnconv.converter.files import AnyPath
from nnconv.converter.settings import Settings
from nnconv.validators.options import DEFAULT_TIMEOUT
from nnconv.validators.results import Report, Result


def bench(
    sources: AnyPath | Iterable[AnyPath],
    *,
    devices: str | Sequence[str] = "cpu",
    platform: str | None = None,
    options: Mapping[str, str] | None = None,
    select: str | None = None,
    settings: Settings | None = None,
    seconds: float = 0.25,
    threads: int = 1,
    timeout: float = DEFAULT_TIMEOUT,
    json: AnyPath | None = None,
    reports: Mapping[str, AnyPath] | None = None,
    progress: Callable[[float, Result], None] | None = None,
    verbose: bool = False,
) -> Report:
    """Check each case's outputs on each device, then time it beside its literal translation.

    Cases run one at a time. The two models take turns, for about `seconds` each, and one whose
    outputs are wrong is not timed. Each result has the literal model's in `literal`. `threads`
    of 0 leaves the number to the runtime.
    """
    require(0 < seconds < timeout / 2, "--seconds must be above 0, and below half of --timeout")
    require(threads >= 0, "--threads cannot be negative")
    return validate(
        sources,
        devices=devices,
        platform=platform,
        options=options,
        select=select,
        settings=settings,
        jobs=1,
        threads=threads or None,
        bench_seconds=seconds,
        timeout=timeout,
        json=json,
        reports=reports,
        progress=progress,
        verbose=verbose,
    )
