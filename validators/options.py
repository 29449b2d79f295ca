"""The choices that a user makes about how cases are run and judged."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypedDict, Unpack

from nnconv.converter.errors import InputError, did_you_mean, quoted, require
from nnconv.converter.settings import Settings

if TYPE_CHECKING:  # the command line imports this module, and has to start at once
    from nnconv.validators.results import Status

DEFAULT_TIMEOUT = 120.0
_LONGEST_TIMEOUT = 1_000_000

METRICS = ("snr", "cosine", "max_abs", "top1", "top5", "within")
_SHARES = ("cosine", "top1", "top5", "within")
_REQUIREMENT = re.compile(
    r"(?:(.*):)?\s*(\w+)\s*(>=|<=)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", re.I | re.S
)


class Requirement(NamedTuple):
    """One rule of --require."""

    output: str | None
    """None is every output."""
    metric: str
    relation: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _REQUIREMENT.fullmatch(text.strip())
        if not match or not math.isfinite(limit := float(match[4])):
            hint = "write [OUTPUT:]METRIC>=NUMBER or <=, in quotes for the shell: 'snr>=40'"
            raise InputError(f"cannot read the rule {quoted(text)}", hint)
        if (metric := match[2].lower()) not in METRICS:
            known = did_you_mean(metric, [*METRICS]) or f"the metrics are: {', '.join(METRICS)}"
            raise InputError(f"the rule {quoted(text)} has no known metric", known)
        if metric in _SHARES and limit > 1:
            cause = f"the rule {quoted(text)} is out of range: {metric} is at most 1"
            raise InputError(cause, "write 95% as 0.95")
        return cls(match[1] or None, metric, match[3], limit)

    def is_met_by(self, value: float | None) -> bool:
        if value is None:
            return False
        return value >= self.limit if self.relation == ">=" else value <= self.limit

    def __str__(self) -> str:
        output = "" if self.output is None else f"{self.output}:"
        return f"{output}{self.metric}{self.relation}{self.limit:.15g}"


class CriteriaKeywords(TypedDict, total=False):
    """The options that `validate`, `explain` and `bench` share, as the API takes them."""

    data: str | os.PathLike[str] | None
    against: str | os.PathLike[str] | None
    require: str | Iterable[str] | None
    atol: float | None
    rtol: float | None
    mask: str | None
    save_outputs: str | os.PathLike[str] | None
    allow_fallback: bool


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """The user's data, and what a model is held to on it."""

    data: Path | None = None
    against: Path | str | None = None
    """A model, or the name of a device."""
    require: Sequence[Requirement] = ()
    atol: float | None = None
    rtol: float | None = None
    mask: str | None = None
    save_outputs: Path | None = None
    allow_fallback: bool = False

    def __post_init__(self) -> None:
        for name, value in (("atol", self.atol), ("rtol", self.rtol)):
            require(value is None or 0 <= value < math.inf, f"{name} must be a number from 0 up")

    @classmethod
    def of(cls, **given: Unpack[CriteriaKeywords]) -> Self:
        fields: dict[str, Any] = {name: x for name, x in given.items() if x is not None}
        rules = fields.get("require", ())
        fields["require"] = (*map(Requirement.parse, [rules] if isinstance(rules, str) else rules),)
        for name in fields.keys() & {"data", "save_outputs"}:
            require(os.fspath(fields[name]), f"--{name.replace('_', '-')} needs a path")
            fields[name] = Path(fields[name])
        if "against" in fields and not _is_device_name(against := fields["against"]):
            fields["against"] = Path(against)
        return cls(**fields)

    @property
    def has_tolerance(self) -> bool:
        return self.atol is not None or self.rtol is not None

    @property
    def gates(self) -> bool:
        """Whether the user has said what the model is held to, or on what."""
        named = (self.data, self.against, self.mask)
        return bool(self.require) or self.has_tolerance or any(x is not None for x in named)

    def check_names(self, inputs: Collection[str], outputs: Collection[str]) -> None:
        """Refuse a rule for no output, and a mask that is no input."""
        for rule in self.require:
            if rule.output is not None and rule.output not in outputs:
                hint = f"the outputs are: {', '.join(map(quoted, outputs))}"
                cause = f"the rule {quoted(rule)} is for {quoted(rule.output)}, which is no output"
                raise InputError(cause, hint)
        if self.mask is not None and self.mask not in inputs:
            hint = f"the inputs are: {', '.join(map(quoted, inputs))}"
            raise InputError(f"the mask {quoted(self.mask)} is no input", hint)


def _is_device_name(against: object) -> bool:
    """Any other name is a model's path. A folder named `cpu` is written `./cpu`."""
    return isinstance(against, str) and bool(re.fullmatch(r"[cgn]pu|[\w-]{2,}:[\w-]+", against))


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    settings: Settings = field(default_factory=Settings)
    criteria: Criteria = field(default_factory=Criteria)
    select: str | None = None
    runs: int | None = None
    bench_seconds: float | None = None
    """If set, a case that passes is timed for this long, in turn with its literal model."""
    bench_layers: bool = False
    bench_failures: bool = False
    """Whether a case whose outputs are wrong is timed too, and does not fail the run."""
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
        if status == "fail":
            return not self.bench_failures
        if status == "unsupported":
            return not self.allow_unsupported
        return status not in ("pass", "pass-fallback", "compiled", "skipped")


def parse_pairs(flag: str, texts: Iterable[str] | None) -> dict[str, str]:
    """The `NAME=VALUE` arguments of a repeatable option."""
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        require(bool(name and equals), f"{flag} takes NAME=VALUE, not {quoted(text)}")
        require(pairs.setdefault(name, value) == value, f"{flag} gives {quoted(name)} twice")
    return pairs
