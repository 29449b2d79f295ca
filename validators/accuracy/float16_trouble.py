"""Finds where a converted model goes wrong in float16, by running it with and without rounding."""

from collections.abc import Iterator, Mapping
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
    worst_error, worst = 0.0, None
    for node, true, rounded in _results(model, inputs, everything):
        name = node.name or ""
        place = place_of(name)
        if rounded.shape != true.shape:
            return Trouble(name, f"{place} loses the answer in float16: its result changes shape")
        difference = worst_element("", rounded, true, _LOST)
        if difference is None:
            continue
        if difference.distance is None or difference.outside > _LOST_SHARE * true.size:
            given = [inputs.get(x.name or "", constant_of(x)) for x in node.inputs if x]
            for what, values in [*(("an operand", x) for x in given), ("its result", true)]:
                if (largest := _largest(values)) > LARGEST:
                    cause = f"{what} reaches {largest:.6g}, past {LARGEST:g}"
                    return Trouble(name, f"{place} overflows float16: {cause}")
            cause = f"it gives {difference.got} in place of {difference.expected}"
            return Trouble(name, f"{place} loses the answer in float16: {cause}")
        if (error := difference.distance / (difference.budget or 1)) > worst_error:
            text = f"nothing overflows float16; the rounding is largest at {place}"
            worst_error, worst = error, Trouble(name, text)
    return worst


def _results(
    model: ir.Model, inputs: Mapping[str, Array], everything: bool
) -> Iterator[tuple[ir.Node, Array, Array]]:
    """Each result of each node: in float32 throughout, and as simulated."""
    model = model.clone()
    declared, graph = widen(emitter_for(model)), model.graph
    known, final = known_in_advance(graph), {*graph.outputs}
    results = [
        (node, x)
        for node in graph
        for x in node.outputs
        if x.name and x not in known and isinstance(x.type, ir.TensorType) and x.shape is not None
    ]
    if not results:
        return
    graph.outputs[:] = [x for _, x in results]
    copy = model.clone()
    round_values(emitter_for(copy), None if everything else declared)
    all_true, all_rounded = (load_literally(each).run(inputs) for each in (model, copy))
    for node, x in results:
        true, rounded = all_true.pop(x.name or ""), all_rounded.pop(x.name or "")
        if x not in final and true.dtype == np.float32 and true.shape == rounded.shape:
            is_mask = (true <= SURELY_A_MASK) & (rounded == -np.inf)
            true, rounded = (np.where(is_mask, 0, each) for each in (true, rounded))
        yield node, true, rounded


def _largest(values: Array | None) -> float:
    if values is None or values.dtype != np.float32:
        return 0
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
