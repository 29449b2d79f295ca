"""Merges transposes that follow each other, and drops those of which only the shape is read.

x -> Transpose(0,3,1,2) -> Transpose(0,2,3,1) -> y     =>     x -> y
x -> Transpose -> Shape                                =>     x -> Shape -> Gather
"""

from collections.abc import Sequence

import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.traits import RESHAPES
from nnconv.converter.graph.datatypes import INT64
from nnconv.converter.passes.framework import Context, rewrite
from nnconv.converter.passes.matching import (
    Sizes,
    attribute,
    dims,
    operand,
    producer,
    rank,
    use_count,
)

type Permutation = tuple[int, ...]
"""As in ONNX and NumPy: axis `i` of the result is axis `permutation[i]` of the operand."""


_MOST_READERS = 16


def merge_transposes(context: Context) -> int:
    return rewrite(context, {"Transpose": _merge, "Shape": _shape_of_operand})


def _merge(context: Context, node: ir.Node) -> ir.Value | None:
    x, permutation = operand(node, 0), permutation_of(node)
    if permutation is None or not (producer(x, "Transpose") or is_identity(permutation)):
        return None
    return transposed(context.op, x, permutation)


def _shape_of_operand(context: Context, node: ir.Node) -> ir.Value | None:
    op, x = context.op, operand(node, 0)
    first = x.producer()
    permutation = permutation_of(first)
    if first is None or permutation is None or x.is_graph_output() or use_count(x) > _MOST_READERS:
        return None
    if any(reader.op_type != "Shape" for reader in x.consumers()):
        return None
    axes = permutation[attribute(node, "start") : attribute(node, "end")]
    return op.Gather(op.Shape(first.inputs[0]), op.const(axes, INT64))


def transposed(op: Emitter, x: ir.Value, permutation: Permutation) -> ir.Value:
    """`x` with its axes reordered, skipping the transpose that `x` comes from."""
    first = producer(x, "Transpose")
    if first is not None and (earlier := permutation_of(first)) is not None:
        x, permutation = operand(first, 0), compose(earlier, permutation)
    return op.transpose(x, permutation)


def permutation_of(node: ir.Node | None) -> Permutation | None:
    """A transpose's permutation. None for any other node, or if it depends on an unknown rank."""
    if node is None or node.op_type != "Transpose" or node.domain:
        return None
    if (listed := attribute(node, "perm")) is not None:
        return tuple(listed)
    count = rank(node.inputs[0])
    return None if count is None else tuple(reversed(range(count)))


def compose(first: Permutation, then: Permutation) -> Permutation:
    return tuple(first[axis] for axis in then)


def invert(permutation: Permutation) -> Permutation:
    return tuple(map(permutation.index, range(len(permutation))))


def is_identity(permutation: Sequence[int]) -> bool:
    return list(permutation) == sorted(permutation)


def moves_no_data(sizes: Sizes | None, permutation: Permutation) -> bool:
    """Whether only axes of size 1 change places."""
    return sizes is not None and is_identity([axis for axis in permutation if sizes[axis] != 1])


def is_view(node: ir.Node) -> bool:
    """Whether a node changes only the shape: a reshape, or a Transpose that moves no data."""
    if (permutation := permutation_of(node)) is None:
        return node.op_type in RESHAPES
    return moves_no_data(dims(node.inputs[0]), permutation)
