"""Finds the nodes whose rounding to float16 costs the outputs most.

A node's own error says little, since later nodes may magnify it or hide it. So a run of nodes is
rounded while the others are not, and the run that does most harm is halved, again and again.
"""

import heapq
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from nnconv.converter.passes.opset_upgrade import emitter_for
from nnconv.converter.passes.precision.rounding import round_on_demand
from nnconv.validators.accuracy.simulation import load_literally
from nnconv.validators.precision.request import Request
from nnconv.validators.results import EXACT_SNR

_MOST_RUNS = 64


class Culprit(NamedTuple):
    nodes: Sequence[str]
    """Neighbours, by name."""
    snr: float
    """Of the outputs, if only these nodes are rounded. Minus infinity if an error is not finite."""


def culprits(
    request: Request, model: ir.Model, position: int, outputs: Collection[str]
) -> list[Culprit]:
    """All nodes of a float32 model, by the harm that each does to these outputs of one sample."""
    op = emitter_for(model.clone())
    switches, names = round_on_demand(op)
    session = load_literally(op.model)

    def tried(start: int, stop: int) -> tuple[float, int, int]:
        rounded = {switches: np.isin(np.arange(len(names)), range(start, stop))}
        meter = request.measure(lambda inputs: session.run({**inputs, **rounded}), [position])
        found = [meter.metrics().get(name, {}).get("snr") for name in outputs]
        snr = min((-math.inf if x is None else x for x in found), default=EXACT_SNR)
        return snr, stop - start, start

    runs, single = [tried(0, len(names))] if names else [], []
    for _ in range(_MOST_RUNS // 2):
        while runs and runs[0][1] == 1:
            single.append(heapq.heappop(runs))
        if runs:
            _, length, start = heapq.heappop(runs)
            heapq.heappush(runs, tried(start, start + length // 2))
            heapq.heappush(runs, tried(start + length // 2, start + length))
    found = [Culprit(names[start : start + length], snr) for snr, length, start in single + runs]
    return sorted(found, key=lambda x: x.snr + 10 * math.log10(len(x.nodes)))
