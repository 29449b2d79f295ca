"""Takes one failing case to its operator, its cause and a small fixture that shows it."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from nnconv.converter.errors import NnconvError, PluginError, UnsupportedError
from nnconv.converter.source import Example
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.accuracy.sample_data import complete
from nnconv.validators.cases.case import DataCase
from nnconv.validators.cases.recording import as_example
from nnconv.validators.explain.bisection import fewest_steps
from nnconv.validators.explain.causes import Diagnosis, Diagnostician
from nnconv.validators.explain.experiment import Experiment
from nnconv.validators.explain.experiment_runner import ONNX_REFERENCE, ExperimentRunner, Failure
from nnconv.validators.explain.findings import Explanation
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.models.tracing import Trace, Values
from nnconv.validators.results import LABELS


class Reproducer(NamedTuple):
    """A model that fails on the device, with its inputs and the reference's outputs."""

    model: SourceModel
    example: Example


def explain_case(case: DataCase, runner: ExperimentRunner) -> tuple[Explanation, Reproducer | None]:
    explainer = _Explainer(case, runner)
    reproducer = explainer.run()
    return explainer.explanation, reproducer


class _Explainer:
    def __init__(self, case: DataCase, runner: ExperimentRunner) -> None:
        self._runner = runner
        self._source = source = case.model()
        sample = complete(source, case.example_for(runner.info.processor), runner.settings)
        model = source.pinned(sample.inputs) if runner.target.static_shapes else source
        in_float16 = runner.info.precision == "float16"
        self._whole = Experiment(
            sample, model, sample.inputs, sample.expected, in_float16=in_float16
        )
        self.explanation = runner.blank_explanation(case.name)

    def run(self) -> Reproducer | None:
        found, sample = self.explanation, self._whole.sample
        outcome = self._runner.on_device(self._whole.model, sample.inputs)
        if self._runner.last_was_tuned:
            found.evidence.append(LABELS["tuned"])
        found.evidence += (sample.remark or "").splitlines()
        symptom = self._whole.verdict(outcome)
        if symptom is None:
            assert not isinstance(outcome, Failure)
            if sample.judge(outcome, self._whole.in_float16).in_float16:
                found.status = "pass-fp16"
            return None
        found.status, found.message = symptom
        if symptom.status == "error":
            # What a lowering refuses, such as a size that needs --shape, is bad input.
            with suppress(PluginError, UnsupportedError):
                self._runner.convert(self._whole.model, passes=[])

        trace = self._trace()
        if trace is not None and (diagnosis := self._check_fixture(trace, outcome)):
            found.cause, found.summary, found.culprit = diagnosis
            return self._whole_case()
        part = trace and self._locate(trace, symptom)
        diagnostician = Diagnostician(self._runner, part or self._whole, symptom)
        found.cause, found.summary, found.culprit = diagnostician.diagnose()
        found.evidence += diagnostician.evidence
        return (part and self._small_case(part, symptom)) or self._whole_case()

    def _trace(self) -> Trace | None:
        """For an ONNX source, the reference is the first oracle that passes the case."""
        trace, source, inputs = None, self._source, self._whole.inputs
        if source.graph:
            return source.trace(inputs, partial(self._runner.run, ONNX_REFERENCE))
        for oracle in self._runner.oracles:
            try:
                tried = source.trace(inputs, partial(self._runner.run, oracle))
                trace, true = tried, tried.finish((), {})
            except NnconvError:
                self.explanation.evidence.append(f"{oracle} cannot run the source")
                continue
            if not self._whole.verdict(true):
                self.explanation.evidence.append(f"{oracle} stands in for the reference")
                break
        return trace

    def _check_fixture(self, trace: Trace, outcome: Values | Failure) -> Diagnosis | None:
        """If the reference fails the case too, the device is held to the reference from here on."""
        whole, true = self._whole, trace.finish((), {})
        if not (failure := whole.verdict(true)):
            return None
        self.explanation.evidence.append(f"the reference fails it too: {failure.message}")
        if (step := _first_overflow(trace)) is not None:
            place = self.explanation.operator = trace.steps[step].place
            return Diagnosis("float16", f"{place} overflows float16, the graph's own type")
        expected = {name: true[name] for name in whole.sample.expected}
        self._whole = replace(whole, sample=replace(whole.sample, expected=expected))
        if self._whole.verdict(outcome):
            return None
        self._whole = whole
        summary = "the device agrees with the reference, and the expected values with neither"
        return Diagnosis("fixture", summary)

    def _locate(self, trace: Trace, symptom: Failure) -> Experiment | None:
        @cache
        def shows(dynamic: bool, steps: tuple[int, ...]) -> bool | None:
            if not trace.can_cut(steps):
                return None
            part = self._whole.on_part(trace, steps, dynamic)
            failure = part.verdict(self._runner.on_device(part.model, part.inputs))
            return failure is not None and (failure.status == symptom.status or None)

        # A fault may lie in how named dimensions are handled, and go when they are pinned.
        everything = tuple(range(len(trace.steps)))
        dynamic = next(
            (kept for kept in (False, True) if everything and shows(kept, everything)), None
        )
        if dynamic is None:
            self.explanation.evidence.append("it shows only in the whole model, so it has no place")
            return None
        steps = fewest_steps(trace, lambda steps: shows(dynamic, tuple(steps)))
        self.explanation.involved = [trace.steps[step].place for step in steps]
        self.explanation.operator = self.explanation.involved[-1]
        return self._whole.on_part(trace, steps, dynamic)

    def _small_case(self, part: Experiment, symptom: Failure) -> Reproducer | None:
        """The part as a case of its own, at the widest tolerance at which it still fails."""
        model, given = part.model, part.sample.tolerance
        outcome = self._runner.on_device(part.model, part.inputs)
        by_magnitude = Sample(model, part.inputs, part.expected, None, ("seeded",))
        samples = [by_magnitude]
        if model.graph:  # an ONNX model's folder has no place for a tolerance
            samples += [replace(by_magnitude, tolerance=rule, labels=()) for rule in (given, None)]
        for sample in samples:
            failure = replace(part, sample=sample, finish=dict).verdict(outcome)
            if failure and failure.status == symptom.status:
                return Reproducer(model, as_example(sample))
        return None

    def _whole_case(self) -> Reproducer:
        return Reproducer(self._source, as_example(self._whole.sample))


def _first_overflow(trace: Trace) -> int | None:
    def is_infinite(name: str) -> bool:
        value = trace.truth.get(name)
        return value is not None and value.dtype == np.float16 and bool(np.isinf(value).any())

    for i, step in enumerate(trace.steps):
        if any(map(is_infinite, step.outputs)) and not any(map(is_infinite, step.inputs)):
            return i
    return None
