"""Integer operators, written with others that are exact over the whole range and never trap."""

from functools import partial, reduce

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import INT32, INT64, UINT32, UINT64
from nnconv.converter.passes.fitting.retyping import converted, limits, on_other_type
from nnconv.converter.passes.framework import Context, again
from nnconv.converter.passes.matching import (
    attribute,
    constant_of,
    data_type_of,
    operands,
    reduced_axes,
    small_constant,
)

_PAIRWISE = {"ReduceProd": "Mul", "ReduceMax": "Max", "ReduceMin": "Min", "ReduceSum": "Add"}
_SIGNED_TWIN = {UINT32: INT32, UINT64: INT64}


def divide_without_traps(context: Context, node: ir.Node) -> Value | None:
    """Div and Mod that never see 0 or -1 as a divisor. x / 0 is 0, and INT_MIN / -1 wraps."""
    op, (a, b) = context.op, operands(node)
    traps = [0, -1] if op.dtype(a).is_signed() else [0]
    divisor = constant_of(b)
    if divisor is not None and not np.isin(divisor, traps).any():
        return None
    trapping = op.Cast(reduce(op.Or, [op.Equal(b, trap) for trap in traps]), to=op.dtype(a))
    # 0 where the divisor is safe, and b - 1 where it is not.
    excess = op.Mul(trapping, op.Sub(b, 1))
    (result,) = again(op, node, a, op.Sub(b, excess))
    return op.Mul(result, op.Add(excess, 1)) if node.op_type == "Div" else result


def power_by_squaring(context: Context, node: ir.Node) -> Value | None:
    """Pow as multiplications, which wrap. A negative power is the truncated reciprocal."""
    op, (base, exponent) = context.op, operands(node)
    dtype = op.dtype(base)
    if exponent.dtype != dtype or not dtype.is_integer():
        return None
    known = constant_of(exponent)
    small = known is not None and known.size > 0 and known.min() >= 0
    bits = max(int(known.max()).bit_length(), 1) if small and known is not None else dtype.bitwidth
    factors, square, rest = [], base, exponent
    for bit in range(bits):
        if bit:
            square = op.Mul(square, square)
        half = op.Div(rest, 2)
        factors.append(op.Where(op.Equal(op.Add(half, half), rest), op.const(1, dtype), square))
        rest = half
    power = reduce(op.Mul, factors)
    if small or not dtype.is_signed():
        return power
    is_unit = op.Or(op.Equal(base, 1), op.Equal(base, -1))
    return op.Where(op.Or(is_unit, op.GreaterOrEqual(exponent, 0)), power, op.const(0, dtype))


def sum_by_scanning(context: Context, node: ir.Node) -> Value | None:
    """ReduceSum as the last element of a running sum."""
    op, x, axes = context.op, operands(node)[0], reduced_axes(node)
    if axes is None:
        return None
    for axis in axes:
        size = op.shape(x)[axis]
        if not isinstance(size, int) or size == 0:
            x = op.Pad(x, [1, 0], None, op.const([axis], INT64))
        x = op.Gather(op.CumSum(x, op.const(axis, INT64)), op.const([-1], INT64), axis=axis)
    return _without_axes(op, node, x, axes)


def reduce_by_halving(context: Context, node: ir.Node) -> Value | None:
    """A product, sum, maximum or minimum as a tree of pairs, for axes whose sizes are known."""
    op, x, axes = context.op, operands(node)[0], reduced_axes(node)
    if axes is None:
        return None
    sizes = [op.shape(x)[axis] for axis in axes]
    if not all(isinstance(size, int) and size for size in sizes):
        return None
    combine = partial(op.emit, _PAIRWISE[node.op_type])
    for axis, size in zip(axes, sizes, strict=True):
        odd_ones = []
        while isinstance(size, int) and size > 1:
            size, odd = divmod(size, 2)
            a, b, *last = op.multi("Split", 2 + odd, x, [size, size, 1][: 2 + odd], axis=axis)
            x = combine(a, b)
            odd_ones += last
        x = reduce(combine, odd_ones, x)
    return _without_axes(op, node, x, axes)


def order_as_signed(context: Context, node: ir.Node) -> list[Value] | None:
    """Orders unsigned integers as the signed ones that lie half their range lower."""
    op, dtype = context.op, data_type_of(node)
    if dtype not in _SIGNED_TWIN:
        return None
    twin = _SIGNED_TWIN[dtype]
    offset = limits(twin)[0]

    def lowered(x: Value) -> Value:
        signed = converted(op, x, twin)
        data = small_constant(signed)
        return op.Add(signed, offset) if data is None else op.const(data ^ offset, twin)

    return on_other_type(op, node, lowered, lambda y: op.Cast(op.Add(y, offset), to=dtype))


def divide_as_signed(context: Context, node: ir.Node) -> Value | None:
    """Unsigned Div: half the dividend fits the signed type, and the last bit is tried."""
    op, (a, b) = context.op, operands(node)
    dtype = op.dtype(a)
    if dtype not in _SIGNED_TWIN:
        return None
    twin = _SIGNED_TWIN[dtype]
    even, divisor = op.BitwiseAnd(converted(op, a, twin), -2), converted(op, b, twin)
    half = op.BitwiseAnd(op.Div(even, 2), limits(twin)[1])
    doubled = op.Mul(op.Div(half, op.Max(divisor, 1)), 2)
    quotient = op.Cast(op.Where(op.Greater(divisor, 0), doubled, op.const(0, twin)), to=dtype)
    once_more = op.GreaterOrEqual(op.Sub(a, op.Mul(quotient, b)), b)
    return op.Add(quotient, op.Cast(op.And(once_more, op.Not(op.Equal(divisor, 0))), to=dtype))


def remainder(context: Context, node: ir.Node) -> Value | None:
    """Mod through Div. Unless `fmod` is set, the result has the divisor's sign."""
    op, (a, b) = context.op, operands(node)
    if not op.dtype(a).is_integer():
        return None
    rest = op.Sub(a, op.Mul(op.Div(a, b), b))
    if attribute(node, "fmod") or not op.dtype(a).is_signed():
        return rest
    return op.Where(op.Less(op.Mul(op.Sign(rest), op.Sign(b)), 0), op.Add(rest, b), rest)


def refine_quotient(context: Context, node: ir.Node) -> Value:
    """An exact 32-bit Div, from a kernel whose operands are rounded to float32."""
    op, (a, b) = context.op, operands(node)
    # The first remainder is small, or less than twice the divisor. The second quotient is then
    # exact, or one too far from zero, which leaves a remainder of the wrong sign.
    estimate = op.Div(a, b)
    estimate = op.Add(estimate, op.Div(op.Sub(a, op.Mul(estimate, b)), b))
    rest = op.Sub(a, op.Mul(estimate, b))
    overshot = op.Less(op.Mul(op.Sign(rest), op.Sign(a)), 0)
    return op.Where(overshot, op.Sub(estimate, op.Mul(op.Sign(a), op.Sign(b))), estimate)


def _without_axes(op: Emitter, node: ir.Node, x: Value, axes: list[int]) -> Value:
    return x if attribute(node, "keepdims", 1) or not axes else op.Squeeze(x, axes)
