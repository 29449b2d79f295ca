"""Operations on each element: arithmetic, comparisons, casts and activations."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping
from nnconv.converter.frontends.tfjs.blocks.arithmetic import floats, matched
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.layers._common import Table
from nnconv.converter.frontends.tfjs.operators import OPERATORS
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import FLOAT32, INT32, UINT8
from nnconv.converter.graph.graph import Operand

_SAME_NAME = """Abs Acos Acosh Add Asin Asinh Atan Atan2 Atanh Ceil Cos Cosh Equal Erf Exp Expm1
Floor Greater GreaterEqual IsFinite IsInf IsNan Less LessEqual Log Log1p LogicalAnd LogicalNot
LogicalOr Maximum Minimum Mod NotEqual Reciprocal Rsqrt Sign Sin Sinh Sqrt Square Tan""".split()  # noqa: SIM905
_TENSORFLOW_OPERATORS = {
    **{name.lower(): name for name in _SAME_NAME},
    **{f"arc{name[1:]}": name for name in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh")},
    "absolute": "Abs",
    "arctan2": "Atan2",
    "dividenonan": "DivNoNan",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "subtract": "Sub",
}
_NARROW_TYPES = ("int8", "int16", "uint8", "uint16")
_LARGEST = float(np.finfo(np.float32).max)


def as_operator(name: str) -> Callable[..., Operand]:
    """TensorFlow's operator of this name, with its attributes at their defaults."""
    return lambda b, *operands: OPERATORS[name](b, TfNode("", name), *map(b.constant, operands))


def divide(b: Builder, x: Any, y: Any) -> Operand:
    return b.div(floats(b, b.constant(x)), floats(b, b.constant(y)))


def floor_divide(b: Builder, x: Any, y: Any) -> Operand:
    return b.floorDiv(*matched(b, b.constant(x), b.constant(y)))


def cast(b: Builder, x: Any, dtype: str | None = None) -> Operand:
    operand = b.constant(x)
    if dtype is None:
        return operand
    if dtype == "float16":
        return b.cast(b.cast(floats(b, operand), dtype), "float32")
    types = {"bool": UINT8, "float": FLOAT32, "int": INT32, "uint": INT32}
    if (kind := dtype.rstrip("0123456789")) not in types:
        raise InputError(f"the type {quoted(dtype)} is not supported")
    y = arithmetic.cast(b, operand, types[kind])
    if dtype not in _NARROW_TYPES or operand.dtype == UINT8:
        return y
    limits = np.iinfo(dtype)  # the result is held in int32, but wraps around as its own type does
    count = b.constant(limits.max - limits.min + 1)
    return b.add(arithmetic.floor_mod(b, b.sub(y, limits.min), count), limits.min)


def full_like(b: Builder, x: Operand, fill_value: Any, dtype: str | None = None) -> Operand:
    value = (
        cast(b, fill_value, dtype) if dtype else arithmetic.cast(b, b.constant(fill_value), x.dtype)
    )
    return shaping.expand(b, value, x.shape)


def clip(b: Builder, x: Operand, x_min: Any, x_max: Any) -> Operand:
    return as_operator("ClipByValue")(b, x, x_min, x_max)


def nan_to_num(
    b: Builder, x: Operand, nan: float = 0, posinf: float | None = None, neginf: float | None = None
) -> Operand:
    high, low = _LARGEST if posinf is None else posinf, -_LARGEST if neginf is None else neginf
    finite = b.where(b.isInfinite(x), b.where(b.greater(x, 0), high, low), x)
    return b.where(b.isNaN(x), nan, finite)


def round_to(b: Builder, x: Operand, decimals: int = 0) -> Operand:
    if decimals:
        return b.div(b.roundEven(b.mul(floats(b, x), 10.0**decimals)), 10.0**decimals)
    return b.roundEven(x) if x.dtype == FLOAT32 else x


def bias_add(b: Builder, x: Operand, bias: Any, data_format: str = "NHWC") -> Operand:
    values = floats(b, b.constant(bias))
    behind = x.rank - 2 if data_format.startswith("NC") else 0
    return b.add(floats(b, x), shaping.reshape(b, values, (*values.shape, *[1] * behind)))


def relu(
    b: Builder,
    x: Operand,
    negative_slope: float = 0,
    max_value: float | None = None,
    threshold: float = 0,
) -> Operand:
    if not (negative_slope or threshold):
        return b.relu(x) if max_value is None else b.clamp(x, minValue=0, maxValue=max_value)
    above = x if max_value is None else b.clamp(x, minValue=0, maxValue=max_value)
    return b.where(b.greater(x, threshold), above, b.mul(b.sub(x, threshold), negative_slope))


def gelu(b: Builder, x: Operand, approximate: bool = False) -> Operand:
    return arithmetic.activate(b, "gelunew" if approximate else "gelu", x)


def threshold(b: Builder, x: Operand, threshold: float, default_value: float) -> Operand:
    return b.where(b.greater(x, threshold), x, default_value)


def glu(b: Builder, x: Operand, axis: int = -1) -> Operand:
    values, gates = indexing.split(b, x, 2, axis)
    return b.mul(values, b.sigmoid(gates))


def _clamp(b: Builder, x: Operand, limit: float = 1) -> Operand:
    return b.clamp(x, minValue=-limit, maxValue=limit)


def sparse_plus(b: Builder, x: Operand) -> Operand:
    inner = b.add(_clamp(b, x), 1)
    return b.where(b.lesser(x, 1), b.mul(b.mul(inner, inner), 0.25), x)


def square_plus(builder: Builder, x: Operand, b: float = 4) -> Operand:
    root = builder.sqrt(builder.add(builder.mul(x, x), b))
    return builder.mul(builder.add(x, root), 0.5)


_ACTIVATIONS: Table = {
    **arithmetic.ACTIVATIONS,
    "celu": lambda b, x, alpha=1: b.mul(b.elu(b.div(x, alpha)), alpha),
    "elu": lambda b, x, alpha=1: b.elu(x, alpha=alpha),
    "gelu": gelu,
    "glu": glu,
    "hardshrink": lambda b, x, threshold=0.5: b.where(b.greater(b.abs(x), threshold), x, 0),
    "hardtanh": _clamp,
    "leakyrelu": lambda b, x, negative_slope=0.2: b.leakyRelu(x, alpha=negative_slope),
    "logsigmoid": lambda b, x: b.neg(b.softplus(b.neg(x))),
    "relu": relu,
    "softshrink": lambda b, x, threshold=0.5: b.sub(x, _clamp(b, x, threshold)),
    "sparseplus": sparse_plus,
    "sparsesigmoid": lambda b, x: b.hardSigmoid(x, alpha=0.5, beta=0.5),
    "squareplus": square_plus,
    "tanhshrink": lambda b, x: b.sub(x, b.tanh(x)),
    "threshold": threshold,
}
FUNCTIONS: Table = {
    **{name: as_operator(operator) for name, operator in _TENSORFLOW_OPERATORS.items()},
    **_ACTIVATIONS,
    **dict.fromkeys(("cast", "converttotensor"), cast),
    **dict.fromkeys(("copy", "identity", "stopgradient"), arithmetic.ACTIVATIONS["linear"]),
    **dict.fromkeys(("divide", "truedivide"), divide),
    "clip": clip,
    "exp2": lambda b, x: b.pow(2, floats(b, x)),
    "floordivide": floor_divide,
    "fulllike": full_like,
    "log10": lambda b, x: b.div(b.log(floats(b, x)), math.log(10)),
    "log2": lambda b, x: b.div(b.log(floats(b, x)), math.log(2)),
    "logicalxor": lambda b, x, y: b.logicalXor(cast(b, x, "bool"), cast(b, y, "bool")),
    "nantonum": nan_to_num,
    "oneslike": partial(full_like, fill_value=1),
    "round": round_to,
    "trunc": lambda b, x: b.mul(b.sign(x), b.floor(b.abs(x))) if x.dtype == FLOAT32 else x,
    "where": lambda b, *operands: arithmetic.select(b, *map(b.constant, operands)),
    "zeroslike": partial(full_like, fill_value=0),
}
OF_TENSORFLOW: Table = {
    "add_n": lambda b, terms: reduce(b.add, matched(b, *map(b.constant, terms))),
    "bias_add": bias_add,
    "ensure_shape": lambda b, x, shape: x,
    "squared_difference": as_operator("SquaredDifference"),
}
