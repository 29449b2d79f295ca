"""What `convert` says about an int8 model, or about why there is none."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.quantization.layers import Layer
from nnconv.converter.quantization.ranking import int8_share
from nnconv.validators.quantization.search import Found, Search
from nnconv.validators.results import Metrics

_MOST_BLAMED = 5


@dataclass(frozen=True)
class Int8Report:
    metrics: Mapping[str, Metrics]
    held_out: int
    float_layers: Sequence[str]
    speedup: float | None


def describe(search: Search, found: Found, floats: ir.Model, speedup: float | None) -> Int8Report:
    left = [layer for layer in search.assembler.layers if layer not in found.plan]
    return Int8Report(found.meter.metrics(), len(search.held_out), _names(left), speedup)


def refusal(search: Search, found: Found) -> InputError:
    noise = {layer: min(powers.values()) for layer, powers in search.noise.items()}
    worst = sorted(noise, key=noise.__getitem__, reverse=True)[:_MOST_BLAMED]
    lines = [
        f"the most accurate has {int8_share(found.plan, search.work):.0%} of the work in int8:",
        *found.meter.problems(),
        *(f"{', '.join(_names([x]))}: {-10 * math.log10(noise[x] + 1e-30):.1f} dB" for x in worst),
    ]
    return InputError("no int8 model meets the rules", "\n".join(lines))


def _names(layers: Iterable[Layer]) -> list[str]:
    return [
        place_of(x.node.name) if x.node.name else f"the node that gives {quoted(x.result.name)}"
        for layer in layers
        for x in layer.products
    ]
