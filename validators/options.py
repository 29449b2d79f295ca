"""The choices that a user makes about how cases are run and judged."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nnconv.converter.errors import quoted, require
from nnconv.converter.settings import Settings

if TYPE_CHECKING:  # the command line imports this module, and has to start at once
    from nnconv.validators.results import Status

DEFAULT_TIMEOUT = 120.0
_LONGEST_TIMEOUT = 1_000_000


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    settings: Settings = field(default_factory=Settings)
    select: str | None = None
    runs: int | None = None
    bench_seconds: float | None = None
    """If set, a case that passes is timed for this long, in turn with its literal model."""
    threads: int | None = None
    timeout: float = DEFAULT_TIMEOUT
    compile_only: bool = False
    platform: str | None = None
    runtime_options: Mapping[str, str] = field(default_factory=dict)
    strict: bool = False
    allow_unsupported: bool = False
    skip_missing: bool = False

    def __post_init__(self) -> None:
        require(self.runs is None or self.runs >= 0, "--runs cannot be negative")
        require(
            0 < self.timeout <= _LONGEST_TIMEOUT,
            f"--timeout must be above 0, and at most {_LONGEST_TIMEOUT:,} seconds",
        )

    def fails(self, status: Status) -> bool:
        """Whether a result of this status fails the run."""
        if status == "pass-fp16":
            return self.strict
        if status == "unsupported":
            return not self.allow_unsupported
        return status not in ("pass", "compiled", "skipped")


def parse_pairs(flag: str, texts: Iterable[str] | None) -> dict[str, str]:
    """The `NAME=VALUE` arguments of a repeatable option."""
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        require(bool(name and equals), f"{flag} takes NAME=VALUE, not {quoted(text)}")
        require(pairs.setdefault(name, value) == value, f"{flag} gives {quoted(name)} twice")
    return pairs
