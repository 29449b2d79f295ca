"""Finds the fastest form for each site, by timing the whole model with each in turn."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import InputError, MissingDeviceError, UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.pipeline import Conversion, convert_graph
from nnconv.converter.settings import Settings
from nnconv.converter.source import Model
from nnconv.converter.target import Target
from nnconv.plugins.backend import Device, Session
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.accuracy.sample_data import complete_inputs
from nnconv.validators.latency import timed
from nnconv.validators.models.kinds import source_model
from nnconv.validators.tuning.file import Choice

_TURNS, _FEWEST_RUNS, _TURN_MS = 6, 3, 25
# A smaller gain may be noise, and would make the choice differ from run to run.
_LEAST_GAIN = 1.03


def _best_times(calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Each call's fastest run: other work on the machine can only add to a time."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(_TURNS):
        for form, call in calls.items():
            runs, spent = 0, 0.0
            while runs < _FEWEST_RUNS or spent < _TURN_MS:
                ms = timed(call)[1]
                best[form], runs, spent = min(best[form], ms), runs + 1, spent + ms
    return best


class Search:
    """One model on one device. Sites are settled one after another, each with the earlier ones."""

    def __init__(
        self,
        model: Model,
        target: Target,
        settings: Settings,
        device: Callable[[], Device],
        given_inputs: Callable[[], Mapping[str, Array]],
    ) -> None:
        self._model = source_model(model)
        self._target = target
        self._settings = settings
        self._device = device
        self._given_inputs = given_inputs

    def run(self, known: Mapping[str, Choice]) -> dict[str, Choice]:
        """Choices for the model's sites, but for those already measured on this hardware."""
        info = self._device().info
        if info.kind == "compiler":
            raise InputError("--tune has to run the model", "leave out --compile-only")
        machine = f"{info.hardware}, {info.runtime}"
        tuned = {site: c.form for site, c in known.items() if c.measured_on in (machine, "")}
        measured: dict[str, Choice] = {}
        while True:
            # A choice can open sites that were not there before, or close some.
            choices = self._convert(tuned).choices
            site = next((s for s in choices if s not in tuned and choices[s][1][1:]), None)
            if site is None:
                return measured
            usual, forms = choices[site]
            outcomes = self._outcomes(site, forms, tuned)
            times = {form: ms for form, ms in outcomes.items() if isinstance(ms, float)}
            best = min(times, key=lambda f: times[f] * (f == usual or _LEAST_GAIN), default=usual)
            tuned[site], measured[site] = best, Choice(best, machine, outcomes)

    def _outcomes(
        self, site: str, forms: Sequence[str], tuned: Mapping[str, str]
    ) -> dict[str, float | str]:
        """The model's milliseconds with each form, or what is wrong with the form."""
        sample = self._sample
        outcomes: dict[str, float | str] = {}
        calls = {}
        with ExitStack() as stack:
            for form in forms:
                try:
                    session = self._load(stack, self._convert({**tuned, site: form}))
                    got = session.run(self._inputs)
                except Exception as error:  # Runtimes raise what they like.
                    outcomes[form] = f"failed: {error}".splitlines()[0]
                    continue
                if problem := sample.judge(got, self._halves).comparison.problem:
                    outcomes[form] = f"wrong: {problem}"
                else:
                    calls[form] = session.timed_call(self._inputs)
            outcomes |= _best_times(calls)
        return {form: outcomes[form] for form in forms}

    @property
    def _halves(self) -> bool:
        return self._device().info.precision == "float16"

    @cached_property
    def _inputs(self) -> Mapping[str, Array]:
        return complete_inputs(self._model, self._given_inputs())

    @cached_property
    def _sample(self) -> Sample:
        return Sample(self._model, self._inputs, self._expected(), None, ("seeded",))

    def _expected(self) -> Mapping[str, Array]:
        """What the literal model gives on this device."""
        inputs = self._inputs
        with ExitStack() as stack:
            try:
                return self._load(stack, self._convert({}, optimize=False)).run(inputs)
            except UnsupportedError, MissingDeviceError:
                raise
            except Exception as error:  # Runtimes raise what they like.
                hint = "give the source some input data, or leave out --tune"
                raise InputError(f"--tune cannot run the model: {error}", hint) from error

    def _convert(self, tuned: Mapping[str, str], *, optimize: bool = True) -> Conversion:
        settings = replace(self._settings, optimize=optimize)
        return convert_graph(self._model.for_lowering(), self._target, settings, tuned=tuned)

    def _load(self, stack: ExitStack, conversion: Conversion) -> Session:
        return self._device().load(stack.enter_context(loadable(conversion.model)))
