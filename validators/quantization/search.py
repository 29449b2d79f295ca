"""Finds the fastest plan that meets the rules. Every verdict is on a model as it would be written.

The plan with every layer in int8 is tried first. If it fails, each layer's noise is measured, and
the ranked plans are bisected: on the calibration samples, with a margin, and then on the others.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import islice

import onnx_ir as ir

from nnconv.converter.pipeline import Conversion
from nnconv.converter.quantization.assembly import Assembler, Plan
from nnconv.converter.quantization.layers import Layer
from nnconv.converter.quantization.ranking import Noise, Work, ranked_plans, savings
from nnconv.validators.quantization.calibration import Calibration, Load, Run, exposing
from nnconv.validators.quantization.checking import Checker, Split, Verdict
from nnconv.validators.quantization.sensitivity import measure_noise, tensors_of

MARGIN = 10 ** (1 / 20)
"""1 dB. A plan that only just passes on some samples would fail on as many others."""

# Noise is measured on as many samples as this many multiply-adds pay for, within the two counts.
_NOISE_BUDGET, _FEWEST_NOISE_SAMPLES, _MOST_NOISE_SAMPLES = 10**12, 1, 16


@dataclass(frozen=True)
class Found:
    """The fastest plan that passes. If none does, the most accurate one."""

    plan: Plan
    conversion: Conversion
    run: Run
    verdict: Verdict
    """On the held-out samples, unless it passes there and fails on the calibration samples."""


@dataclass
class Search:
    model: ir.Model
    layers: Sequence[Layer]
    assembler: Assembler
    calibration: Calibration
    checker: Checker
    split: Split
    outputs: Sequence[str]
    """Those that the rules are about."""
    finish: Callable[[ir.Model], Conversion]
    """Fits a model to the device."""
    load: Load
    """Runs a finished model as the device would."""
    progress: Callable[[str, int, int], None]

    def run(self) -> Found:
        plans: list[Plan] = [dict.fromkeys(self.layers, "plain")]

        @lru_cache(maxsize=1)
        def built(index: int) -> tuple[Conversion, Run]:
            conversion = self.finish(self.assembler.whole(plans[index]))
            return conversion, self.load(conversion.model)

        @cache
        def on_calibration(index: int, margin: float = MARGIN) -> Verdict:
            return self.checker.check(built(index)[1], self.split.calibration, margin=margin)

        @cache
        def on_held_out(index: int) -> Verdict:
            return self.checker.check(built(index)[1], self.split.held_out)

        def has_margin(index: int) -> bool:
            return on_calibration(index).passed

        def passes(index: int) -> bool:
            return has_margin(index) and on_held_out(index).passed

        index = 0
        if not passes(0):
            plans[1:] = ranked_plans(self.work, self.noise)[1:]
            last = len(plans) - 1
            index = bisect_left(range(last), True, lo=min(1, last), key=has_margin)
            if index < last and not passes(index):
                index = bisect_left(range(last), True, lo=index + 1, key=passes)
        verdict = on_held_out(index)
        if verdict.passed and not has_margin(index) and not on_calibration(index, 1).passed:
            verdict = on_calibration(index, 1)
        return Found(plans[index], *built(index), verdict)

    @cached_property
    def work(self) -> Mapping[Layer, Work]:
        run = self.calibration.load(exposing(self.model, tensors_of(self.layers)))
        tensors = run(next(iter(self.calibration.samples())))
        return {layer: Work.of(layer, tensors) for layer in self.layers}

    @cached_property
    def noise(self) -> Noise:
        choices = [(x, form) for x in self.layers for form in savings(x, self.work[x])]
        cost = len(choices) * sum(work.multiply_adds for work in self.work.values()) + 1
        count = min(max(_NOISE_BUDGET // cost, _FEWEST_NOISE_SAMPLES), _MOST_NOISE_SAMPLES)
        return measure_noise(
            self.model,
            ((choice, self.assembler.alone(*choice)) for choice in choices),
            load=self.calibration.load,
            samples=islice(self.calibration.samples(), count),
            mask=self.calibration.mask,
            outputs=self.outputs,
            advance=lambda: None,
        )
