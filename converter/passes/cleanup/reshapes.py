"""Merges a run of operators that change only a tensor's shape.

x -> Unsqueeze -> Transpose(of axes of size 1) -> Reshape -> y     =>     x -> Reshape -> y
sizes -> Slice(1:2) -> Reshape([])                             =>     sizes -> Gather(1)
"""

import math

import onnx_ir as ir

from nnconv.converter.emit.traits import RESHAPES
from nnconv.converter.passes.framework import Context, for_each
from nnconv.converter.passes.layout.transposes import is_view
from nnconv.converter.passes.matching import (
    dims,
    ints,
    operand,
    producer,
    same_shape,
    sole_user,
    static_shape,
)

_VIEWS = RESHAPES - {"Identity"} | {"Expand", "Transpose"}
# On more than this, Slice's faster copying outweighs the node that Gather saves.
_LARGEST_GATHERED = 64


@for_each(*_VIEWS)
def merge_reshapes(context: Context, node: ir.Node) -> ir.Value | None:
    if (piece := producer(node.inputs[0], "Slice")) is not None and _is_view(node):
        return _one_index(context, piece, node.outputs[0])
    first = producer(node.inputs[0], *_VIEWS)
    if first is None or not (_is_view(first) and _is_view(node)):
        return None
    x, result = operand(first, 0), node.outputs[0]
    if same_shape(x, result):
        return x
    sizes = dims(result)
    # Reshape can work out one size, and reads a size of 0 as "keep the operand's".
    if sizes is None or 0 in sizes or sum(not isinstance(size, int) for size in sizes) > 1:
        return None
    wanted = [size if isinstance(size, int) else -1 for size in sizes]
    return context.op.Reshape(x, context.op.const(wanted, ir.DataType.INT64))


def _one_index(context: Context, piece: ir.Node, result: ir.Value) -> ir.Value | None:
    """A Slice of one index of a small tensor, if `result` is that without the sliced axis."""
    op, x = context.op, operand(piece, 0)
    sizes = dims(x) or ()
    if None in sizes or math.prod(n for n in sizes if isinstance(n, int)) > _LARGEST_GATHERED:
        return None
    match ints(piece, "starts", 1), ints(piece, "axes", 3, [0]):
        case [start], [axis] if sizes and sole_user(piece.outputs[0]):
            rest = list(sizes)
            length, taken = rest.pop(axis), (dims(piece.outputs[0]) or sizes)[axis]
            if not isinstance(length, int) or not -length <= start < length:
                return None
            if taken == 1 and dims(result) == tuple(rest):
                index = op.const(start % length, ir.DataType.INT64)
                return op.Gather(x, index, axis=axis % len(sizes))
    return None


def _is_view(node: ir.Node) -> bool:
    if node.op_type == "Expand":
        before, after = static_shape(node.inputs[0]), static_shape(node.outputs[0])
        return before is not None and after is not None and math.prod(before) == math.prod(after)
    return is_view(node)
