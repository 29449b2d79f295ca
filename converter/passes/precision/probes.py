"""Measures a model's values on data, by giving a copy of it outputs that sum them up."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32, Array
from nnconv.converter.passes.matching import operand, producer
from nnconv.converter.passes.opset_upgrade import emitter_for
from nnconv.converter.passes.precision.limits import SURELY_A_MASK
from nnconv.converter.passes.precision.nodes import (
    REARRANGING,
    Reduction,
    remove_unused,
)

type Evaluate = Callable[[ir.Model], Iterable[Mapping[str, Array]]]
"""Runs a model, as it is written, and gives its outputs for each sample."""
type Peaks = dict[Value, float]


def measure_peaks(model: ir.Model, evaluate: Evaluate, masks: bool = False) -> Peaks:
    """The largest finite magnitude of each float32 value of the main graph, but for `masks`."""
    values = _float32_values(model.graph)
    # ONNX Runtime runs the last probe first. In this order it can free each value early.
    probed = [x for x in reversed(values) if not producer(x, *REARRANGING)]
    op, named = _copy(model)
    ends = [_whole(op, kind, named[x.name]) for x in probed for kind in ("ReduceMax", "ReduceMin")]
    largest = np.zeros(len(ends))
    for found in _readings(op, ends, evaluate):
        counts = np.isfinite(found) & (masks | (found > SURELY_A_MASK))
        largest = np.maximum(largest, np.where(counts, np.abs(found), 0))
    peaks = dict(zip(probed, map(float, largest.reshape(-1, 2).max(1)), strict=True))
    for x in values:
        if (node := producer(x, *REARRANGING)) and node.inputs[0] in peaks:
            peaks[x] = peaks[operand(node, 0)]
    return peaks


def _float32_values(graph: ir.Graph) -> list[Value]:
    values = [*graph.inputs, *(x for node in graph for x in node.outputs if x.name)]
    return [x for x in values if isinstance(x.type, ir.TensorType) and x.dtype == FLOAT32]


def _copy(model: ir.Model) -> tuple[Emitter, Mapping[str | None, Value]]:
    op = emitter_for(model.clone())
    graph = op.graph
    values = [*graph.inputs, *graph.initializers.values(), *(x for y in graph for x in y.outputs)]
    return op, {x.name: x for x in values}


def _whole(op: Emitter, op_type: str, x: Value) -> Value:
    return Reduction(x, (), False).of(op, op_type, x)


def _readings(op: Emitter, numbers: list[Value], evaluate: Evaluate) -> Iterator[Array]:
    """These scalars for each sample."""
    if not numbers:
        return
    result = op.concat([op.Reshape(x, [1]) for x in numbers], 0)
    result.shape = ir.Shape([len(numbers)])
    op.graph.outputs[:] = [result]
    remove_unused(op.model)
    for outputs in evaluate(op.model):
        yield outputs[result.name or ""].astype(np.float64)
