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

SMALLEST_INT8_SHARE = 0.25
"""A model with less of its layers' multiply-adds in int8 does not count as an int8 model."""

_SAVED_PER_MULTIPLY_ADD = 0.55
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
        shapes = [product.shape for product in layer.products]
        per_result = {
            "convolution": [math.prod(shape[1:]) for shape in shapes],
            "matrix": [shape[0] for shape in shapes],
            "table": [0],
        }
        return cls(
            math.sumprod(sizes, per_result[layer.kind]),
            tensors[layer.input.name or ""].size + sum(sizes),
        )


def savings(layer: Layer, work: Work) -> dict[Form, float]:
    """The time that each form of the layer saves against float32."""
    plain = _SAVED_PER_MULTIPLY_ADD * work.multiply_adds + 1
    if layer.kind == "table":  # it saves space, which counts as if it were read once
        return {"plain": math.prod(layer.products[0].shape)}
    if layer.kind == "convolution":  # a float one among int8 ones has its data converted twice
        return {"plain": plain + _CHANGE_OF_TYPE_AND_LAYOUT * work.elements}
    return {"plain": plain, "smoothed": max(plain - _SMOOTHING * work.elements, plain / 4)}


def int8_share(plan: Iterable[Layer], work: Mapping[Layer, Work]) -> float:
    total = sum(each.multiply_adds for each in work.values())
    return sum(work[layer].multiply_adds for layer in plan) / total if total else 1


def ranked_plans(work: Mapping[Layer, Work], noise: Mapping[Layer, Mapping[Form, float]]) -> list[Plan]:
    """Every layer plain, and then plans that each smooth one more layer, or leave it in float."""
    saved = {layer: savings(layer, each) for layer, each in work.items()}
    plans: list[Plan] = [dict.fromkeys(work, "plain")]
    while True:
        plan, best, steepest = plans[-1], None, 0.0
        spare = int8_share(plan, work) - SMALLEST_INT8_SHARE
        total = sum(each.multiply_adds for each in work.values())
        for layer, form in plan.items():
            steps: list[tuple[Form | None, float, float]] = []
            if form == "plain" and "smoothed" in noise[layer]:
                steps.append(("smoothed", noise[layer]["smoothed"], saved[layer]["smoothed"]))
            if work[layer].multiply_adds <= spare * total and len(plan) > 1:
                steps.append((None, 0, 0))
            for new, its_noise, its_saving in steps:
                slope = (noise[layer][form] - its_noise) / (saved[layer][form] - its_saving)
                if slope > steepest:
                    best, steepest = (layer, new), slope
        if best is None:
            return plans
        changed = {**plan, best[0]: best[1]}
        plans.append({layer: form for layer, form in changed.items() if form})
