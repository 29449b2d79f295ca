"""Takes one failing case to its operator, its cause and a small fixture that shows it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from nnconv.converter.errors import NnconvError, PluginError, UnsupportedError
from nnconv.converter.graph.graph import operator_place
from nnconv.converter.source import Example
from nnconv.validators.accuracy.float16_trouble import float16_trouble
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.accuracy.simulation import DECLARED, load_rounded
from nnconv.validators.cases.other_model import OtherModel
from nnconv.validators.cases.recording import as_example
from nnconv.validators.cases.sampling import Samples
from nnconv.validators.explain.bisection import fewest_steps
from nnconv.validators.explain.causes import Diagnosis, Diagnostician
from nnconv.validators.explain.experiment import Experiment
from nnconv.validators.explain.experiment_runner import ONNX_REFERENCE, ExperimentRunner, Failure
from nnconv.validators.explain.layer_views import Watcher
from nnconv.validators.measurements import LayerError, by_own_error
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.models.tracing import Trace, Values
from nnconv.validators.results import EXACT_SNR, LABELS, Status

_SAME_WORDS = 0.8


class Reproducer(NamedTuple):
    """A model that fails on the device, with its inputs and the reference's outputs."""

    model: SourceModel
    example: Example


class Explainer:
    """`position` is the sample to explain. `against` runs the device that --against names."""

    def __init__(
        self,
        name: str,
        samples: Samples,
        position: int,
        runner: ExperimentRunner,
        against: ExperimentRunner | None,
    ) -> None:
        self._runner, self._source = runner, (source := samples.model)
        self._against = samples.against or against
        if against:
            samples.expected_from = lambda x: dict(against.outputs(against.sized(source, x), x))
        if runner.compile_only:
            sample = Sample(source, samples.inputs(position), {}, None, ())
        else:
            sample = samples[position]
        self._whole = Experiment(
            sample,
            runner.sized(source, sample.inputs),
            sample.inputs,
            sample.expected,
            in_float16=runner.info.precision == "float16",
            compile_only=runner.compile_only,
        )
        self._steps: Sequence[int] = ()
        self.explanation = runner.blank_explanation(name)
        self.explanation.sample = sample.name if samples.criteria.data else None

    def run(self, layers: bool, needs_reproducer: bool) -> Reproducer | None:
        """Fill in `explanation`. With `layers`, a cause is sought only if they do not show it."""
        found, whole = self.explanation, self._whole
        outcome = self._runner.on_device(whole.model, whole.inputs)
        if self._runner.last_was_tuned:
            found.evidence.append(LABELS["tuned"])
        found.evidence += (whole.sample.remark or "").splitlines()
        symptom, watcher, is_shown = self._judge(outcome), None, False
        if layers and not isinstance(outcome, Failure):
            watcher = Watcher(self._runner, whole, outcome, self._against)
            found.layers, is_shown, notes = watcher.watch()
        reproducer = None
        if symptom and (needs_reproducer or not is_shown):
            reproducer = self._find_cause(outcome, symptom)
        if watcher:
            if not is_shown and self._steps[1:]:
                found.layers, is_shown, notes = watcher.watch(together=self._steps)
            found.evidence += notes
            if symptom and is_shown and not found.operator:
                found.operator = _worst_layer(found.layers)
        return reproducer

    def _judge(self, outcome: Values | Failure) -> Failure | None:
        found, whole = self.explanation, self._whole
        if isinstance(outcome, Failure):
            found.status, found.message = outcome
        elif not whole.compile_only:
            verdict = whole.sample.judge(outcome, whole.in_float16)
            found.message = verdict.comparison.problem
            passing: Status = "pass-fp16" if verdict.in_float16 else "pass"
            found.status = "fail" if found.message else passing
        return Failure(found.status, found.message or "") if found.failed else None

    def _find_cause(self, outcome: Values | Failure, symptom: Failure) -> Reproducer:
        found = self.explanation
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
            if self._whole.compile_only:
                break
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
        if isinstance(self._against, OtherModel):
            summary = "the device computes this model correctly, and the two models differ"
            return Diagnosis("model", f"{summary}; --layers shows where")
        summary = "the device agrees with the reference, and the expected values with neither"
        return Diagnosis("fixture", summary)

    def _locate(self, trace: Trace, symptom: Failure) -> Experiment | None:
        @cache
        def shows(dynamic: bool, steps: tuple[int, ...]) -> bool | None:
            if not trace.can_cut(steps):
                return None
            part = self._whole.on_part(trace, steps, dynamic)
            failure = part.verdict(self._runner.on_device(part.model, part.inputs))
            return failure is not None and (_is_same(failure, symptom, part.compile_only) or None)

        # A fault may lie in how named dimensions are handled, and go when they are pinned.
        everything = tuple(range(len(trace.steps)))
        dynamic = next(
            (kept for kept in (False, True) if everything and shows(kept, everything)), None
        )
        if dynamic is None:
            self.explanation.evidence.append("it shows only in the whole model, so it has no place")
            return None
        suspect = self._first_lost_in_float16(trace) if symptom.status == "fail" else None
        steps = self._steps = fewest_steps(trace, lambda x: shows(dynamic, tuple(x)), suspect)
        self.explanation.involved = [trace.steps[step].place for step in steps]
        self.explanation.operator = self.explanation.involved[-1]
        return self._whole.on_part(trace, steps, dynamic)

    def _first_lost_in_float16(self, trace: Trace) -> int | None:
        """A cut can split a repair for float16, and bisection would then blame what it repairs."""
        whole = self._whole
        if not (whole.in_float16 or self._runner.info.name == DECLARED):
            return None
        with suppress(NnconvError):
            model, origins = self._runner.convert_with_origins(whole.model, trace)
            if whole.verdict(load_rounded(model, whole.in_float16).run(whole.inputs)):
                trouble = float16_trouble(model, whole.inputs, whole.in_float16)
                return origins.get(trouble.node) if trouble else None
        return None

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
        criteria = self._whole.sample.criteria
        is_own = criteria.require or criteria.has_tolerance or criteria.mask
        self.explanation.needs_criteria = bool(is_own) and self.explanation.status == "fail"
        return Reproducer(self._source, as_example(self._whole.sample))


def _first_overflow(trace: Trace) -> int | None:
    def is_infinite(name: str) -> bool:
        value = trace.truth.get(name)
        return value is not None and value.dtype == np.float16 and bool(np.isinf(value).any())

    for i, step in enumerate(trace.steps):
        if any(map(is_infinite, step.outputs)) and not any(map(is_infinite, step.inputs)):
            return i
    return None


def _worst_layer(layers: Sequence[LayerError]) -> str | None:
    worst = next((x.layer for x in by_own_error(layers) if x.own.snr < EXACT_SNR), None)
    return operator_place(worst.index, worst.operator, worst.name) if worst else None


def _is_same(failure: Failure, symptom: Failure, from_compiler: bool) -> bool:
    """A cut can give a compiler a new reason to refuse, such as an int64 input."""
    if failure.status != symptom.status:
        return False
    if not from_compiler or failure.status in ("crash", "timeout"):
        return True
    words, known = ({*re.findall("[A-Za-z]+", x.message)} for x in (failure, symptom))
    return len(words & known) >= _SAME_WORDS * len(words)
