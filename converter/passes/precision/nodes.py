"""What the float16 passes ask of nodes, and the pieces that they write, from opset 9 on."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit import traits
from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.inference import schema_of
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.framework import (
    emit_before,
    remove_if_unused,
    remove_unused_constants,
    walk,
)
from nnconv.converter.passes.matching import (
    attribute,
    dims,
    either_way,
    ints,
    is_constant,
    operand,
    optional_operand,
    producer,
    rank,
    scalar,
)
from nnconv.converter.passes.patterns.matcher import Op

REARRANGING = traits.RESHAPES | {"Expand", "Tile", "Transpose"}
"""Their result holds every element of their first operand, and no other."""
_MERGING = frozenset({"Concat", "Pad", "ScatterElements", "ScatterND", "Trilu", "Where"})
PICKING = traits.MOVING - _MERGING
"""Their results hold only elements of their first operand."""

PARAMETERS = {
    **dict.fromkeys(["DequantizeLinear", "QuantizeLinear", "Upsample"], (1,)),
    **dict.fromkeys(["QLinearConv", "QLinearMatMul"], (1, 4, 6)),
    "NonMaxSuppression": (3, 4),
    "OneHot": (0, 1),
    "Range": (0, 1, 2),
    "Resize": (1, 2),
}
"""Float operands that configure a kernel, and that no device rounds as it does data."""

OLDEST_OPSET = 9
"""The passes need Where."""
_FLOAT_EQUAL_OPSET = 11
_SQUARES = Op("Mul", "x", "x"), Op("Pow", "x", 2)


def float32_nodes(op: Emitter, *op_types: str) -> Iterator[ir.Node]:
    """The walk over these operators' nodes on float32 data, in every graph."""
    for node in walk(op, *op_types, nested=True):
        if any(x and x.dtype == FLOAT32 for x in (*node.inputs[:1], *node.outputs[:1])):
            yield node


def move_to(op: Emitter, node: ir.Node) -> None:
    """`emit_before`, for a node of any graph."""
    assert node.graph is not None
    op.graph = node.graph
    emit_before(op, node)


def remove_unused(model: ir.Model) -> None:
    for node in [*model.graph.all_nodes()]:
        remove_if_unused(node)
    for graph in model.graphs():
        remove_unused_constants(graph)


def rename_outputs(op: Emitter, convert: Callable[[Value], Value]) -> None:
    """Put `convert(x)` in the place of each output `x` of the emitter's graph, under its name."""
    op.anchor = None
    for index, old in enumerate([*op.graph.outputs]):
        if old.producer() is not None and op.graph.outputs[index] is old:
            new = convert(old)
            if new is not old:
                new.name, old.name, new.shape = old.name, op.fresh_name("result"), old.shape
                for position in [i for i, x in enumerate(op.graph.outputs) if x is old]:
                    op.graph.outputs[position] = new


def has_body(node: ir.Node) -> bool:
    return any(x.type is ir.AttributeType.GRAPH for x in node.attributes.values())


def maker(x: Value) -> ir.Node:
    node = x.producer()
    assert node is not None
    return node


def known_in_advance(graph: ir.Graph) -> set[Value]:
    """The values that follow from constants and shapes alone. A compiler computes them itself."""
    known: set[Value] = set()
    for node in graph.all_nodes():
        is_fixed = all(x is None or x in known or is_constant(x) for x in node.inputs)
        if node.op_type in traits.SHAPE_READERS or (is_fixed and not has_body(node)):
            known.update(node.outputs)
    return known


class Reduction(NamedTuple):
    x: Value
    axes: Sequence[int]
    """Empty for all of them."""
    keeps: bool

    @property
    def length(self) -> int | None:
        """The number of elements in each result, if it is fixed."""
        sizes = dims(self.x)
        chosen = [None] if sizes is None else [sizes[axis] for axis in self.axes] or sizes
        numbers = [size for size in chosen if isinstance(size, int) and size]
        return math.prod(numbers) if len(numbers) == len(chosen) else None

    def of(self, op: Emitter, op_type: str, x: Value, keeps: bool | None = None) -> Value:
        """Reduce another value over the same axes."""
        keepdims, axes = self.keeps if keeps is None else keeps, list(self.axes) or None
        if "axes" in schema_of(op_type, op.opset).attributes:
            return op.emit(op_type, x, axes=axes, keepdims=keepdims)
        return op.emit(op_type, x, axes, keepdims=keepdims)


def reduction(x: Value | None, *op_types: str) -> Reduction | None:
    """The reduction that gives `x`, if it is one of these. A global pool is a ReduceMean."""
    if einsum := producer(x, "Einsum"):
        kind = "ReduceSumSquare" if einsum.inputs[1:] else "ReduceSum"
        return _summed(einsum) if kind in op_types else None
    if "ReduceMean" in op_types and (pool := producer(x, "GlobalAveragePool")):
        spatial = range(2, rank(pool.inputs[0]) or 0)
        return Reduction(operand(pool, 0), [*spatial], True) if spatial else None
    node = producer(x, *op_types)
    axes = None if node is None else ints(node, "axes", 1, ())
    if node is None or axes is None or (not axes and attribute(node, "noop_with_empty_axes")):
        return None
    return Reduction(operand(node, 0), axes, bool(attribute(node, "keepdims", 1)))


def _summed(einsum: ir.Node) -> Reduction | None:
    """For `ij->i` of one value, or `ij,ij->i` of the same value twice."""
    x, equation = operand(einsum, 0), attribute(einsum, "equation")
    given, arrow, kept = equation.replace(" ", "").replace("...", ".").partition("->")
    labels, *others = given.split(",")
    if (others and (others != [labels] or einsum.inputs[1] is not x)) or not (arrow or others):
        return None
    dropped = [i for i, label in enumerate(labels) if label not in f"{kept}."]
    rest = "".join(label for i, label in enumerate(labels) if i not in dropped)
    if not dropped or len({*labels}) < len(labels) or (arrow and rest != kept):
        return None
    return Reduction(x, [i - len(labels) * ("." in labels[:i]) for i in dropped], False)


def squared(value: Value) -> Value | None:
    """The `x` of `x * x` or `x ** 2`."""
    return next((found["x"] for square in _SQUARES for found in square.matches(value)), None)


class Epsilon(NamedTuple):
    """`x + size` or `max(x, size)`, which keeps a divisor from 0."""

    x: Value
    op_type: str
    size: float


def epsilon(value: Value) -> Epsilon | None:
    node = producer(value, "Add", "Max", "Clip", "Relu")
    if node is None:
        return None
    x, found = operand(node, 0), None
    if node.op_type == "Relu":
        found = Epsilon(x, "Max", 0.0)
    elif node.op_type == "Clip":
        low = attribute(node, "min", scalar(optional_operand(node, 1), x))
        high = attribute(node, "max", math.inf)
        if (given := optional_operand(node, 2)) is not None:
            high = scalar(given, x) or 0
        found = Epsilon(x, "Max", low) if low is not None and high > 1e38 else None
    else:
        for x, other in either_way(node):
            if (size := scalar(other, x)) is not None:
                found = Epsilon(x, node.op_type, size)
    return found if found and found.size >= 0 else None


def is_zero(op: Emitter, x: Value) -> Value:
    if op.opset < _FLOAT_EQUAL_OPSET:
        return op.Not(op.Greater(op.Abs(x), 0.0))
    return op.Equal(x, 0.0)
