"""Operators written with simpler ones, for devices that lack them."""

from functools import reduce
from math import prod

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32, UINT8
from nnconv.converter.passes.fitting import integers, movement, quantization, recurrent
from nnconv.converter.passes.fitting.movement import with_pads
from nnconv.converter.passes.fitting.profile import by_operator
from nnconv.converter.passes.framework import Context, Rule, again
from nnconv.converter.passes.matching import attribute, operands, optional_operand, rank


def absolute(context: Context, node: ir.Node) -> Value:
    op, (x,) = context.op, operands(node)
    return op.Max(x, op.Neg(x)) if op.dtype(x).is_signed() else x


def refined_quotient(op: Emitter, a: Value, b: Value) -> Value:
    """`a / b` to the last bit, on a runtime that multiplies by 1 / b but fuses a Mul and an Add."""
    estimate = op.Div(a, b)
    refined = op.Add(estimate, op.Div(op.Add(op.Mul(estimate, op.Neg(b)), a), b))
    return op.Where(op.IsNaN(refined), estimate, refined)


def negative(context: Context, node: ir.Node) -> Value:
    return context.op.Mul(operands(node)[0], -1)


def sign(context: Context, node: ir.Node) -> Value:
    op, (x,) = context.op, operands(node)
    above = op.Cast(op.Greater(x, 0), to=op.dtype(x))
    if not op.dtype(x).is_signed():
        return above
    return op.Sub(above, op.Cast(op.Less(x, 0), to=op.dtype(x)))


def sign_of_nan(context: Context, node: ir.Node) -> Value | None:
    """WebNN's sign is 0 for NaN. ONNX does not say, so other sources keep the kernel."""
    return None if context.may_change.nan else sign(context, node)


def relu(context: Context, node: ir.Node) -> Value:
    return context.op.Max(operands(node)[0], 0)


def prelu(context: Context, node: ir.Node) -> Value:
    op, (x, slope) = context.op, operands(node)
    return op.Where(op.Less(x, 0), op.Mul(x, slope), x)


def selu(context: Context, node: ir.Node) -> Value:
    alpha, gamma = attribute(node, "alpha", 1.6732632), attribute(node, "gamma", 1.050701)
    return context.op.Mul(context.op.Elu(operands(node)[0], alpha=alpha), gamma)


def softsign(context: Context, node: ir.Node) -> Value:
    op, (x,) = context.op, operands(node)
    return op.Div(x, op.Add(op.Abs(x), 1.0))


def tangent(context: Context, node: ir.Node) -> Value:
    op, (x,) = context.op, operands(node)
    wide = op.cast(x, FLOAT32)
    return op.cast(op.Div(op.Sin(wide), op.Cos(wide)), op.dtype(x))


def log_softmax(context: Context, node: ir.Node) -> Value:
    op, (x,), axes = context.op, operands(node), [attribute(node, "axis", -1)]
    shifted = op.Sub(x, op.ReduceMax(x, axes))
    return op.Sub(shifted, op.Log(op.ReduceSum(op.Exp(shifted), axes)))


def round_half_to_even(context: Context, node: ir.Node) -> Value:
    op, (x,) = context.op, operands(node)
    below = op.Floor(x)
    fraction, half = op.Sub(x, below), op.Mul(below, 0.5)
    odd_tie = op.And(op.Equal(fraction, 0.5), op.Less(op.Floor(half), half))
    return op.Where(op.Or(op.Greater(fraction, 0.5), odd_tie), op.Ceil(x), below)


def is_nan(context: Context, node: ir.Node) -> Value:
    # A shader compiler may take x == x for granted.
    op, (x,) = context.op, operands(node)
    return op.Not(op.Or(op.Less(x, 1.0), op.Greater(x, 0.0)))


def is_infinite(context: Context, node: ir.Node) -> Value:
    op, (x,) = context.op, operands(node)
    largest = float(np.finfo(op.dtype(x).numpy()).max)
    above = op.Greater(x, largest if attribute(node, "detect_positive", 1) else np.inf)
    return op.Or(above, op.Less(x, -largest if attribute(node, "detect_negative", 1) else -np.inf))


def either(context: Context, node: ir.Node) -> Value:
    """Or and Xor."""
    op, (a, b) = context.op, operands(node)
    some = op.Not(op.And(op.Not(a), op.Not(b)))
    return some if node.op_type == "Or" else op.And(some, op.Not(op.And(a, b)))


def instance_normalization(context: Context, node: ir.Node) -> Value:
    op, (x, scale, bias) = context.op, operands(node)
    spatial = [*range(2, len(op.shape(x)))]
    centred = op.Sub(x, op.ReduceMean(x, spatial))
    variance = op.ReduceMean(op.Mul(centred, centred), spatial)
    normal = op.Div(centred, op.Sqrt(op.Add(variance, attribute(node, "epsilon", 1e-5))))
    return op.Add(op.Mul(normal, _along_channels(op, scale, x)), _along_channels(op, bias, x))


def batch_normalization(context: Context, node: ir.Node) -> Value | None:
    op, (x, scale, bias, mean, variance) = context.op, operands(node)
    if attribute(node, "training_mode") or rank(x) is None:
        return None
    deviation = op.Sqrt(op.Add(op.cast(variance, FLOAT32), attribute(node, "epsilon", 1e-5)))
    factor = op.Div(op.cast(scale, FLOAT32), deviation)
    mean, factor, bias = (
        _along_channels(op, op.cast(y, op.dtype(x)), x) for y in (mean, factor, bias)
    )
    return op.Add(op.Mul(op.Sub(x, mean), factor), bias)


def gemm(context: Context, node: ir.Node) -> Value:
    op, (a, b), addend = context.op, operands(node)[:2], optional_operand(node, 2)
    alpha, beta = attribute(node, "alpha", 1.0), attribute(node, "beta", 1.0)
    y = again(op, node, a, b, alpha=None, beta=None)[0]
    y = y if alpha == 1 else op.Mul(y, alpha)
    if addend is None or beta == 0:
        return y
    return op.Add(y, addend if beta == 1 else op.Mul(addend, beta))


def celu(context: Context, node: ir.Node) -> Value:
    op, alpha = context.op, attribute(node, "alpha", 1.0)
    return op.Mul(op.Elu(op.Mul(operands(node)[0], 1 / alpha)), alpha)


def mish(context: Context, node: ir.Node) -> Value:
    op, (x,) = context.op, operands(node)
    return op.Mul(x, op.Tanh(op.Softplus(x)))


def mean(context: Context, node: ir.Node) -> Value:
    return context.op.Mul(total(context, node), 1 / len(node.inputs))


def pad_after_convolving(context: Context, node: ir.Node) -> Value:
    """For a 1x1 filter with no stride. A Pad in front would be fused into it again."""
    op, (x, filter, *bias), pads = context.op, operands(node), attribute(node, "pads")
    (inner,) = again(op, node, x, filter, pads=None)
    y = with_pads(op, inner, pads)
    return op.Add(y, _along_channels(op, bias[0], x)) if bias else y


def _along_channels(op: Emitter, vector: Value, x: Value) -> Value:
    axes = [*range(1, len(op.shape(x)) - 1)]
    return op.Unsqueeze(vector, axes) if axes else vector


def quantize_by_range(context: Context, node: ir.Node) -> list[Value]:
    """DynamicQuantizeLinear. A tensor of zeros gets a scale of 1, as in ONNX Runtime."""
    op, (x,) = context.op, operands(node)
    low = op.Min(op.ReduceMin(x, keepdims=0), 0.0)
    span = op.Sub(op.Max(op.ReduceMax(x, keepdims=0), 0.0), low)
    scale = op.Where(
        op.Equal(span, 0.0),
        1.0,
        refined_quotient(op, span, op.const(255, FLOAT32)),
    )
    zero_point = op.Cast(op.Round(op.Clip(op.Div(op.Neg(low), scale), 0.0, 255.0)), to=UINT8)
    return [op.QuantizeLinear(x, scale, zero_point), scale, zero_point]


def total(context: Context, node: ir.Node) -> Value:
    return reduce(context.op.Add, operands(node))


def reduce_as_sum(context: Context, node: ir.Node) -> Value:
    """ReduceL1 and ReduceSumSquare."""
    op, (x, *axes) = context.op, operands(node)
    terms = op.Abs(x) if node.op_type == "ReduceL1" else op.Mul(x, x)
    return op.ReduceSum(terms, *axes, **node.attributes)


def log_of_sum(context: Context, node: ir.Node) -> Value:
    return context.op.Log(context.op.ReduceSum(*node.inputs, **node.attributes))


def l2_pool(context: Context, node: ir.Node) -> Value | None:
    """LpPool and GlobalLpPool with p = 2. Squares overflow float16, so they are float32."""
    op, (x,) = context.op, operands(node)
    if attribute(node, "p", 2) != 2 or attribute(node, "ceil_mode") or rank(x) is None:
        return None
    wide = op.cast(x, FLOAT32)
    if node.op_type == "GlobalLpPool":
        return op.cast(op.ReduceL2(wide, list(range(2, len(op.shape(x))))), op.dtype(x))
    window = {name: value for name, value in node.attributes.items() if name != "p"}
    mean = op.AveragePool(op.Mul(wide, wide), count_include_pad=1, **window)
    return op.cast(op.Sqrt(op.Mul(mean, prod(attribute(node, "kernel_shape")))), op.dtype(x))


DECOMPOSITIONS: dict[str, Rule] = by_operator(
    {
        "Abs": absolute,
        """ArgMax ArgMin Clip Greater GreaterOrEqual Less LessOrEqual Max Min ReduceMax ReduceMin
        TopK""": integers.order_as_signed,
        "Celu": celu,
        "DequantizeLinear": quantization.dequantize,
        "Div": integers.divide_as_signed,
        "DynamicQuantizeLinear": quantize_by_range,
        "Flatten Identity Squeeze Unsqueeze": movement.as_reshape,
        "GatherElements": movement.gather_elements_flat,
        "GlobalLpPool LpPool": l2_pool,
        "GRU LSTM": recurrent.unroll,
        "IsInf": is_infinite,
        "IsNaN": is_nan,
        "LogSoftmax": log_softmax,
        "Mean": mean,
        "Mish": mish,
        "Mod": integers.remainder,
        "Neg": negative,
        "Or Xor": either,
        "Pad": movement.pad_by_gathering,
        "Pow": integers.power_by_squaring,
        "PRelu": prelu,
        "QLinearConv QLinearMatMul": quantization.quantize_around,
        "QuantizeLinear": quantization.quantize,
        "ReduceL1 ReduceSumSquare": reduce_as_sum,
        "ReduceLogSum": log_of_sum,
        "ReduceProd": integers.reduce_by_halving,
        "Relu": relu,
        "Round": round_half_to_even,
        "Selu": selu,
        "Sign": sign,
        "Slice": movement.slice_by_gathering,
        "Softsign": softsign,
        "Sum": total,
        "Tan": tangent,
        "Trilu": movement.triangle_by_mask,
    }
)
