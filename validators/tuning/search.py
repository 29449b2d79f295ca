"""Finds the fastest form for each site, by timing the whole model with each in turn."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import InputError, MissingDeviceError, UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.pipeline import Conversion, convert_graph
from nnconv.converter.settings import Settings
from nnconv.converter.source import Model
from nnconv.converter.target import Target
from nnconv.plugins.backend import Device, Session, Timer
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.accuracy.sample_data import complete_inputs
from nnconv.validators.models.kinds import source_model
from nnconv.validators.results import UNTIMED_KINDS
from nnconv.validators.tuning.file import Choice

_TURNS, _FEWEST_RUNS, _TURN_MS = 6, 3, 25
# A smaller gain may be noise, and would make the choice differ from run to run.
_LEAST_GAIN = 1.03


def _best_times(timers: Mapping[str, Timer]) -> dict[str, float]:
    """Each form's fastest run, in ms: other work on the machine can only add to a time."""
    times: dict[str, list[float]] = {form: [] for form in timers}
    for _ in range(_TURNS):
        for form, timer in timers.items():
            times[form] += (first := timer(_FEWEST_RUNS, math.inf))
            if (left := _TURN_MS / 1000 - sum(first)) > 0:
                times[form] += timer(sys.maxsize, left)
    return {form: round(min(each) * 1000, 6) for form, each in times.items()}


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
        if info.kind in UNTIMED_KINDS:
            raise InputError(f"--tune cannot time {info.name} ({info.kind})", "leave out --tune")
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
        sample, in_float16 = self._sample, self._device().info.precision == "float16"
        outcomes: dict[str, float | str] = {}
        timers = {}
        with ExitStack() as stack:
            for form in forms:
                try:
                    session = self._load(stack, self._convert({**tuned, site: form}))
                    got = session.run(self._inputs)
                except Exception as error:  # Runtimes raise what they like.
                    outcomes[form] = f"failed: {error}".splitlines()[0]
                    continue
                if problem := sample.judge(got, in_float16).comparison.problem:
                    outcomes[form] = f"wrong: {problem}"
                else:
                    timers[form] = session.timer(self._inputs)
            outcomes |= _best_times(timers)
        return {form: outcomes[form] for form in forms}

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
        stored = stack.enter_context(loadable(conversion.model))
        return stack.enter_context(closing(self._device().load(stored)))
