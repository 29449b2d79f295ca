"""Questions that passes ask about values and nodes, and small edits in place, at any opset."""

from collections.abc import Iterable, Iterator, Sequence

import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter, origin_of
from nnconv.converter.graph.datatypes import INT64, Array
from nnconv.converter.passes.framework import attribute, constant_of, remove_if_unused, use_count

type Sizes = tuple[int | str | None, ...]
"""A shape as ONNX knows it: each dimension is a number, a name, or unknown."""

SMALL = 4096
"""The most elements in a constant that passes look into, or hold in memory."""


def nodes_of(graph: ir.Graph, *op_types: str) -> Iterator[ir.Node]:
    """The graph's nodes of these standard operators, but for those that go while it is read."""
    for node in [node for node in graph if node.op_type in op_types and not node.domain]:
        if node.graph is not None:
            yield node


def producer(x: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The node that computes `x`, if it is one of these standard operators."""
    node = None if x is None else x.producer()
    return node if node is not None and node.op_type in op_types and not node.domain else None


def sole_user(x: ir.Value, *op_types: str) -> ir.Node | None:
    """The one standard node that reads `x`, once, if nothing else can see `x`."""
    if use_count(x) != 1 or x.is_graph_output():
        return None
    ((node, _),) = x.uses()
    if node.domain or node.graph is not x.graph or (op_types and node.op_type not in op_types):
        return None
    return node


def operand(node: ir.Node, index: int) -> ir.Value:
    """An operand that the operator requires."""
    x = node.inputs[index]
    assert x is not None
    return x


def optional_operand(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def either_way(node: ir.Node | None) -> Sequence[tuple[ir.Value, ir.Value]]:
    """The two operands of a commutative node, in both orders."""
    if node is None or len(node.inputs) != 2:
        return ()
    a, b = operand(node, 0), operand(node, 1)
    return (a, b), (b, a)


def is_constant(x: ir.Value | None) -> bool:
    """Whether `constant_of` would give data. Nothing is loaded."""
    return x is not None and x.const_value is not None and not x.is_graph_input()


def small_constant(x: ir.Value | None, limit: int = SMALL) -> Array | None:
    if x is None or x.const_value is None or x.const_value.size > limit:
        return None
    return constant_of(x)


def dims(x: ir.Value | None) -> Sizes | None:
    return None if x is None or x.shape is None else sizes_in(x.shape)


def sizes_in(shape: ir.Shape) -> Sizes:
    return tuple(dim if isinstance(dim, int) else dim.value for dim in shape.dims)


def static_shape(x: ir.Value | None) -> tuple[int, ...] | None:
    return (
        x.shape.numpy() if x is not None and x.shape is not None and x.shape.is_static() else None
    )


def rank(x: ir.Value | None) -> int | None:
    return None if x is None or x.shape is None else len(x.shape)


def same_shape(a: ir.Value, b: ir.Value) -> bool:
    """Whether two values are known to have one shape."""
    sizes = dims(a)
    return sizes is not None and None not in sizes and sizes == dims(b)


def ints(
    node: ir.Node, name: str, index: int, default: Iterable[int] | None = None
) -> list[int] | None:
    """An argument that old opsets keep in an attribute, and new ones in an operand.

    Gives `default` if it is left out, and None if it is computed when the model runs.
    """
    x = optional_operand(node, index)
    if x is None:
        listed = attribute(node, name, default)
        return None if listed is None else list(listed)
    data = small_constant(x)
    return None if data is None else [int(number) for number in data.flat]


def slice_cuts(node: ir.Node) -> list[tuple[int, int, int, int]] | None:
    """A Slice's `(axis, start, end, step)` for each axis that it names, if all are constants."""
    starts, ends = ints(node, "starts", 1), ints(node, "ends", 2)
    count = len(starts or ())
    axes, steps = ints(node, "axes", 3, range(count)), ints(node, "steps", 4, [1] * count)
    if starts is None or ends is None or axes is None or steps is None or 0 in steps:
        return None
    return list(zip(axes, starts, ends, steps, strict=False))


def set_ints(op: Emitter, node: ir.Node, name: str, index: int, numbers: Iterable[int]) -> None:
    """Change an argument that `ints` reads. One that was left out becomes an operand."""
    if name in node.attributes:
        node.attributes[name] = ir.AttrInt64s(name, list(numbers))
    else:
        old = optional_operand(node, index)
        set_operand(node, index, op.const(list(numbers), (old and old.dtype) or INT64))


def set_operand(node: ir.Node, index: int, x: ir.Value) -> None:
    """Change an operand, and remove the nodes that only the old one needed."""
    old = optional_operand(node, index)
    node.resize_inputs(max(index + 1, len(node.inputs)))
    node.replace_input_with(index, x)
    if old is not None and (source := old.producer()) is not None:
        remove_if_unused(source)


def emit_before(op: Emitter, node: ir.Node) -> None:
    """Put the next new nodes in front of `node`, and name them after its source operator."""
    op.anchor, op.origin = node, origin_of(node)
