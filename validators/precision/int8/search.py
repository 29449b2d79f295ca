"""Finds the fastest plan that meets the rules. Every verdict is on a model as it would be written.

The plan with every layer in int8 is tried first. If it fails, each layer's noise is measured, and
the ranked plans are bisected: on the calibration samples, with a margin, and then on the others.
"""

import gc
import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import onnx_ir as ir

from nnconv.converter.pipeline import Conversion
from nnconv.converter.quantization.assembly import Assembler, Plan
from nnconv.converter.quantization.forms import Form
from nnconv.converter.quantization.layers import Layer
from nnconv.converter.quantization.ranking import Noise, Work, ranked_plans, savings
from nnconv.validators.accuracy.masking import Mask
from nnconv.validators.accuracy.meter import Meter
from nnconv.validators.models.oracle import Run
from nnconv.validators.precision.int8.checking import Checker, inputs_of
from nnconv.validators.precision.int8.running import load_fitted
from nnconv.validators.precision.int8.sensitivity import measure_noise, watch_layers
from nnconv.validators.precision.request import Request

_MARGIN = 10 ** (1 / 20)
"""1 dB. A plan that only just passes on some samples would fail on as many others."""

# Noise is measured on as many samples as this many multiply-adds pay for.
_NOISE_BUDGET, _MOST_NOISE_SAMPLES = 10**12, 16


@dataclass(frozen=True)
class Found:
    """The fastest plan that passes. If none does, the most accurate one that was tried."""

    plan: Plan
    conversion: Conversion
    run: Run
    meter: Meter
    """Of the held-out samples, unless the plan fails only on the calibration samples."""


@dataclass(frozen=True, kw_only=True)
class Search:
    request: Request
    assembler: Assembler
    checker: Checker
    calibration: Sequence[int]
    held_out: Sequence[int]
    finish: Callable[[ir.Model], Conversion]
    """Fits a model to the device."""
    load: Callable[[ir.Model], Run]
    """Runs a finished model as the device would."""

    def run(self) -> Found:
        plans: list[Plan] = [dict.fromkeys(self.assembler.layers, "plain")]

        @lru_cache(maxsize=1)
        def built(index: int) -> tuple[Conversion, Run]:
            self.request.progress(0, f"writing {len(plans[index])} layers in int8")
            gc.collect()  # graphs are cycles, which hold the weights of earlier plans
            conversion = self.finish(self.assembler.whole(plans[index]))
            return conversion, self.load(conversion.model)

        @cache
        def measure(index: int, *, held_out: bool = False, margin: float = 1) -> Meter:
            positions = self.held_out if held_out else self.calibration
            step = f"checking a model with {len(plans[index])} layers in int8"
            return self.checker.measure(built(index)[1], step, positions, margin)

        tried: dict[int, float] = {}

        def has_margin(index: int) -> bool:
            meter = measure(index, margin=_MARGIN)
            tried[index] = self._lowest_snr(meter)
            return not meter.problems()

        def passes(index: int) -> bool:
            return has_margin(index) and not measure(index, held_out=True).problems()

        index = 0
        if not passes(0):
            plans[1:] = ranked_plans(self.work, self.noise)[1:]
            everything = range(len(plans))
            index = bisect_left(everything, True, lo=1, key=has_margin)
            if index in everything and not passes(index):
                index = bisect_left(everything, True, lo=index + 1, key=passes)
            if index not in everything:  # the most accurate one may still pass, with no margin
                index = max(reversed(tried), key=tried.__getitem__)
        meter = measure(index, held_out=True)
        if not (meter.problems() or has_margin(index)) and measure(index).problems():
            meter = measure(index)
        return Found(plans[index], *built(index), meter)

    @cached_property
    def _outputs(self) -> list[str]:
        """Those that the rules are about."""
        ruled = {rule.output for rule in self.request.criteria.require}
        return [name for name in self.request.source.output_types if ruled & {None, name}]

    def _lowest_snr(self, meter: Meter) -> float:
        metrics = meter.metrics()
        found = (metrics[name].get("snr") for name in self._outputs if name in metrics)
        return min((-math.inf if snr is None else snr for snr in found), default=-math.inf)

    def without_int8(self) -> Meter:
        run = self.load(self.finish(self.assembler.model.clone()).model)
        return self.checker.measure(run, "checking the float model", self.held_out)

    @cached_property
    def work(self) -> Mapping[Layer, Work]:
        model, layers = self.assembler.model, self.assembler.layers
        (inputs,) = inputs_of(self.request, "counting the work", self.calibration[:1])
        tensors = watch_layers(model, layers)(inputs)
        return {layer: Work.of(layer, tensors) for layer in layers}

    @cached_property
    def noise(self) -> Noise:
        choices = [(x, form) for x, work in self.work.items() for form in savings(x, work)]
        parts: dict[tuple[Layer, Form], Run] = {}
        for layer, form in choices:
            self.request.progress(len(parts) / len(choices), "writing each layer in int8")
            parts[layer, form] = load_fitted(self.assembler.alone(layer, form).clone())
        cost = len(parts) * sum(work.multiply_adds for work in self.work.values())
        count = min(max(_NOISE_BUDGET // (cost or 1), 1), _MOST_NOISE_SAMPLES)
        request = self.request
        return measure_noise(
            self.assembler.model,
            parts,
            inputs_of(request, "measuring each layer's noise", self.calibration[:count]),
            Mask(request.source, request.criteria.mask),
            self._outputs,
        )
