"""Finds the overflows that no input can avoid: weights and results that are past 65504."""

import math
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.errors import UnsupportedError, quoted
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.matching import constant_of, is_constant, producer
from nnconv.converter.passes.precision.bounds import Bounds, extremes
from nnconv.converter.passes.precision.limits import LARGEST, SURELY_A_MASK
from nnconv.converter.passes.precision.nodes import PICKING, known_in_advance

# Elsewhere a huge constant is a bound or a fill, for which infinity does as well.
_ARITHMETIC = frozenset(
    """Add BatchNormalization Concat Conv ConvTranspose Div Einsum Gather Gemm GroupNormalization
    GRU InstanceNormalization LayerNormalization LSTM MatMul Mul PRelu RMSNormalization RNN Sub
    Sum""".split()  # noqa: SIM905
)
_TAKE_MASKS = frozenset({"Add", "Concat", "Gather", "Sum"})
# Up to here, a number rounds to float16's largest.
_ROUNDS_DOWN = LARGEST + 16


def refuse_overflows(context: Context) -> int:
    refusals = {
        place_of(node.name or ""): f"computes in float16, which ends at {LARGEST:g}, and {cause}"
        for node, cause in certain_overflows(context.graph)
    }
    if refusals:
        way_out = "try --data, with which large values are scaled down where the graph allows"
        raise UnsupportedError.listing(context.device, refusals, dict.fromkeys(refusals, way_out))
    return 0


def certain_overflows(graph: ir.Graph) -> Iterator[tuple[ir.Node, str]]:
    """Each node at which an overflow starts, with what overflows."""
    bounds, known, overflowed = Bounds(), known_in_advance(graph), set[Value | None]()
    for node in graph.all_nodes():
        result = node.outputs[0]
        if node.domain or result in known:
            continue
        if not overflowed.isdisjoint(node.inputs):
            overflowed.update(node.outputs)
        weights = [x for x in node.inputs if x] if node.op_type in _ARITHMETIC else []
        if causes := [cause for x in weights if (cause := _of_weights(x, node))]:
            overflowed.update(node.outputs)
            yield node, causes[0]
        elif result not in overflowed and node.op_type in ("Add", "Exp", "Mul", "Pow"):
            found = bounds(result)
            if _ROUNDS_DOWN <= found.least < math.inf and found.high > SURELY_A_MASK:
                overflowed.update(node.outputs)
                yield node, f"its result is never smaller than {found.least:.6g}"


def _of_weights(x: Value, reader: ir.Node) -> str | None:
    while node := producer(x, *PICKING - {"Gather", "Slice", "Split"}):
        x = node.inputs[0] or x
    if not is_constant(x) or x.dtype != FLOAT32 or extremes(x).peak < _ROUNDS_DOWN:
        return None
    data = constant_of(x)
    assert data is not None
    data = data[np.isfinite(data)]
    if reader.op_type in _TAKE_MASKS:
        data = data[data > SURELY_A_MASK]
    peak = float(np.abs(data).max(initial=0))
    return f"the constant {quoted(x.name)} reaches {peak:.6g}" if peak >= _ROUNDS_DOWN else None
