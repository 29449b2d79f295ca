"""Recognises bounds written as Min and Max, which runtimes do not fuse into a convolution.

Max(Min(x, 6), 0)     =>     Clip(x, 0, 6)
Max(x, 0)             =>     Relu(x)
Relu(Clip(x, 0, 6))   =>     Clip(x, 0, 6)

Some devices' fused kernels turn NaN into a bound, which WPT's budgets do not allow of these two.
"""

import math

import onnx_ir as ir

from nnconv.converter.graph.datatypes import FLOATS
from nnconv.converter.passes.framework import Context, for_each
from nnconv.converter.passes.matching import (
    attribute,
    either_way,
    operand,
    optional_operand,
    producer,
    scalar,
    sole_user,
)

_BOUNDS_ARE_OPERANDS = 11


@for_each("Max", "Min", "Relu", changes="nan")
def recognise_clip(context: Context, node: ir.Node) -> ir.Value | None:
    op, outer = context.op, _bound(node)
    if outer is None:
        return None
    x, bound = outer
    if node.op_type != "Min" and bound <= _floor(x):
        return x
    is_upper = node.op_type == "Min"
    first = producer(x, "Max", "Relu") if is_upper else producer(x, "Min")
    inner = _bound(first) if first is not None and sole_user(x) else None
    if inner is None:
        return op.Relu(x) if node.op_type == "Max" and bound == 0 else None
    low, high = (inner[1], bound) if is_upper else (bound, inner[1])
    if low > high:
        return None
    if op.opset < _BOUNDS_ARE_OPERANDS:
        return op.Clip(inner[0], min=low, max=high)
    return op.Clip(inner[0], low, high)


def _floor(x: ir.Value) -> float:
    """A number that `x` is known not to be below."""
    if producer(x, "Relu"):
        return 0.0
    low, high = clip_bounds(node) if (node := producer(x, "Clip")) else (None, None)
    return -math.inf if low is None or high is None else min(low, high)


def clip_bounds(node: ir.Node) -> list[float | None]:
    """A Clip's lower and upper bound, where each is given as a constant."""
    return [
        attribute(node, name, scalar(optional_operand(node, index), operand(node, 0)))
        for index, name in enumerate(("min", "max"), 1)
    ]


def _bound(node: ir.Node) -> tuple[ir.Value, float] | None:
    """The value that a node bounds, and the bound."""
    if node.outputs[0].dtype not in FLOATS:
        return None
    if node.op_type == "Relu":
        return operand(node, 0), 0.0
    bounds = ((x, scalar(other, x)) for x, other in either_way(node))
    return next(((x, bound) for x, bound in bounds if bound is not None), None)
