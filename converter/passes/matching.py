"""Questions that passes ask about values and nodes, at any opset."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, cast

import onnx_ir as ir

from nnconv.converter.graph.datatypes import Array

type Sizes = tuple[int | str | None, ...]
"""A shape as ONNX knows it: each dimension is a number, a name, or unknown."""

SMALL = 4096
"""The most elements in a constant that passes look into, or hold in memory."""


def use_count(x: ir.Value) -> int:
    """`len(x.uses())` without the copy, which would make passes quadratic in a value's users."""
    return len(x._uses)


def constant_of(x: ir.Value | None) -> Array | None:
    """The data of a constant. An initializer that is also an input can be overridden: not one."""
    tensor = None if x is None or x.is_graph_input() else x.const_value
    return None if tensor is None else tensor.numpy()


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    found = node.attributes.get(name)
    return default if found is None else found.value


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


def operands(node: ir.Node) -> Sequence[ir.Value]:
    """The inputs of a node that has no optional ones."""
    return cast(Sequence[ir.Value], node.inputs)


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


def scalar(constant: ir.Value | None, beside: ir.Value) -> float | None:
    """A finite constant of one element, which leaves the shape of `beside` as it is."""
    data = small_constant(constant, 1)
    if data is None or not data.size or data.ndim > (rank(beside) or 0):
        return None
    number = float(data.item())
    return number if math.isfinite(number) else None


def dims(x: ir.Value | None) -> Sizes | None:
    return None if x is None or x.shape is None else sizes_in(x.shape)


def sizes_in(shape: ir.Shape) -> Sizes:
    return tuple(dim if isinstance(dim, int) else dim.value for dim in shape.dims)


def static_shape(x: ir.Value | None) -> tuple[int, ...] | None:
    if x is None or x.shape is None:
        return None
    sizes: tuple[Any, ...] = x.shape.dims
    return None if ir.SymbolicDim in map(type, sizes) else sizes


def sizes_of(x: ir.Value) -> tuple[int, ...]:
    """The shape of a value that is known to have a static one."""
    assert x.shape is not None
    return x.shape.numpy()


def rank(x: ir.Value | None) -> int | None:
    return None if x is None or x.shape is None else len(x.shape)


def same_shape(a: ir.Value, b: ir.Value) -> bool:
    """Whether two values are known to have one shape."""
    sizes = dims(a)
    return sizes is not None and None not in sizes and sizes == dims(b)


def fits_into(shape: Sequence[int], sizes: Sizes) -> bool:
    """Whether broadcasting with `shape` leaves `sizes` as they are."""
    pairs = zip(shape[::-1], sizes[::-1], strict=False)
    return len(shape) <= len(sizes) and all(size in (1, own) for size, own in pairs)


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


def reduced_axes(node: ir.Node) -> list[int] | None:
    """The axes of a reduction, sorted and from 0, or None if they are not known."""
    x, axes = operands(node)[0], ints(node, "axes", 1, ())
    if x.shape is None or axes is None:
        return None
    if not axes and not attribute(node, "noop_with_empty_axes"):
        return list(range(len(x.shape)))
    return sorted({axis % len(x.shape) for axis in axes})


def data_position(node: ir.Node) -> int:
    """The operand that decides which kernel runs."""
    return 1 if node.op_type == "Where" else 0


def data_type_of(node: ir.Node) -> ir.DataType | None:
    """The type that a node computes on."""
    x = optional_operand(node, data_position(node))
    return x.dtype if x is not None and isinstance(x.type, ir.TensorType) else None
