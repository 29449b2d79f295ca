"""Small questions about a node, and ways to emit it again, that the fitting rules share."""

from collections.abc import Sequence
from typing import Any, cast

import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.passes.framework import attribute
from nnconv.converter.passes.matching import ints, optional_operand

# The operand that decides which kernel runs, where that is not the first.
_DATA_OPERAND = {"Where": 1}


def data_position(node: ir.Node) -> int:
    return _DATA_OPERAND.get(node.op_type, 0)


def data_type_of(node: ir.Node) -> ir.DataType | None:
    """The type that a node computes on."""
    x = optional_operand(node, data_position(node))
    return x.dtype if x is not None and isinstance(x.type, ir.TensorType) else None


def operands(node: ir.Node) -> Sequence[Value]:
    """The inputs of a node that has no optional ones."""
    return cast(Sequence[Value], node.inputs)


def again(op: Emitter, node: ir.Node, *inputs: Any, **changes: Any) -> list[Value]:
    """The same operator on other inputs. `changes` override its attributes."""
    return op.multi(node.op_type, len(node.outputs), *inputs, **{**node.attributes, **changes})


def with_pads(op: Emitter, x: Value, pads: Sequence[int]) -> Value:
    """`x` with a convolution's or pool's `pads` written out as zeros."""
    count = len(pads) // 2
    return op.Pad(x, [0, 0, *pads[:count], 0, 0, *pads[count:]])


def refined_quotient(op: Emitter, a: Value, b: Value) -> Value:
    """`a / b` to the last bit, on a runtime that multiplies by 1 / b but fuses a Mul and an Add."""
    estimate = op.Div(a, b)
    refined = op.Add(estimate, op.Div(op.Add(op.Mul(estimate, op.Neg(b)), a), b))
    return op.Where(op.IsNaN(refined), estimate, refined)


def reduced_axes(node: ir.Node) -> list[int] | None:
    """The axes of a reduction, sorted and from 0, or None if they are not known."""
    x, axes = operands(node)[0], ints(node, "axes", 1, ())
    if x.shape is None or axes is None:
        return None
    if not axes and not attribute(node, "noop_with_empty_axes"):
        return list(range(len(x.shape)))
    return sorted({axis % len(x.shape) for axis in axes})


def sizes_of(x: Value) -> tuple[int, ...]:
    """The shape of a value that is known to have a static one."""
    assert x.shape is not None
    return x.shape.numpy()
