"""Devices that are only the NumPy reference: as it is, and rounding as a float16 NPU does."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.graph import Graph, operator_place
from nnconv.converter.graph.operator import Operator, Options
from nnconv.converter.graph.reference import evaluate, trace
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.source import Model
from nnconv.plugins.backend import DeviceInfo
from nnconv.validators.accuracy.budgets import FLOAT16_MODEL_TOLERANCE
from nnconv.validators.accuracy.comparison import worst_element
from nnconv.validators.models.onnx_reference import evaluate_onnx, trace_onnx

_FLOAT16_MAX = 65504
_LOST = Tolerance("MODEL", 0, FLOAT16_MODEL_TOLERANCE.relative)
_LOST_SHARE = 0.1
"""Sums cancel in a few elements of any large result. That alone loses no answer."""


@dataclass(frozen=True)
class Simulation:
    info: DeviceInfo
    run: Callable[[Model, Mapping[str, Array]], dict[str, Array]]


class _Step(NamedTuple):
    """One result of one operator."""

    place: str
    true: Array
    rounded: Array
    given: Iterable[Array]
    """The operands that are inputs or constants."""


def evaluate_as_written(model: Model, inputs: Mapping[str, Array]) -> dict[str, Array]:
    return evaluate(model, inputs) if isinstance(model, Graph) else evaluate_onnx(model, inputs)


def evaluate_in_float16(model: Model, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs when every input, constant and intermediate is rounded to float16."""
    if isinstance(model, Graph):
        outputs = evaluate(_rounding(model), inputs)
    else:
        outputs = evaluate_onnx(model, inputs, _rounded)
    return {name: _rounded(x) for name, x in outputs.items()}


def float16_trouble(model: Model, inputs: Mapping[str, Array]) -> str | None:
    """Name the first operator that overflows in float16 or loses the answer, else the worst."""
    steps = _graph_steps(model, inputs) if isinstance(model, Graph) else _onnx_steps(model, inputs)
    worst_error, worst_place = 0.0, None
    for place, true, rounded, given in steps:
        if rounded.shape != true.shape:
            return f"{place} loses the answer in float16: its result changes shape"
        difference = worst_element("", rounded, true, _LOST)
        if difference and (
            difference.distance is None or difference.outside > _LOST_SHARE * true.size
        ):
            for what, values in [*(("an operand", x) for x in given), ("its result", true)]:
                if (largest := _largest(values)) > _FLOAT16_MAX:
                    return f"{place} overflows float16: {what} reaches {largest:.6g}, past 65504"
            values_text = f"{difference.got} in place of {difference.expected}"
            return f"{place} loses the answer in float16: it gives {values_text}"
        if (
            difference
            and (error := (difference.distance or 0) / (difference.budget or 1)) > worst_error
        ):
            worst_error, worst_place = error, place
    return worst_place and f"nothing overflows float16; the rounding is largest at {worst_place}"


def _graph_steps(graph: Graph, inputs: Mapping[str, Array]) -> Iterator[_Step]:
    makers = {x: node for node in graph.nodes for x in node.outputs}
    both = zip(trace(graph, inputs), trace(_rounding(graph), inputs), strict=True)
    for (result, true), (_, rounded) in both:
        if node := makers.get(result):
            leaves = [x for x in node.inputs if x and x not in makers]
            given = (inputs[x.name] if x.constant is None else x.constant.numpy() for x in leaves)
            yield _Step(str(node), true, rounded, given)


def _onnx_steps(model: ir.Model, inputs: Mapping[str, Array]) -> Iterator[_Step]:
    true, rounded = trace_onnx(model, inputs), trace_onnx(model, inputs, _rounded)
    for index, node in enumerate(model.graph):
        given = [true[x.name] for x in node.inputs if x and not x.producer() and x.name in true]
        for name in (x.name for x in node.outputs if x.name in true):
            place = operator_place(index, node.op_type, node.name or "")
            yield _Step(place, true[name], rounded[name], given)


def _largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0)) if _is_wide(values) else 0


def _rounding(graph: Graph) -> Graph:
    """The same graph, of operators whose references round what they take and give."""
    rounding = copy.copy(graph)
    rounding.nodes = [replace(x, operator=_rounding_operator(x.operator)) for x in graph.nodes]
    return rounding


@cache
def _rounding_operator(operator: Operator) -> Operator:
    def evaluate_rounded(options: Options, *arrays: Array | None) -> Any:
        result = operator.evaluate(options, *(x if x is None else _rounded(x) for x in arrays))
        return [*map(_rounded, result)] if operator.multiple else _rounded(result)

    return replace(operator, evaluate=evaluate_rounded)


def _rounded(values: Array) -> Array:
    values = np.asarray(values)
    with np.errstate(over="ignore"):
        return values.astype(np.float16).astype(values.dtype) if _is_wide(values) else values


def _is_wide(values: Array) -> bool:
    return values.dtype in (np.float32, np.float64)


_RUNTIME = f"numpy {np.__version__}"
SIMULATIONS = {
    simulation.info.name: simulation
    for simulation in (
        Simulation(
            DeviceInfo("sim:fp16", _RUNTIME, "no device", "float16", "simulation"),
            evaluate_in_float16,
        ),
        Simulation(
            DeviceInfo("sim:reference", _RUNTIME, "no device", "float32", "simulation"),
            evaluate_as_written,
        ),
    )
}
