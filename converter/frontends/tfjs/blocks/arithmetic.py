"""Types, element-wise functions, reductions and matrix products."""

import math
from collections.abc import Callable, Sequence

import onnx_ir as ir

from nnconv.converter.errors import InputError, did_you_mean, quoted
from nnconv.converter.frontends.tfjs.blocks import shaping
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import FLOAT32, INT32, UINT8, type_name
from nnconv.converter.graph.graph import Operand

_WIDENING = (UINT8, INT32, FLOAT32)
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def cast(b: Builder, x: Operand, dtype: ir.DataType) -> Operand:
    if x.dtype == dtype:
        return x
    if shaping.is_empty(x):
        return shaping.empty(b, x.shape, dtype)
    return b.notEqual(x, 0) if dtype == UINT8 else b.cast(x, type_name(dtype))


def floats(b: Builder, x: Operand) -> Operand:
    return cast(b, x, FLOAT32)


def matched(b: Builder, *operands: Operand, at_least: ir.DataType = INT32) -> list[Operand]:
    """The operands in the widest of their types, as tfjs promotes them."""
    widest = max([at_least, *(x.dtype for x in operands)], key=_WIDENING.index)
    return [cast(b, x, widest) for x in operands]


def select(b: Builder, condition: Operand, x: Operand, y: Operand) -> Operand:
    return b.where(cast(b, condition, UINT8), *matched(b, x, y, at_least=UINT8))


def floor_mod(b: Builder, x: Operand, y: Operand) -> Operand:
    return b.sub(x, b.mul(b.floorDiv(x, y), y))


def reduce(b: Builder, name: str, x: Operand, axes: Sequence[int], keep: bool = False) -> Operand:
    chosen = sorted({shaping.axis_of(axis, x.rank) for axis in axes})
    return b.call(name, x, axes=chosen, keepDimensions=keep) if chosen else x


def reduce_truth(
    b: Builder, name: str, x: Operand, axes: Sequence[int], keep: bool = False
) -> Operand:
    """`all` with reduceMin, `any` with reduceMax."""
    return cast(b, reduce(b, name, floats(b, cast(b, x, UINT8)), axes, keep), UINT8)


def log_softmax(b: Builder, x: Operand, axes: Sequence[int] = (-1,)) -> Operand:
    shifted = b.sub(x, reduce(b, "reduceMax", x, axes, keep=True))
    return b.sub(shifted, b.log(reduce(b, "reduceSum", b.exp(shifted), axes, keep=True)))


def _gelu_by_tanh(b: Builder, x: Operand) -> Operand:
    inner = b.mul(b.add(x, b.mul(b.mul(b.mul(x, x), x), 0.044715)), math.sqrt(2 / math.pi))
    return b.mul(b.mul(x, 0.5), b.add(b.tanh(inner), 1))


ACTIVATIONS: dict[str, Callable[[Builder, Operand], Operand]] = {
    "linear": lambda b, x: x,
    "elu": lambda b, x: b.elu(x),
    "exponential": lambda b, x: b.exp(x),
    "gelu": lambda b, x: b.gelu(x),
    "gelunew": _gelu_by_tanh,
    "hardsigmoid": lambda b, x: b.hardSigmoid(x, alpha=0.2, beta=0.5),
    "hardsigmoid6": lambda b, x: b.hardSigmoid(x, alpha=1 / 6, beta=0.5),  # from Keras 3 on
    "hardsilu": lambda b, x: b.hardSwish(x),
    "hardswish": lambda b, x: b.hardSwish(x),
    "leakyrelu": lambda b, x: b.leakyRelu(x, alpha=0.2),
    "logsoftmax": log_softmax,
    "mish": lambda b, x: b.mul(x, b.tanh(b.softplus(x))),
    "relu": lambda b, x: b.relu(x),
    "relu6": lambda b, x: b.clamp(x, minValue=0, maxValue=6),
    "selu": lambda b, x: b.mul(b.elu(x, alpha=_SELU_ALPHA), _SELU_SCALE),
    "sigmoid": lambda b, x: b.sigmoid(x),
    "silu": lambda b, x: b.mul(x, b.sigmoid(x)),
    "softmax": lambda b, x: b.softmax(x, x.rank - 1),
    "softplus": lambda b, x: b.softplus(x),
    "softsign": lambda b, x: b.softsign(x),
    "swish": lambda b, x: b.mul(x, b.sigmoid(x)),
    "tanh": lambda b, x: b.tanh(x),
}


def activation_key(name: str) -> str:
    """TensorFlow writes LeakyRelu, Keras leaky_relu and tfjs leakyRelu."""
    return name.replace("_", "").lower()


def activate(b: Builder, name: str, x: Operand) -> Operand:
    if (key := activation_key(name)) not in ACTIVATIONS:
        raise InputError(f"unknown activation {quoted(name)}", did_you_mean(key, [*ACTIVATIONS]))
    return ACTIVATIONS[key](b, x)


def add_bias(b: Builder, x: Operand, bias: Operand | None) -> Operand:
    return x if bias is None else b.add(x, bias)


def matmul(
    b: Builder,
    x: Operand,
    y: Operand,
    bias: Operand | None = None,
    transposed: tuple[bool, bool] = (False, False),
) -> Operand:
    x, y = floats(b, x), floats(b, y)
    if x.rank == y.rank == 2:
        return b.gemm(x, y, c=bias, aTranspose=transposed[0], bTranspose=transposed[1])
    x = shaping.move_axis(b, x, -1, -2) if transposed[0] else x
    y = shaping.move_axis(b, y, -1, -2) if transposed[1] else y
    return add_bias(b, b.matmul(x, y), bias)
