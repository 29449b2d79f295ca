"""Activation functions."""

import math

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, InputError, Operator, Options, Value
from nnconv.plugins.operators._budgets import ulp
from nnconv.plugins.operators._checks import broadcast_alike, same
from nnconv.plugins.operators._lowering import as_onnx
from nnconv.plugins.operators._numbers import Finite, Number, cast_number
from nnconv.plugins.operators.elementwise import unary


def gelu(x: Array) -> Array:
    # 1 + erf(z) cancels in the negative tail, even in float64.
    return 0.5 * x * np.vectorize(math.erfc, "d")(-x / math.sqrt(2))


class Clamp(Options):
    min_value: Number = -math.inf
    max_value: Number = math.inf

    def bounds(self, dtype: np.dtype[np.generic]) -> tuple[Array, Array]:
        """The bounds in the input's type. NaN is no bound."""
        low, high = self.min_value, self.max_value
        return (
            cast_number(low if low == low else -math.inf, dtype),
            cast_number(high if high == high else math.inf, dtype),
        )


def infer_clamp(o: Clamp, input: Desc) -> Desc:
    low, high = o.bounds(input.dtype.numpy())
    if low > high:
        raise InputError(f"minValue {o.min_value} is greater than maxValue {o.max_value}")
    return input


def lower_clamp(op: Emitter, o: Clamp, x: Value) -> Value:
    dtype = op.dtype(x).numpy()
    bounds = o.bounds(dtype)
    # Both are given, since a bound that Clip lacks is the largest finite number, not infinity.
    return x if bounds == Clamp().bounds(dtype) else op.Clip(x, *bounds)


def evaluate_clamp(o: Clamp, x: Array) -> Array:
    return np.clip(x, *o.bounds(x.dtype))


class Elu(Options):
    alpha: Finite = 1.0


def elu(o: Elu, x: Array) -> Array:
    return np.where(x < 0, o.alpha * np.expm1(x), x)


class HardSigmoid(Options):
    alpha: Finite = 0.2
    beta: Finite = 0.5


def hard_sigmoid(o: HardSigmoid, x: Array) -> Array:
    return np.clip(o.alpha * x + o.beta, 0, 1)


class LeakyRelu(Options):
    alpha: Finite = 0.01


def leaky_relu(o: LeakyRelu, x: Array) -> Array:
    return np.where(x < 0, o.alpha * x, x)


class Linear(Options):
    alpha: Finite = 1.0
    beta: Finite = 0.0


def lower_linear(op: Emitter, o: Linear, x: Value) -> Value:
    scaled = x if o.alpha == 1 else op.Mul(x, o.alpha)
    return scaled if o.beta == 0 else op.Add(scaled, o.beta)


def evaluate_linear(o: Linear, x: Array) -> Array:
    return o.alpha * x + o.beta


def infer_prelu(o: Options, input: Desc, slope: Desc) -> Desc:
    return broadcast_alike(input=input, slope=slope)


def lower_prelu(op: Emitter, o: Options, x: Value, slope: Value) -> Value:
    dtype, shape = op.dtype(x), api.broadcast(op.shape(x), op.shape(slope))
    if shape != op.shape(x):  # PRelu stretches only the slope
        x = op.describe(op.Expand(x, op.sizes(shape)), Desc(dtype, shape))
    wide = api.INT32 if dtype == api.INT8 else dtype
    return op.cast(op.PRelu(op.cast(x, wide), op.cast(slope, wide)), dtype)


def evaluate_prelu(o: Options, x: Array, slope: Array) -> Array:
    return np.where(x < 0, x * slope, x)


OPERATORS = [
    unary("gelu", "Gelu", gelu, api.FLOATS, 18),
    unary("hardSwish", "HardSwish", lambda x: x * np.clip(x + 3, 0, 6) / 6, api.FLOATS, 4),
    unary("relu", "Relu", lambda x: np.maximum(x, 0), api.SIGNED, 0),
    unary("sigmoid", "Sigmoid", lambda x: 1 / (1 + np.exp(-x)), api.FLOATS, ulp(34, 10)),
    unary("softplus", "Softplus", lambda x: np.logaddexp(x, 0), api.FLOATS, 18),
    unary("softsign", "Softsign", lambda x: x / (1 + np.abs(x)), api.FLOATS, 3),
    unary("tanh", "Tanh", np.tanh, api.FLOATS, 16),
    Operator("clamp", Clamp, infer_clamp, lower_clamp, evaluate_clamp, types=api.NUMBERS, budget=0),
    Operator("elu", Elu, same, as_onnx("Elu"), elu, budget=18),
    Operator("hardSigmoid", HardSigmoid, same, as_onnx("HardSigmoid"), hard_sigmoid, budget=2),
    Operator("leakyRelu", LeakyRelu, same, as_onnx("LeakyRelu"), leaky_relu, budget=ulp(1, 2)),
    Operator("linear", Linear, same, lower_linear, evaluate_linear, budget=2),
    Operator(
        "prelu", Options, infer_prelu, lower_prelu, evaluate_prelu, types=api.SIGNED, budget=ulp(1)
    ),
]
