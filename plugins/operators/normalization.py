"""Batch, instance and layer normalization, and softmax."""

import math
from collections.abc import Sequence

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value, require
from nnconv.plugins.operators._budgets import ulp
from nnconv.plugins.operators._checks import AT_LEAST_1D, check_axes, check_operand
from nnconv.plugins.operators._layouts import ImageLayout, permutation
from nnconv.plugins.operators._lowering import or_filled
from nnconv.plugins.operators._numbers import Finite


class Normalization(Options):
    epsilon: Finite = 1e-5


class BatchNorm(Normalization):
    axis: api.Unsigned = 1


def infer_batch(
    o: BatchNorm,
    input: Desc,
    mean: Desc,
    variance: Desc,
    scale: Desc | None = None,
    bias: Desc | None = None,
) -> Desc:
    return _check(input, [o.axis], mean=mean, variance=variance, scale=scale, bias=bias)


def lower_batch(
    op: Emitter,
    o: BatchNorm,
    x: Value,
    mean: Value,
    variance: Value,
    scale: Value | None,
    bias: Value | None,
) -> Value:
    shape = op.shape(x)
    if len(shape) == 1:
        row = op.reshape(x, (1, *shape))
        y = lower_batch(op, BatchNorm(o.epsilon), row, mean, variance, scale, bias)
        return op.reshape(y, shape)
    order = [axis for axis in range(len(shape)) if axis != o.axis]
    order.insert(1, o.axis)
    x = op.transpose(x, order)
    y = op.BatchNormalization(x, *_affine(op, x, scale, bias), mean, variance, epsilon=o.epsilon)
    return op.transpose(y, np.argsort(order))


def batch(
    o: BatchNorm, x: Array, mean: Array, variance: Array, scale: Array | None, bias: Array | None
) -> Array:
    mean, variance = _along(mean, [o.axis], x), _along(variance, [o.axis], x)
    return _scaled((x - mean) / np.sqrt(variance + o.epsilon), [o.axis], scale, bias)


class InstanceNorm(Normalization):
    layout: ImageLayout = "nchw"


def infer_instance(
    o: InstanceNorm, input: Desc, scale: Desc | None = None, bias: Desc | None = None
) -> Desc:
    return _check(input, [o.layout.index("c")], scale=scale, bias=bias)


def lower_instance(
    op: Emitter, o: InstanceNorm, x: Value, scale: Value | None, bias: Value | None
) -> Value:
    x = op.transpose(x, permutation(o.layout, "nchw"))
    y = op.InstanceNormalization(x, *_affine(op, x, scale, bias), epsilon=o.epsilon)
    return op.transpose(y, permutation("nchw", o.layout))


def instance(o: InstanceNorm, x: Array, scale: Array | None, bias: Array | None) -> Array:
    pixels, channels = ((2, 3), [1]) if o.layout == "nchw" else ((1, 2), [3])
    return _scaled(_standardized(x, pixels, o.epsilon), channels, scale, bias)


class LayerNorm(Normalization):
    axes: tuple[api.Unsigned, ...] | None = None

    def axes_for(self, rank: int) -> tuple[int, ...]:
        return tuple(range(1, rank)) if self.axes is None else self.axes


def infer_layer(
    o: LayerNorm, input: Desc, scale: Desc | None = None, bias: Desc | None = None
) -> Desc:
    return _check(input, o.axes_for(input.rank), scale=scale, bias=bias)


def lower_layer(
    op: Emitter, o: LayerNorm, x: Value, scale: Value | None, bias: Value | None
) -> Value:
    shape = op.shape(x)
    axes = o.axes_for(len(shape))
    if not axes:
        # Each element is its own mean, and the variance is 0.
        y = op.Sub(x, x) if o.epsilon > 0 else op.Mul(x, math.nan)
        y = y if scale is None else op.Mul(y, scale)
        return y if bias is None else op.Add(y, bias)
    # ONNX normalizes trailing axes. Scale and bias follow `axes`, which may be in any order.
    order = [axis for axis in range(len(shape)) if axis not in axes] + sorted(axes)
    scale, bias = (p and op.transpose(p, np.argsort(axes)) for p in (scale, bias))
    scale = or_filled(op, scale, 1, op.dtype(x), tuple(shape[axis] for axis in sorted(axes)))
    y = op.LayerNormalization(
        op.transpose(x, order), scale, bias, axis=-len(axes), epsilon=o.epsilon
    )
    return op.transpose(y, np.argsort(order))


def layer(o: LayerNorm, x: Array, scale: Array | None, bias: Array | None) -> Array:
    axes = o.axes_for(x.ndim)
    return _scaled(_standardized(x, axes, o.epsilon), axes, scale, bias)


class Softmax(Options):
    axis: api.Unsigned | None = None
    """Until 2025 it could be left out for a matrix, and was then 1."""

    def axis_for(self, rank: int) -> int:
        require(self.axis is not None or rank == 2, 'the argument "axis" is missing')
        return 1 if self.axis is None else self.axis


def infer_softmax(o: Softmax, input: Desc) -> Desc:
    return _check(input, [o.axis_for(input.rank)])


def lower_softmax(op: Emitter, o: Softmax, x: Value) -> Value:
    return op.Softmax(x, axis=o.axis_for(len(op.shape(x))))


def softmax(o: Softmax, x: Array) -> Array:
    axis = o.axis_for(x.ndim)
    powers = np.exp(x - x.max(axis, keepdims=True))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def softmax_budget(o: Softmax, input: Desc) -> int:
    return 3 * api.known(input.shape[o.axis_for(input.rank)], "the size of the axis") + 3


def _check(x: Desc, axes: Sequence[int], **parameters: Desc | None) -> Desc:
    """The axes exist, and each parameter has one value for each place along them."""
    check_axes(axes, x)
    for name, parameter in parameters.items():
        check_operand(name, parameter, x.dtype, tuple(x.shape[axis] for axis in axes))
    return x


def _affine(op: Emitter, x: Value, scale: Value | None, bias: Value | None) -> tuple[Value, Value]:
    dtype, channels = op.dtype(x), op.shape(x)[1:2]
    return or_filled(op, scale, 1, dtype, channels), or_filled(op, bias, 0, dtype, channels)


def _standardized(x: Array, axes: tuple[int, ...], epsilon: float) -> Array:
    centered = x - x.mean(axes, keepdims=True)
    return np.asarray(centered / np.sqrt(np.square(centered).mean(axes, keepdims=True) + epsilon))


def _scaled(x: Array, axes: Sequence[int], scale: Array | None, bias: Array | None) -> Array:
    x = x if scale is None else x * _along(scale, axes, x)
    return x if bias is None else x + _along(bias, axes, x)


def _along(parameter: Array, axes: Sequence[int], x: Array) -> Array:
    """A parameter, with its own axes at `axes` of `x`."""
    expanded = parameter.reshape(parameter.shape + (1,) * (x.ndim - parameter.ndim))
    return np.moveaxis(expanded, range(parameter.ndim), axes)


OPERATORS = [
    Operator(
        "batchNormalization",
        BatchNorm,
        infer_batch,
        lower_batch,
        batch,
        ranks={"input": AT_LEAST_1D, "mean": 1, "variance": 1, "scale": 1, "bias": 1},
        budget=6,
    ),
    Operator(
        "instanceNormalization",
        InstanceNorm,
        infer_instance,
        lower_instance,
        instance,
        ranks={"input": 4, "scale": 1, "bias": 1},
        budget=ulp(840, 8400),
    ),
    Operator("layerNormalization", LayerNorm, infer_layer, lower_layer, layer, budget=14),
    Operator(
        "softmax",
        Softmax,
        infer_softmax,
        lower_softmax,
        softmax,
        ranks={"input": AT_LEAST_1D},
        budget=softmax_budget,
        positional=("axis",),
    ),
]
