"""Judges a device's outputs. Every command that gives a verdict gets it here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from nnconv.converter.errors import NnconvError
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, Array
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.validators.accuracy.budgets import FLOAT16_MODEL_TOLERANCE, tolerances_for
from nnconv.validators.accuracy.comparison import (
    Comparison,
    compare,
    distances,
    is_inexact,
    model_budgets,
)
from nnconv.validators.accuracy.magnitudes import (
    finite_magnitudes,
    peak_magnitudes,
    typical_magnitudes,
)
from nnconv.validators.accuracy.masking import Mask
from nnconv.validators.accuracy.meter import Meter
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.options import Criteria
from nnconv.validators.results import Label, Rule

_MOST_RUNS, _MOST_BYTES_KEPT = 8, 1 << 30
_SPREADS = 3
"""How many times the spread of the nudged runs a device may be off."""
_WIDEST_SHARE, _WIDEST_FLOOR = 0.05, 1e-6
"""Past this share of the peak, rounding has not been magnified: it has lost the answer."""
_SMALLEST_NORMAL_FLOAT16, _NEGLIGIBLE_SHARE = 2.0**-14, 1e-6
_MOST_TIES = 0.1
"""The share of an output that ties may decide. Two elements always may."""


class Verdict(NamedTuple):
    comparison: Comparison
    rule: Rule | None
    """None if the user's rules decided, and no tolerance."""
    budgets: Mapping[str, Tolerance | Array]
    """What each output was held to."""
    in_float16: bool
    """Whether float32 outputs were judged as float16."""
    magnified: bool = False
    """Whether it passes only because the model was measured to magnify rounding."""


@dataclass(frozen=True)
class Sample:
    """One set of inputs for a model, and what its outputs are held to."""

    model: SourceModel
    inputs: Mapping[str, Array]
    expected: Mapping[str, Array]
    tolerance: Tolerance | None
    labels: tuple[Label, ...]
    remark: str | None = None
    """Which outputs are not compared, and why."""
    name: str = ""
    criteria: Criteria = field(default_factory=Criteria)
    _nudged: dict[bool, _NudgedRuns] = field(default_factory=dict, init=False, repr=False)

    def judge(self, got: Mapping[str, Array], float16_device: bool = False) -> Verdict:
        """By the user's rules, as if this were the only sample, or else by the tolerance."""
        if not self.criteria.require:
            return self.compare(got, float16_device)
        meter = Meter(self.model, self.criteria)
        within = self.compare(got, float16_device).comparison if meter.needs_tolerance else None
        meter.add(self.name, self.inputs, got, self.expected, within)
        wrong = dict.fromkeys(name for name, _ in meter.unmet())
        return Verdict(
            Comparison("\n".join(meter.problems()) or None, None, wrong), None, {}, False
        )

    def compare(self, got: Mapping[str, Array], float16_device: bool = False) -> Verdict:
        """A device that computes in float16 is judged so, unless it does as well as float32."""
        expected = self.expected
        if self.criteria.gates:
            mask = Mask(self.model, self.criteria.mask)
            got, expected = mask.comparable(self.inputs, got, expected)
        verdict = self._plain(got, expected, in_float16=False)
        if self.criteria.has_tolerance:  # the user's own is never widened
            return verdict._replace(rule="option")
        has_float32 = any(x.dtype == np.float32 for x in expected.values())
        if verdict.comparison.problem and float16_device and has_float32:
            verdict = self._plain(got, expected, in_float16=True)
        return self._measured(got, expected, verdict) if verdict.comparison.problem else verdict

    def _plain(
        self, got: Mapping[str, Array], expected: Mapping[str, Array], *, in_float16: bool
    ) -> Verdict:
        tolerances, rule = tolerances_for(
            self.model,
            expected,
            self.tolerance,
            seeded="seeded" in self.labels,
            in_float16=in_float16,
        )
        comparison = compare(got, expected, tolerances, in_float16=in_float16)
        return Verdict(comparison, rule, tolerances, in_float16)

    def _measured(
        self, got: Mapping[str, Array], expected: Mapping[str, Array], verdict: Verdict
    ) -> Verdict:
        """Widen the budgets by how far nudged runs of the oracle move, a run at a time."""
        in_float16 = verdict.in_float16
        wrong = {
            name: _WrongOutput(np.asarray(got[name]), expected[name], tolerance, in_float16)
            for name, worst in verdict.comparison.wrong_outputs.items()
            if worst and worst.distance is not None
            if isinstance(tolerance := verdict.budgets[name], Tolerance)
            if tolerance.metric == "MODEL"
        }
        wrong = {name: x for name, x in wrong.items() if x.could_be_rounding()}
        if not wrong:
            return verdict
        if in_float16 not in self._nudged:
            self._nudged[in_float16] = _NudgedRuns(self, in_float16)
        for runs in self._nudged[in_float16].growing():
            widened = {name: x.budgets([run[name] for run in runs]) for name, x in wrong.items()}
            budgets = {**verdict.budgets, **widened}
            comparison = compare(got, expected, budgets, in_float16=in_float16)
            verdict = Verdict(comparison, verdict.rule, budgets, in_float16, not comparison.problem)
            if wrong.keys().isdisjoint(comparison.wrong_outputs):
                break
        return verdict


class _NudgedRuns:
    """Made when first needed, and kept for the sample's later verdicts."""

    def __init__(self, sample: Sample, in_float16: bool) -> None:
        self._expected = sample.expected
        self._run = sample.model.nudged_oracle(sample.inputs, FLOAT16 if in_float16 else FLOAT32)
        self._runs: list[Mapping[str, Array]] = []
        size = sum(x.nbytes for x in sample.expected.values())
        self._tries_left = int(np.clip(_MOST_BYTES_KEPT // size, 2, _MOST_RUNS))

    def growing(self) -> Iterator[Sequence[Mapping[str, Array]]]:
        """The first two runs, then the first three, and so on."""
        for count in range(2, _MOST_RUNS + 1):
            while len(self._runs) < count and self._tries_left:
                self._try_another()
            if len(self._runs) >= count:
                yield self._runs[:count]

    def _try_another(self) -> None:
        self._tries_left -= 1
        # A nudge can change a size that depends on data, or put an index out of range.
        with suppress(NnconvError):
            run = self._run()
            if all(
                name in run and run[name].shape == x.shape for name, x in self._expected.items()
            ):
                self._runs.append(run)


class _WrongOutput:
    """An output that is past its plain budget."""

    def __init__(self, got: Array, expected: Array, tolerance: Tolerance, in_float16: bool) -> None:
        self._got, self._expected = got, expected
        self._in_float16 = in_float16 and expected.dtype == np.float32
        self._off = self._distances(got, expected)
        self._plain = self._widest = np.full(expected.shape, tolerance.value)
        if is_inexact(expected):
            self._plain = model_budgets(expected, tolerance)
            largest = finite_magnitudes(expected).max()
            if tolerance.relative >= FLOAT16_MODEL_TOLERANCE.relative:
                # Float16 keeps few digits of a tiny weight, which no nudge shows.
                self._plain += min(_SMALLEST_NORMAL_FLOAT16, _NEGLIGIBLE_SHARE * largest)
            # Small values are often what is left of terms near 1, as in a sigmoid's tail.
            floor = tolerance.relative * min(largest, 1) + _WIDEST_FLOOR
            self._widest = self._plain + _WIDEST_SHARE * peak_magnitudes(expected) + floor
        self._most_ties = max(2, _MOST_TIES * expected.size)

    def could_be_rounding(self) -> bool:
        return bool(np.count_nonzero(self._off > self._widest) <= self._most_ties)

    def budgets(self, runs: Sequence[Array]) -> Array:
        budgets = self._plain
        if is_inexact(self._expected):
            with np.errstate(all="ignore"):
                spread = typical_magnitudes(reduce(np.fmax, runs) - reduce(np.fmin, runs))
                budgets = np.minimum(budgets + _SPREADS * spread, self._widest)
        # A near tie, as in a sort, is decided either way. Both answers must have been seen.
        outside = self._off > budgets
        if np.count_nonzero(outside) > self._most_ties:
            return budgets
        tied = np.array(outside)
        for answer in (self._got[outside], self._expected[outside]):
            nearest = reduce(np.minimum, (self._distances(x[outside], answer) for x in runs))
            tied[outside] &= nearest <= self._plain[outside]
        return np.where(tied, self._off, budgets)

    def _distances(self, a: Array, b: Array) -> Array:
        with np.errstate(all="ignore"):
            flat = distances(a.reshape(-1), b.reshape(-1), in_float16=self._in_float16)
        return flat.reshape(a.shape)
