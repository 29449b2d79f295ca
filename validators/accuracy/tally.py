"""Adds the verdicts on a case's samples up to its one result."""

from collections.abc import Mapping, Sequence

from nnconv.converter.graph.datatypes import Array
from nnconv.plugins.backend import Fallback, place_of
from nnconv.validators.accuracy.comparison import Comparison, severity
from nnconv.validators.accuracy.meter import Meter
from nnconv.validators.accuracy.metrics import SampleName
from nnconv.validators.accuracy.sample import Sample, Verdict
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.options import Criteria
from nnconv.validators.results import Difference, Result, Status


class Tally:
    def __init__(self, model: SourceModel, criteria: Criteria, float16_device: bool) -> None:
        self._criteria, self._float16_device = criteria, float16_device
        is_operator_test = model.graph is not None and model.graph.contract == "webnn"
        self._meter = None if is_operator_test and not criteria.gates else Meter(model, criteria)
        self._count = self._failing = 0
        self._worst: tuple[Verdict, SampleName] | None = None
        self._wrong: dict[str, Difference | None] = {}
        self._magnified = False
        self._remarks: dict[str | None, None] = {}
        self._in_float16 = self._took_nothing = False
        self._on_cpu: dict[str, None] = {}
        self._last_fallback: Fallback | None = None

    def add(
        self, sample: Sample, got: Mapping[str, Array], fallback: Fallback | None = None
    ) -> None:
        if fallback and fallback is not self._last_fallback:
            self._last_fallback = fallback
            self._on_cpu |= {f"{place_of(name)}: {kind}": None for name, kind in fallback.nodes}
            self._took_nothing |= not fallback.taken
        self._remarks[sample.remark] = None
        comparison = None
        if not self._criteria.require:
            comparison = self._add_verdict(sample.judge(got, self._float16_device), sample.name)
        elif self._meter and self._meter.needs_tolerance:
            comparison = sample.compare(got, self._float16_device).comparison
        if self._meter:
            self._meter.add(sample.name, sample.inputs, got, sample.expected, comparison)
        self._count += 1

    def _add_verdict(self, verdict: Verdict, name: str) -> Comparison:
        comparison = verdict.comparison
        self._failing += bool(comparison.problem)
        self._in_float16 |= verdict.in_float16
        self._magnified |= verdict.magnified
        if self._worst is None or _badness(verdict) > _badness(self._worst[0]):
            # Its budgets may be as large as the outputs.
            self._worst = verdict._replace(budgets={}), SampleName(self._count, name)
        for output, worst in comparison.wrong_outputs.items():
            so_far = self._wrong.get(output, worst)
            self._wrong[output] = so_far and worst and max(so_far, worst, key=severity)
        return comparison

    def fill(self, result: Result, order: Sequence[int] = (0,), *, strict: bool = False) -> None:
        """`order` has the position in the data of each sample that was added."""
        meter, problems = self._meter, []
        if self._worst:
            verdict, worst = self._worst
            problem, result.worst, _ = verdict.comparison
            result.rule, result.wrong_outputs = verdict.rule, self._wrong
            problems = [problem] if problem else []
            if problem and self._count > 1:
                problems += [f"{self._failing:,} of {self._count:,} samples are past the tolerance"]
            if meter and self._criteria.mask and not problem:
                problems = meter.problems()  # the mask may have left nothing
        else:
            assert meter
            problems, worst = meter.problems(), meter.worst_sample() or SampleName(0, "")
            result.wrong_outputs = {name: None for name, _ in meter.unmet()}
        if self._took_nothing:
            problems = [f"{result.device} took no part of the model", *problems]
        result.status = "fail" if problems else self._passing_status(strict)
        result.fallback = (*self._on_cpu,)
        result.message = "\n".join(filter(None, [*problems, *self._remarks])) or None
        result.add_labels(["magnified"] if self._magnified else [])
        if meter:
            result.samples, result.metrics = self._count, meter.metrics()
        if meter and self._criteria.data:
            result.worst_sample, result.worst_sample_index = (
                worst.name or None,
                order[worst.position],
            )
            names = {output: meter.worst_sample(output) for output in result.metrics}
            result.worst_samples = {output: x.name for output, x in names.items() if x}
            by_position = sorted(zip(order, meter.snr_by_sample, strict=True))
            result.sample_snr = [round(snr, 2) for _, snr in by_position]

    def _passing_status(self, strict: bool) -> Status:
        """Fallback must not hide a pass at float16 from --strict."""
        if self._in_float16 and (strict or not self._on_cpu):
            return "pass-fp16"
        return "pass-fallback" if self._on_cpu else "pass"


def _badness(verdict: Verdict) -> tuple[bool, bool, tuple[bool, float]]:
    problem, worst, _ = verdict.comparison
    return bool(problem), bool(problem and not worst), severity(worst) if worst else (False, 0)
