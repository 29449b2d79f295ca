"""Orders the steps from the fastest plan to the most accurate, by noise removed for time spent.

Time is counted, never measured, so that the same data gives the same model. Its unit is one
float32 multiply-add. The constants are from ONNX Runtime's profiler, on x86-64 with AVX2.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.quantization.assembly import Plan
from nnconv.converter.quantization.forms import Form
from nnconv.converter.quantization.layers import Layer

type Noise = Mapping[Layer, Mapping[Form, float]]
"""The power of the noise that each form of each layer brings, over that of the outputs."""

SMALLEST_INT8_SHARE = 0.25
"""A model with less of its layers' multiply-adds in int8 does not count as an int8 model."""

_SMALLEST_GAIN = 10 ** (-0.5 / 10)
_SAVED_PER_MULTIPLY_ADD, _SAVED_PER_WEIGHT = 0.55, 3
# For each element that a layer reads or writes.
_SMOOTHING, _CHANGE_OF_TYPE_AND_LAYOUT = 45, 30


@dataclass(frozen=True)
class Work:
    """The size of a layer's task, on a typical sample."""

    multiply_adds: int
    elements: int

    @classmethod
    def of(cls, layer: Layer, tensors: Mapping[str, Array]) -> Work:
        sizes = [tensors[name].size for name in layer.results]
        depths = [
            math.prod(x.shape[1:]) if layer.kind == "convolution" else x.shape[0]
            for x in layer.products
        ]
        multiply_adds = 0 if layer.kind == "table" else int(math.sumprod(sizes, depths))
        return cls(multiply_adds, tensors[layer.input.name or ""].size + sum(sizes))


def savings(layer: Layer, work: Work) -> dict[Form, float]:
    """The time that each form of the layer saves against float32."""
    weights = sum(math.prod(product.shape) for product in layer.products)
    if layer.kind == "table":  # it saves only space, which counts as if it were all read
        return {"plain": _SAVED_PER_WEIGHT * weights}
    plain = _SAVED_PER_MULTIPLY_ADD * work.multiply_adds + _SAVED_PER_WEIGHT * weights
    if layer.kind == "convolution":  # a float one among int8 ones has its data converted twice
        return {"plain": plain + _CHANGE_OF_TYPE_AND_LAYOUT * work.elements}
    return {"plain": plain, "smoothed": max(plain - _SMOOTHING * (work.elements + 1), plain / 4)}


def int8_share(plan: Iterable[Layer], work: Mapping[Layer, Work]) -> float:
    total = sum(each.multiply_adds for each in work.values())
    return sum(work[layer].multiply_adds for layer in plan) / total if total else 1


def ranked_plans(work: Mapping[Layer, Work], noise: Noise) -> list[Plan]:
    """From every layer plain to the most accurate plan, in steps of half a decibel or more."""
    plan: Plan = dict.fromkeys(work, "plain")
    plans, last_power = [plan], _power(plan, noise)
    while following := _step(plan, work, noise):
        plan = following
        if (power := _power(plan, noise)) <= last_power * _SMALLEST_GAIN:
            plans.append(plan)
            last_power = power
    return plans if plans[-1] is plan else [*plans, plan]


def _power(plan: Plan, noise: Noise) -> float:
    return math.fsum(noise[layer][form] for layer, form in plan.items())


def _step(plan: Plan, work: Mapping[Layer, Work], noise: Noise) -> Plan | None:
    """The plan with one more layer smoothed or in float: the one that gains most for its cost."""
    total = sum(each.multiply_adds for each in work.values())
    spare = (int8_share(plan, work) - SMALLEST_INT8_SHARE) * total
    slopes: dict[tuple[Layer, Form | None], float] = {}
    for layer, form in plan.items():
        saved, power = savings(layer, work[layer]), noise[layer][form]
        if form == "plain" and "smoothed" in saved:
            gain = power - noise[layer]["smoothed"]
            slopes[layer, "smoothed"] = gain / (saved["plain"] - saved["smoothed"])
        if work[layer].multiply_adds <= spare and len(plan) > 1:
            slopes[layer, None] = power / saved[form]
    if max(slopes.values(), default=0) <= 0:
        return None
    changed, new = max(slopes, key=slopes.__getitem__)
    return {layer: form for layer, form in {**plan, changed: new}.items() if form}
