"""Computes only the first or last row, where nothing else of a result is read.

A classifier reads one token of its last layer, and a generator the logits of the last token.

x[B, L, K] -> MatMul -> Gelu -> MatMul -> Gather(0, axis 1)
=>   x -> Slice(0:1, axis 1) -> MatMul -> Gelu -> MatMul -> Gather(0, axis 1)

These two rows are also the right ones of an operand that is broadcast along the axis.
"""

from collections import Counter
from typing import NamedTuple

import onnx_ir as ir

from nnconv.converter.emit.traits import ELEMENTWISE, REDUCTIONS
from nnconv.converter.graph.datatypes import FLOATS
from nnconv.converter.passes.framework import Context, emit_before, walk
from nnconv.converter.passes.matching import (
    attribute,
    dims,
    operand,
    rank,
    reduced_axes,
    slice_cuts,
    small_constant,
    use_count,
)

_FIRST_OPSET = 10
_END = 2**63 - 1


class _Row(NamedTuple):
    axis: int
    """Counted from the end, as broadcasting does."""
    start: int
    end: int


def select_rows_early(context: Context) -> int:
    op, changes = context.op, 0
    for selection in walk(op, "Gather", "Slice") if op.opset >= _FIRST_OPSET else ():
        if (row := _row_of(selection)) is None:
            continue
        region = _only_for(selection, row.axis)
        if not any(node.op_type == "MatMul" for node in region):
            continue
        for node in region:
            emit_before(op, node)
            for index, x in _operands_with_rows(node, row.axis):
                if x.producer() not in region:
                    node.replace_input_with(
                        index, op.Slice(x, [row.start], [row.end], [(rank(x) or 0) + row.axis])
                    )
        for node in region:
            sizes = list(dims(node.outputs[0]) or ())
            sizes[row.axis] = 1 if isinstance(sizes[row.axis], int) else None
            node.outputs[0].shape = ir.Shape(sizes, frozen=True)
        changes += 1
    return changes


def _row_of(selection: ir.Node) -> _Row | None:
    sizes = dims(selection.inputs[0]) or ()
    if selection.op_type == "Gather":
        index, axis = small_constant(selection.inputs[1], 1), attribute(selection, "axis", 0)
        start = int(index.item()) if index is not None and index.size else None
    else:
        match slice_cuts(selection):
            case [(axis, start, end, 1)] if (start, end) == (0, 1) or (
                start == -1 and end >= 2**31 - 1
            ):
                pass
            case _:
                return None
    if not sizes or start not in (0, -1) or sizes[axis] in (0, 1):
        return None
    return _Row(axis % len(sizes) - len(sizes), start or 0, _END if start else 1)


def _only_for(selection: ir.Node, axis: int) -> dict[ir.Node, None]:
    """The nodes that work row by row, and whose results nothing but the selection needs."""
    region: dict[ir.Node, None] = {}
    uses: Counter[ir.Value] = Counter()
    pending = [operand(selection, 0)]
    while pending:
        uses[x := pending.pop()] += 1
        node = x.producer()
        if node is None or uses[x] < use_count(x) or x.is_graph_output():
            continue
        if _works_by_rows(node, axis):
            region[node] = None
            pending += (y for _, y in _operands_with_rows(node, axis))
    return region


def _operands_with_rows(node: ir.Node, axis: int) -> list[tuple[int, ir.Value]]:
    inputs = node.inputs[:1] if node.op_type == "MatMul" else node.inputs
    return [
        (index, x)
        for index, x in enumerate(inputs)
        if x is not None and (rank(x) or 0) >= -axis and (dims(x) or ())[axis] != 1
    ]


def _works_by_rows(node: ir.Node, axis: int) -> bool:
    if (
        node.domain
        or len(node.outputs) > 1
        or any(x and x.shape is None for x in (*node.inputs, *node.outputs))
    ):
        return False
    count = rank(node.outputs[0]) or 1
    if node.op_type in REDUCTIONS:
        axes = reduced_axes(node)
        return bool(attribute(node, "keepdims", 1) and axes and count + axis not in axes)
    match node.op_type:
        case "MatMul":
            return axis < -1 and rank(node.inputs[1]) == 2
        case "LayerNormalization" | "RMSNormalization":
            return bool(count + axis < attribute(node, "axis", -1) % count)
        case "Cast":  # runtimes cannot slice the narrowest types
            return operand(node, 0).dtype in FLOATS
    return node.op_type in ELEMENTWISE
