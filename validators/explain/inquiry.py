"""One run of `nnconv explain`: its devices, and each case's way to an explanation and a result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from nnconv.converter.emit.saving import sharing_weights
from nnconv.converter.errors import InputError, located
from nnconv.validators.cases.case import CriteriaError, DataCase, stopping_the_run
from nnconv.validators.cases.data_cases import placed
from nnconv.validators.cases.search import Fixture
from nnconv.validators.explain.experiment_runner import ExperimentRunner
from nnconv.validators.explain.explainer import Explainer, Reproducer
from nnconv.validators.explain.findings import Explanation
from nnconv.validators.options import RunOptions
from nnconv.validators.results import PASSING, Result
from nnconv.validators.runner.case_context import CaseContext
from nnconv.validators.runner.messages import Batch, blank_result


class Wanted(NamedTuple):
    layers: bool
    reproducer: bool
    is_only_case: bool
    """If so, a case that is not valid ends the run."""


class Inquiry:
    """`validated` gives `validate`'s results. It is asked only for what takes many samples."""

    def __init__(
        self,
        device: str,
        options: RunOptions,
        validated: Callable[[], Sequence[Result]],
        verbose: bool,
    ) -> None:
        self.context, self._validated, self._verbose = CaseContext(options), validated, verbose
        self.runner = ExperimentRunner(device, self.context.plugins, options, verbose)
        self._others: dict[str, ExperimentRunner] = {}

    def close(self) -> None:
        for runner in (self.runner, *self._others.values()):
            runner.close()

    def explain(
        self, fixture: Fixture, index: int, case: DataCase, wanted: Wanted
    ) -> tuple[Explanation, Result, Reproducer | None]:
        whole, reproducer = self._of_all_samples(fixture, case), None
        result = whole or blank_result(Batch(fixture, self.runner.used), index, case.name)
        against = self._other_device(case)
        self.runner.allow_fallback(case.criteria.allow_fallback and not self.runner.compile_only)
        try:
            with placed(fixture.path, case), sharing_weights():
                samples = self.context.samples(case, self.runner.info.processor)
                result.operators, position = samples.model.operators, result.worst_sample_index or 0
                explainer = Explainer(case.name, samples, position, self.runner, against)
                found = explainer.explanation
                if wanted.layers or not (whole and whole.status in PASSING):
                    reproducer = explainer.run(wanted.layers, wanted.reproducer)
        except InputError as error:
            if wanted.is_only_case or isinstance(error, CriteriaError):
                raise
            found = self.runner.blank_explanation(case.name)
            found.status, found.message, found.cause = "error", str(error), "fixture"
            found.summary = "the case is not valid, so nothing ran"
        if whole:
            found = _with_verdict_of(whole, found)
        rows = found.rows()
        lines = [rows.pop("result", ""), *(f"{label}: {text}" for label, text in rows.items())]
        result.status, result.message = found.status, "\n".join(filter(None, lines)) or None
        result.fails, result.options = found.failed, found.options
        result.layer_errors = found.layers
        return found, result, reproducer if found.failed else None

    def _of_all_samples(self, fixture: Fixture, case: DataCase) -> Result | None:
        if self.runner.compile_only or not (case.criteria.data or case.criteria.allow_fallback):
            return None
        key = fixture.name, case.name
        return next((x for x in self._validated() if (x.file, x.case) == key), None)

    def _other_device(self, case: DataCase) -> ExperimentRunner | None:
        """That of --against. --option and --platform are for the device that is tested."""
        if self.runner.compile_only or not isinstance(name := case.criteria.against, str):
            return None
        if name not in self._others:
            own, plugins = self.context.options, self.context.plugins
            options = RunOptions(settings=own.settings, timeout=own.timeout)
            with stopping_the_run(), located("--against"):
                self._others[name] = ExperimentRunner(name, plugins, options, self._verbose)
        return self._others[name]


def _with_verdict_of(whole: Result, found: Explanation) -> Explanation:
    """A rule can fail the worst sample and not all of them together, or the reverse."""
    if whole.status in PASSING:
        found = replace(found, operator=None, involved=[], cause=None, culprit=None, summary=None)
    elif not found.failed:
        found.evidence.append("this sample passes by itself")
    return replace(found, status=whole.status, message=whole.message)
