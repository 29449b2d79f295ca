"""Ways around the Hexagon NPU's float kernels that are wrong for part of their range.

Its float16 has no infinity and no NaN: those bit patterns are numbers, up to 131008.
"""

import math

import numpy as np

from nnconv.plugins.api import (
    FLOATS,
    Array,
    Context,
    Emitter,
    Node,
    Value,
    again,
    attribute,
    constant_of,
    operands,
    optional_operand,
    producer,
    reduced_axes,
    sizes_of,
    static_shape,
)
from nnconv.plugins.backends.ort.qnn.quantized import unless_grouped
from nnconv.plugins.backends.ort.qnn.version import fault
from nnconv.plugins.backends.ort.workarounds.barriers import barrier

_SMALLEST, _LARGEST = 2.0**-24, 65504.0
_SMALLEST_NORMAL, _TINY_WEIGHT = 2.0**-14, 2.0**-10
_EXP_UNDERFLOWS, _EXP_OVERFLOWS = -20.0, 12.0
_SMALLEST_DIVISOR, _LARGEST_DIVISOR = 2.0**-14, 2.0**13
_MOST_SQUARES_SUMMED = 2**15
_SIGMOID_IS_ONE, _ERF_IS_ONE = 9.0, 3.5
# erf(x) = tanh(x * p(x^2)), and log(1 + e) = e * p(e) on [0, 1]: fits from the lowest power up.
_ERF = (1.1281, 0.10408, -0.0017865)
_LOG1P = (0.99994, -0.49703, 0.30656, -0.15784, 0.041551)


@fault("Exp", FLOATS, "beyond ±88 it gives arbitrary numbers")
@unless_grouped
def exp_of_clipped(context: Context, node: Node) -> Value:
    op, (x,) = context.op, operands(node)
    return op.Exp(op.Clip(x, _EXP_UNDERFLOWS, _EXP_OVERFLOWS))


@fault("Log", FLOATS, "the logarithm of 0 is -7.6")
@unless_grouped
def log_of_positive(context: Context, node: Node) -> Value:
    return context.op.Log(context.op.Clip(operands(node)[0], _SMALLEST, _LARGEST))


@fault("Div", FLOATS, "it multiplies by a float16 reciprocal, so 60000 / 30000 is 0")
@unless_grouped
def divide_in_range(context: Context, node: Node) -> Value | None:
    """Both operands, scaled by a power of two that brings the divisor's reciprocal into range."""
    op, (a, b) = context.op, operands(node)
    if producer(b, "Sqrt") or _is_in_range(constant_of(b)):
        return None
    size = op.Abs(b)
    scale = op.Where(op.Less(size, _SMALLEST_DIVISOR), 2.0**10, op.const(1, b.dtype))
    scale = op.Where(op.Greater(size, _LARGEST_DIVISOR), 2.0**-4, scale)
    return op.Div(op.Mul(a, scale), op.Mul(b, scale))


def _is_in_range(divisor: Array | None) -> bool:
    return divisor is not None and bool(
        ((abs(divisor) >= _SMALLEST_DIVISOR) & (abs(divisor) <= _LARGEST_DIVISOR)).all()
    )


@fault("Sigmoid", FLOATS, "small results are off by 0.0005")
@unless_grouped
def sigmoid_with_its_tail(context: Context, node: Node) -> Value:
    op = context.op
    e = op.Exp(op.Min(operands(node)[0], _SIGMOID_IS_ONE))
    return op.Mul(e, op.Reciprocal(op.Add(e, 1.0)))


@fault("Elu", FLOATS, "near 0 it is off by 0.0002")
@unless_grouped
def elu_by_tanh(context: Context, node: Node) -> Value | None:
    """exp(x) - 1 = 2t / (1 - t), with t = tanh(x / 2). Only WebNN's budgets ask for it."""
    if context.may_change.tails:
        return None
    op, (x,) = context.op, operands(node)
    t = op.Tanh(op.Mul(op.Min(x, 0.0), 0.5))
    below = op.Mul(t, op.Reciprocal(op.Sub(1.0, t)))
    return op.Add(op.Relu(x), op.Mul(below, 2 * attribute(node, "alpha", 1.0)))


@fault("HardSwish", FLOATS, "it is off by 0.005")
@unless_grouped
def hard_swish_by_clipping(context: Context, node: Node) -> Value:
    op, (x,) = context.op, operands(node)
    return op.Mul(x, op.Mul(op.Clip(op.Add(x, 3.0), 0.0, 6.0), 1 / 6))


@fault("Conv Gemm", FLOATS, "a subnormal bias is off by 0.00003")
@unless_grouped
def add_tiny_bias_apart(context: Context, node: Node) -> Value | None:
    """Only where a channel's weights are as tiny: elsewhere the error is lost in rounding."""
    op, (x, weights, *_), bias = context.op, operands(node), optional_operand(node, 2)
    shifts = constant_of(bias)
    if shifts is None or shifts.ndim != 1:
        return None
    is_tiny = (shifts != 0) & (abs(shifts) < _SMALLEST_NORMAL)
    if not is_tiny.any() or (data := constant_of(weights)) is None:
        return None
    channels = int(node.op_type == "Gemm" and not attribute(node, "transB"))
    filters = np.moveaxis(data, channels, 0)
    if len(filters) != len(shifts):
        return None
    filters = filters.reshape(len(shifts), -1)
    if (abs(filters[is_tiny]).max(1) > _TINY_WEIGHT).all():
        return None
    (y,) = again(op, node, x, weights)
    # Otherwise the Add is fused into the product again.
    return op.Add(barrier(op, y), op.const(shifts.reshape(-1, *[1] * (len(op.shape(y)) - 2))))


@fault("Softplus", FLOATS, "it is off by 0.01, and gives arbitrary numbers below -88")
@unless_grouped
def softplus_by_series(context: Context, node: Node) -> Value:
    op, (x,) = context.op, operands(node)
    e = op.Exp(op.Neg(op.Abs(x)))
    return op.Add(op.Relu(x), op.Mul(e, _polynomial(op, _LOG1P, e)))


@fault("LogSoftmax", FLOATS, "along an axis of one element, it is not 0")
def log_softmax_of_one(context: Context, node: Node) -> Value | None:
    (x,) = operands(node)
    shape = static_shape(x)
    return context.op.Sub(x, x) if shape and shape[attribute(node, "axis", -1)] == 1 else None


@fault("Erf", FLOATS, "there is no kernel")
def erf_by_tanh(context: Context, node: Node) -> Value:
    op = context.op
    x = op.Clip(operands(node)[0], -_ERF_IS_ONE, _ERF_IS_ONE)
    return op.Tanh(op.Mul(x, _polynomial(op, _ERF, op.Mul(x, x))))


def _polynomial(op: Emitter, coefficients: tuple[float, ...], x: Value) -> Value:
    result = op.Add(op.Mul(x, coefficients[-1]), coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        result = op.Add(op.Mul(result, x), coefficient)
    return result


@fault("ReduceL2", FLOATS, "its squares overflow or vanish")
def norm_from_peak(context: Context, node: Node) -> Value | None:
    """ReduceL2 of data that is divided by its largest magnitude, so that no square is lost."""
    op, x, axes = context.op, operands(node)[0], reduced_axes(node)
    if not axes:
        return None
    count = math.prod(sizes_of(x)[axis] for axis in axes)
    # The mean of the squares is then between 1 / count and 1, less what the Clip has changed.
    peak = op.Clip(op.ReduceMax(op.Abs(x), axes), _SMALLEST_DIVISOR, _LARGEST_DIVISOR)
    scaled = op.Mul(x, op.Reciprocal(peak))
    squares = op.Mul(scaled, scaled)
    if count <= _MOST_SQUARES_SUMMED:
        root = op.Sqrt(op.ReduceSum(squares, axes))
    else:
        root = op.Mul(op.Sqrt(op.ReduceMean(squares, axes)), math.sqrt(count))
    norm = op.Mul(root, peak)
    return norm if attribute(node, "keepdims", 1) else op.Squeeze(norm, axes)
