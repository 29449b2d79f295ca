"""Computes at conversion what does not depend on the inputs' data.

filter -> Transpose -> Conv     =>     transposed filter -> Conv
x[N, 3] -> Shape -> Gather(1)   =>     3

A model never grows by more than a small tensor for each node that goes.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import INT64, NUMBERS, Array
from nnconv.converter.passes.cleanup.evaluation import PARTIAL, TOTAL, attributes_of
from nnconv.converter.passes.cleanup.sizes import SizeTracker
from nnconv.converter.passes.constants import LARGEST_BYTES, can_derive, derive
from nnconv.converter.passes.framework import Context, Result, Rule, rewrite
from nnconv.converter.passes.matching import (
    SMALL,
    attribute,
    is_constant,
    operand,
    small_constant,
    static_shape,
    use_count,
)

_TYPES = frozenset({*NUMBERS, *(ir.DataType[name] for name in ("BOOL", "DOUBLE", "INT16"))})


def fold_constants(context: Context) -> int:
    tracker = SizeTracker(context.op)

    def visit(context: Context, node: ir.Node) -> Result:
        folded: Result = tracker.visit(node)
        if folded is None and node.op_type in _RULES:
            folded = _RULES[node.op_type](context, node)
        if folded is not None:
            tracker.refined.update([folded] if isinstance(folded, ir.Value) else folded)
        return folded

    return rewrite(context, {node.op_type: visit for node in context.op.nodes()})


def _fold(context: Context, node: ir.Node) -> ir.Value | None:
    if not is_constant(node.inputs[0]):
        return None
    operands = [x for x in node.inputs if x is not None]
    if not can_derive(*operands) or not _TYPES.issuperset(x.dtype for x in operands):
        return None
    result = node.outputs[0]
    shape = static_shape(result)
    if shape is None or result.dtype is None or result.dtype not in _TYPES:
        return None
    if max(math.prod(shape), *map(_elements, operands)) <= SMALL:
        data = _evaluate(node, shape, list(map(small_constant, node.inputs)))
        return None if data is None else context.op.const(data, result.dtype)
    if node.op_type not in TOTAL or len(operands) < len(node.inputs) or _may_overflow(node):
        return None
    if _would_grow(math.prod(shape), result.dtype, operands):
        return None
    function = partial(TOTAL[node.op_type], shape, attributes_of(node))
    return derive(context.op, function, operands, shape, result.dtype)


def _evaluate(node: ir.Node, shape: Sequence[int], arrays: Sequence[Array | None]) -> Array | None:
    """The node's result, or None if it is the runtime's to decide or to refuse."""
    function = TOTAL.get(node.op_type) or PARTIAL[node.op_type]
    dtype = (node.outputs[0].dtype or INT64).numpy()
    try:
        with np.errstate(all="ignore"):
            exact = np.asarray(function(shape, attributes_of(node), *arrays))
            data = exact.astype(dtype)
    except ValueError, IndexError:
        return None
    if _may_overflow(node) and not np.array_equal(data, np.trunc(exact)):
        return None
    return data if data.shape == tuple(shape) else None


def _may_overflow(node: ir.Node) -> bool:
    """A float that is out of an integer type's range has no defined cast."""
    source, result = operand(node, 0).dtype, node.outputs[0].dtype
    return bool(source and result and source.is_floating_point() and result.is_integer())


def _would_grow(elements: int, dtype: ir.DataType, operands: Sequence[ir.Value]) -> bool:
    """Whether a result is larger than its share of the constants that it is computed from."""
    share = sum(x.const_value.nbytes / use_count(x) for x in operands if x.const_value is not None)
    return elements > SMALL and elements * dtype.itemsize > min(share, LARGEST_BYTES)


def _elements(x: ir.Value) -> int:
    return math.prod(static_shape(x) or ())


def _identity(context: Context, node: ir.Node) -> ir.Value | None:
    foldable = is_constant(node.inputs[0]) and not node.outputs[0].is_graph_output()
    return node.inputs[0] if foldable else None


def _split(context: Context, node: ir.Node) -> list[ir.Value] | None:
    x = operand(node, 0)
    if not can_derive(x) or x.dtype not in _TYPES or (_elements(x) > SMALL and use_count(x) > 1):
        return None
    shapes = [shape for result in node.outputs if (shape := static_shape(result)) is not None]
    if len(shapes) < len(node.outputs):
        return None
    axis, start, parts = attribute(node, "axis", 0), 0, []
    for shape in shapes:
        part = partial(np.take, indices=range(start, start := start + shape[axis]), axis=axis)
        parts.append(derive(context.op, part, [x], shape))
    return parts


_RULES: dict[str, Rule] = {
    **dict.fromkeys([*TOTAL, *PARTIAL], _fold),
    "Identity": _identity,
    "Split": _split,
}
