"""Tells whose fault it is, by changing one thing at a time."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import NnconvError, UnsupportedError
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.passes.framework import Pass
from nnconv.converter.pipeline import passes_for
from nnconv.validators.accuracy.comparison import compare
from nnconv.validators.accuracy.float16_trouble import float16_trouble
from nnconv.validators.accuracy.simulation import DECLARED, load_rounded
from nnconv.validators.explain.bisection import first_true
from nnconv.validators.explain.experiment import Experiment
from nnconv.validators.explain.experiment_runner import ExperimentRunner, Failure, observed
from nnconv.validators.explain.findings import Cause
from nnconv.validators.models.tracing import Values

_CANCELLED_ULP = 4
_MOST_NAMED_KERNELS = 8
_COMPILER_SYMPTOMS = {"unsupported": "refuses", "crash": "crashes on", "timeout": "hangs on"}


class Diagnosis(NamedTuple):
    cause: Cause
    summary: str
    culprit: str | None = None


class Diagnostician:
    """`experiment` fails on the runner's device, with `symptom`."""

    def __init__(self, runner: ExperimentRunner, experiment: Experiment, symptom: Failure) -> None:
        self._runner, self._experiment, self._symptom = runner, experiment, symptom
        self._passes = passes_for(runner.target, runner.settings)
        self._is_sound = cache(self._check_model)
        self.evidence: list[str] = []

    def diagnose(self) -> Diagnosis:
        device = self._runner.info.name
        if self._experiment.compile_only:
            return self._compiler()
        if self._symptom.status == "unsupported":
            return Diagnosis("unsupported", f"{device} lacks something that the operator needs")
        if diagnosis := self._float16():
            return diagnosis
        is_sound = self._is_sound(len(self._passes))
        if is_sound is False:
            return self._our_fault()
        kernels = self._kernels()
        if self._passes_on_device("with the runtime's optimiser off", self._passes, optimize=False):
            summary = f"{device} runs {kernels} correctly until it optimises the graph"
            return Diagnosis("runtime-optimizer", summary, kernels)
        if is_sound:
            return Diagnosis(
                "kernel", f"the model is right, and {device} fails on {kernels}", kernels
            )
        return self._without_oracle(kernels)

    def _compiler(self) -> Diagnosis:
        runner, device = self._runner, self._runner.info.name
        try:
            with loadable(runner.convert(self._experiment.model)):
                kernels = self._kernels()
        except UnsupportedError:
            return Diagnosis("unsupported", f"{device} lacks something that the operator needs")
        except NnconvError:
            return self._our_fault()
        if runner.settings.optimize:
            self._passes_on_device("with --no-optimize", runner.target.fitting)
        how = _COMPILER_SYMPTOMS.get(self._symptom.status, "fails on")
        return Diagnosis("compiler", f"the compiler of {device} {how} {kernels}", kernels)

    def _float16(self) -> Diagnosis | None:
        """Rounding is the cause if the model is right without it, and wrong in a simulation."""
        runner, experiment = self._runner, self._experiment
        everything = experiment.in_float16
        if self._symptom.status != "fail" or not (everything or runner.info.name == DECLARED):
            return None
        model = runner.convert(experiment.model)
        simulated = observed(lambda: load_rounded(model, everything).run(experiment.inputs))
        is_right = self._record("the converted model, rounding to float16", simulated)
        if is_right or isinstance(simulated, Failure):
            return None
        if everything and self._is_sound(len(self._passes)) is False:
            return None
        trouble = float16_trouble(model, experiment.inputs, everything)
        return Diagnosis("float16", trouble.text if trouble else "float16 is too coarse")

    def _our_fault(self) -> Diagnosis:
        def is_unsound(count: int) -> bool | None:
            return None if (is_sound := self._is_sound(count)) is None else not is_sound

        count = (
            0 if is_unsound(0) else first_true(range(1, len(self._passes) + 1) or [0], is_unsound)
        )
        if count:
            return self._blame_pass(self._passes[count - 1])
        if kernel := self._inexact_kernel():
            cause = f"{kernel} is the right ONNX operator, but it rounds too coarsely for this case"
            return Diagnosis("kernel", f"{cause}, here and on the oracles", kernel)
        if self._experiment.model.graph:
            return Diagnosis(
                "lowering", "the operator's ONNX form is wrong before any pass has run"
            )
        return Diagnosis("fixture", "no implementation of ONNX gives the expected values")

    def _inexact_kernel(self) -> str | None:
        """The one native operator, if it misses only by the rounding of terms that cancel."""
        runner, experiment = self._runner, self._experiment
        nodes: list[ir.Node] = []

        def run() -> Values:
            model = runner.convert(experiment.model, [])
            nodes.extend(model.graph)
            return runner.run(runner.oracles[0], model, experiment.inputs)

        outcome = observed(run)
        if len(nodes) != 1 or isinstance(outcome, Failure):
            return None
        floor = Tolerance("ATOL", _CANCELLED_ULP * 2.0**-23 * self._largest_value())
        return None if compare(outcome, experiment.expected, floor).problem else nodes[0].op_type

    def _largest_value(self) -> float:
        arrays = [*self._experiment.inputs.values(), *self._experiment.expected.values()]
        finite = (np.abs(x[np.isfinite(x)]) for x in arrays if x.dtype.kind == "f")
        return max((float(x.max(initial=0)) for x in finite), default=0)

    def _without_oracle(self, kernels: str) -> Diagnosis:
        """With no second implementation, only what changes the device's own results can tell."""
        fitting = self._runner.target.fitting

        def fails_after(count: int) -> bool:
            passes = [*optimizations[:count], *fitting]
            return not self._passes_on_device(_after(optimizations, count), passes)

        optimizations = [step for step in self._passes if step not in fitting]
        if optimizations and not fails_after(0):
            count = first_true(range(1, len(optimizations) + 1), fails_after)
            return self._blame_pass(optimizations[count - 1])
        cause = f"{self._runner.info.name} fails on {kernels}, which no oracle can run"
        return Diagnosis("unknown", f"{cause}: either the kernel or the case is at fault", kernels)

    def _blame_pass(self, step: Pass) -> Diagnosis:
        way_out = "" if step in self._runner.target.fitting else "; --no-optimize avoids it"
        return Diagnosis(
            "pass", f'the model is right until the pass "{step.name}"{way_out}', step.name
        )

    def _check_model(self, count: int) -> bool | None:
        """Whether the model is right after this many passes. None if no oracle can run it."""
        runner, experiment, stage = self._runner, self._experiment, _after(self._passes, count)
        try:
            model = runner.convert(experiment.model, self._passes[:count])
            with loadable(model):
                pass
        except Exception as error:
            self.evidence.append(f"{stage}: there is no valid model: {error}")
            return False
        is_sound = None
        for oracle in runner.oracles:
            outcome = observed(partial(runner.run, oracle, model, experiment.inputs))
            if self._record(f"{stage}, on {oracle}", outcome):
                return True
            is_sound = is_sound if isinstance(outcome, Failure) else False
        return is_sound

    def _passes_on_device(self, how: str, passes: Sequence[Pass], optimize: bool = True) -> bool:
        runner, experiment = self._runner, self._experiment

        def run() -> Values:
            model = runner.convert(experiment.model, passes)
            return runner.run(runner.info.name, model, experiment.inputs, optimize)

        return self._record(f"{how}, on {runner.info.name}", observed(run))

    def _record(self, experiment: str, outcome: Values | Failure) -> bool:
        failure = self._experiment.verdict(outcome)
        good = "compiles" if self._experiment.compile_only else "right"
        result = good if not failure else "wrong" if failure.status == "fail" else failure.status
        self.evidence.append(f"{experiment}: {result}")
        return failure is None

    def _kernels(self) -> str:
        graph = self._runner.convert(self._experiment.model).graph
        names = [*dict.fromkeys(node.op_type for node in graph)]
        more = ["others"] if names[_MOST_NAMED_KERNELS:] else []
        return ", ".join(names[:_MOST_NAMED_KERNELS] + more) or "a model with no nodes"


def _after(passes: Sequence[Pass], count: int) -> str:
    if count in (0, len(passes)):
        return "the converted model" if count == len(passes) else "the model before any pass"
    return f'the model after "{passes[count - 1].name}"'
