"""Finds where a converted model goes wrong in float16, by running it with and without rounding."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.passes.matching import constant_of
from nnconv.converter.passes.opset_upgrade import emitter_for
from nnconv.converter.passes.precision.limits import LARGEST, SURELY_A_MASK
from nnconv.converter.passes.precision.nodes import known_in_advance
from nnconv.converter.passes.precision.retyping import widen
from nnconv.converter.passes.precision.rounding import round_values
from nnconv.validators.accuracy.budgets import FLOAT16_MODEL_TOLERANCE
from nnconv.validators.accuracy.comparison import worst_element
from nnconv.validators.accuracy.simulation import load_literally
from nnconv.validators.results import Difference

_LOST = Tolerance("MODEL", 0, FLOAT16_MODEL_TOLERANCE.relative)
_LOST_SHARE = 0.1
"""Sums cancel in a few elements of any large result. That alone loses no answer."""


class Trouble(NamedTuple):
    node: str
    """Its name in the converted model."""
    text: str


def float16_trouble(
    model: ir.Model, inputs: Mapping[str, Array], everything: bool = True
) -> Trouble | None:
    """The first node that overflows or loses the answer, else the one with the largest error."""
    runs, worst_error, worst = _Runs(model, inputs, everything), 0.0, None
    for x, node in runs.makers.items():
        name, difference = node.name or "", runs.difference(x)
        place, true = place_of(name), runs.true[x.name or ""]
        if true.shape != runs.rounded[x.name or ""].shape:
            return Trouble(name, f"{place} loses the answer in float16: its result changes shape")
        if difference is None:
            continue
        if difference.distance is not None and difference.outside <= _LOST_SHARE * true.size:
            if (error := difference.distance / (difference.budget or 1)) > worst_error:
                text = f"no one node loses the answer; the rounding is largest at {place}"
                worst_error, worst = error, Trouble(name, text)
        elif runs.reaches_an_output(x):
            given = [inputs.get(y.name or "", constant_of(y)) for y in node.inputs if y]
            for what, values in [*(("an operand", y) for y in given), ("its result", true)]:
                if (largest := _largest(values)) > LARGEST:
                    cause = f"{what} reaches {largest:.6g}, past {LARGEST:g}"
                    return Trouble(name, f"{place} overflows float16: {cause}")
            cause = f"it gives {difference.got} in place of {difference.expected}"
            return Trouble(name, f"{place} loses the answer in float16: {cause}")
    return worst


class _Runs:
    """Each result of each node: in float32 throughout, and as simulated."""

    def __init__(self, model: ir.Model, inputs: Mapping[str, Array], everything: bool) -> None:
        model = model.clone()
        declared, graph = widen(emitter_for(model)), model.graph
        known, self._final = known_in_advance(graph), {*graph.outputs}
        self.makers = {
            x: node
            for node in graph
            for x in node.outputs
            if x.name and x not in known
            if isinstance(x.type, ir.TensorType) and x.shape is not None
        }
        graph.outputs[:] = [*self.makers] or graph.outputs
        copy = model.clone()
        round_values(emitter_for(copy), None if everything else declared)
        self.true, self.rounded = (load_literally(each).run(inputs) for each in (model, copy))
        self.difference = cache(self._difference)

    def _difference(self, x: ir.Value) -> Difference | None:
        true, rounded = self.true[x.name or ""], self.rounded[x.name or ""]
        if true.shape != rounded.shape:
            return None
        if x not in self._final and true.dtype == np.float32:
            is_mask = (true <= SURELY_A_MASK) & (rounded == -np.inf)
            true, rounded = (np.where(is_mask, 0, each) for each in (true, rounded))
        return worst_element("", rounded, true, _LOST)

    def reaches_an_output(self, start: ir.Value) -> bool:
        """A value may be lost harmlessly, as a small term is that is added to a large one."""
        pending, seen = [start], {start}
        while pending:
            x = pending.pop()
            if x in self._final or x.graph is not start.graph:
                return True
            results = {y for node in x.consumers() for y in node.outputs} - seen
            seen |= results
            pending += filter(self._may_be_wrong, results)
        return False

    def _may_be_wrong(self, x: ir.Value) -> bool:
        if (
            x not in self.makers
            or self.true[x.name or ""].shape != self.rounded[x.name or ""].shape
        ):
            return True
        difference = self.difference(x)
        return difference is not None and difference.outside > 0


def _largest(values: Array | None) -> float:
    if values is None or values.dtype != np.float32:
        return 0
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
