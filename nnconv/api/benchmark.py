"""`nnconv bench`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Unpack

from nnconv.api.validation import validate
from nnconv.converter.errors import require
from nnconv.converter.files import AnyPath
from nnconv.converter.settings import Settings
from nnconv.validators.options import DEFAULT_TIMEOUT, CriteriaKeywords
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
    layers: bool = False,
    check: bool = True,
    threads: int = 1,
    timeout: float = DEFAULT_TIMEOUT,
    json: AnyPath | None = None,
    html: AnyPath | None = None,
    reports: Mapping[str, AnyPath] | None = None,
    progress: Callable[[float, Result], None] | None = None,
    sample_progress: Callable[[float, str], None] | None = None,
    verbose: bool = False,
    **criteria: Unpack[CriteriaKeywords],
) -> Report:
    """Check each case's outputs on each device, then time it beside its literal translation.

    Cases run one at a time. The two models take turns, for about `seconds` each. One whose outputs
    are wrong is not timed, unless `check` is off. `criteria` are `validate`'s, and what `against`
    names is timed in the literal model's place. `layers` adds the runtime's profile. `threads` of
    0 leaves the number to the runtime.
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
        bench_layers=layers,
        bench_failures=not check,
        timeout=timeout,
        json=json,
        html=html,
        reports=reports,
        progress=progress,
        sample_progress=sample_progress,
        verbose=verbose,
        **criteria,
    )
