"""Quantized models as ONNX Runtime's tools write them: QDQ, integer operators, and dynamic."""

import numpy as np
from onnx_ir import DataType

from nnconv.converter.graph.datatypes import FLOAT32, INT8, INT32, UINT8
from tests.differential import onnx_layer_recipes as layers
from tests.differential import onnx_movement_recipes as movement
from tests.differential import onnx_recipes as plain
from tests.differential.onnx_patterns import activation, biased, pattern


def parameters(d, x, dtype, axis=None, symmetric=False):
    """A scale and a zero point that spread `x` over all of the type's levels."""
    others = None if axis is None else tuple(n for n in range(x.rank) if n != axis)
    low, high = x.data.min(others, initial=0), x.data.max(others, initial=0.01)
    half = 2 ** (dtype.bitwidth - 1)
    if symmetric:
        scale = np.maximum(-low, high) / (half - 1)
        zero = np.full(np.shape(scale), 0 if dtype.is_signed() else half)
    else:
        scale = (high - low) / np.float32(2 * half - 1)
        zero = np.round(-low / scale) - half * dtype.is_signed()
    return d.const(scale * d.mostly(1, 0.6), FLOAT32), d.const(zero, dtype)


def quantized(d, x, dtype, axis=None, symmetric=False):
    """`x`'s levels, scale and zero point. A constant's levels are mostly stored."""
    scale, zero = parameters(d, x, dtype, axis, symmetric)
    if not x.constant or d.chance(0.15):
        return d.QuantizeLinear(x, scale, zero, axis=axis), scale, zero
    shape = [-1 if n == axis else 1 for n in range(x.rank)]
    levels = np.round(x.data / scale.data.reshape(shape)) + zero.data.reshape(shape)
    limits = np.iinfo(dtype.numpy())
    return d.const(levels.clip(limits.min, limits.max), dtype), scale, zero


def quantized_weights(d, x, axis):
    axis = axis if d.opset >= 13 and x.rank > 1 and d.chance(0.5) else None
    return quantized(d, x, d.pick(INT8, INT8, UINT8), axis, d.chance(0.8)), axis


@pattern
def qdq(d):
    dtype, scales = d.pick(UINT8, UINT8, INT8), []
    if d.opset >= 21:
        dtype = d.mostly(dtype, DataType.UINT16, DataType.INT16)

    def rounded(x):
        axis = d.between(0, x.rank - 1) if d.opset >= 13 and x.rank and d.chance(0.04) else None
        own = d.mostly(dtype, dtype, INT8, UINT8)
        levels, scale, zero = quantized(d, x, own, axis, symmetric=d.chance(0.2))
        scales[:] = [scale.data.max()]
        return d.DequantizeLinear(
            levels, scale, zero if zero.data.any() else d.mostly(zero, None), axis=axis
        )

    def stored(x, axis):
        if d.chance(0.1):
            return x
        if axis is not None:
            (levels, scale, zero), used = quantized_weights(d, x, d.mostly(axis, axis, 0))
            scales.append(scale.data if used == axis else scale.data.max())
            axis = used
            is_optional = not zero.data.any() and d.chance(0.3)
            return d.DequantizeLinear(levels, scale, None if is_optional else zero, axis=axis)
        scale = np.prod(np.broadcast_arrays(1.0, *scales), axis=0) * d.mostly(1, 1, 2)
        if scale.ndim and x.shape != scale.shape:
            return x
        levels = d.const(np.round(x.data / scale), INT32)
        return d.DequantizeLinear(levels, d.const(scale, FLOAT32), axis=0)

    def joined(x):
        operator = d.pick("Add", "Add", "Mul", "Concat")
        shape = x.shape if operator == "Concat" else d.shrunk(x.shape)
        return d.node(operator, x, rounded(d.like(x.dtype, shape, 0.3)), axis=d.axis(x.rank))

    x = d.image(2, 2, 3, 4, 4, 4)
    x = rounded(x) if d.chance(0.9) else x
    for _ in range(d.pick(1, 1, 2)):
        pools = "MaxPool", "AveragePool", "GlobalAveragePool"
        choices = [
            *(joined, joined, lambda x: layers.matmul(d, "MatMul", x, stored)),
            *(lambda x: activation(d, x), lambda x: d.Softmax(x, axis=d.axis(x.rank))),
            lambda x: plain.RECIPES[(name := d.pick(*sorted(plain.RECIPES)))](d, name),
            lambda x: d.pick(movement.transpose, movement.reshape, movement.slices, movement.pad)(
                d, None, x
            ),
        ]
        if x.rank == 2:
            choices += [lambda x: layers.gemm(d, "Gemm", x, stored)] * 3
        if x.rank > 2:
            choices += [lambda x: layers.conv(d, d.mostly("Conv", "ConvTranspose"), x, stored)] * 4
            choices += [lambda x, pools=pools: layers.pool(d, d.pick(*pools), x)] * 2
            choices += [lambda x: layers.resize(d, "Resize", x)]
        x = d.pick(*choices)(x)
        x = activation(d, x) if d.chance(0.25) else x
        if not x.rank or x.dtype != FLOAT32 or d.chance(0.15):
            return x
        x = rounded(x)
        x = rounded(x) if d.chance(0.1) else x
    return x


@pattern
def integer_kernel(d):
    is_conv = d.chance(0.5)
    x = d.image(3, 4, 4) if is_conv else d.floats(1, 2, 2, 3, 3)
    shape, options = layers.filters(d, x) if is_conv else (layers.factor_shape(d, x), {})
    weights = d.weights(FLOAT32, shape)
    if d.chance(0.5):
        a = quantized(d, x, d.pick(UINT8, UINT8, INT8))
        b, _ = quantized_weights(d, weights, 0 if is_conv else len(shape) - 1)
        scale = d.const(np.abs(x.data).max() / 20 + 1e-3, FLOAT32)
        result = scale, d.const(128 * (a[2].dtype == UINT8), a[2].dtype)
        bias = [d.const(d.numbers.integers(-999, 999, shape[0]), INT32)] * d.pick(0, is_conv)
        operator = "QLinearConv" if is_conv else "QLinearMatMul"
        return d.DequantizeLinear(d.node(operator, *a, *b, *result, *bias, **options), *result)
    if d.chance(0.75):
        d.DynamicQuantizeLinear(x, count=3)
        levels, scale, zero = d.program.steps[-1].results
    else:
        levels, scale, zero = quantized(d, x, d.pick(UINT8, INT8))
    (b, b_scale, b_zero), _ = quantized_weights(d, weights, 1 if len(shape) == 2 else None)
    b_zero = d.mostly(b_zero, None)
    sums = d.node("ConvInteger" if is_conv else "MatMulInteger", levels, b, zero, b_zero, **options)
    scale = d.mostly(scale, d.positive(FLOAT32, d.shrunk(sums.shape), 0.5))
    y = d.either_way("Mul", d.Cast(sums, to=int(FLOAT32)), d.either_way("Mul", scale, b_scale))
    return biased(d, y) if d.chance(0.6) else y
