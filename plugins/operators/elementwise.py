"""Element-wise arithmetic, and casts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value
from nnconv.plugins.operators._budgets import atol, ulp
from nnconv.plugins.operators._checks import ANY_TYPE, broadcast_alike, same
from nnconv.plugins.operators._lowering import as_onnx, plain


def unary(
    name: str, onnx: str, function: Callable[..., Any], types: api.Types, budget: Any
) -> Operator:
    """An operator with one operand and no options, which ONNX has too."""
    return Operator(name, Options, same, as_onnx(onnx), plain(function), types=types, budget=budget)


def infer_binary(o: Options, a: Desc, b: Desc) -> Desc:
    return broadcast_alike(a=a, b=b)


def binary(
    name: str,
    onnx: str,
    function: Callable[[Array, Array], Any],
    budget: Any,
    types: api.Types = api.NUMBERS,
) -> Operator:
    functions = infer_binary, as_onnx(onnx), plain(function)
    return Operator(name, Options, *functions, types=types, budget=budget)


def sign(x: Array) -> Array:
    return (x > 0).astype(np.int8) - (x < 0)


def divide(a: Array, b: Array) -> Array:
    """Integers truncate toward zero. WebNN leaves division by zero open; here it gives 0."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def lower_pow(op: Emitter, o: Options, a: Value, b: Value) -> Value:
    dtype = op.dtype(a)
    if dtype in (*api.FLOATS, api.INT32, api.INT64):
        return op.Pow(a, b)
    wide = api.INT32 if dtype.bitwidth <= 32 else api.INT64
    return op.cast(op.Pow(op.cast(a, wide), op.cast(b, wide)), dtype)


def evaluate_pow(o: Options, a: Array, b: Array) -> Array:
    if a.dtype.kind != "i":
        return np.power(a, b)
    # A negative power truncates to 0 unless the base is 1 or -1, where only its parity counts.
    powers = np.power(a, np.where(b < 0, b & 1, b))
    return np.where((b < 0) & (a != 1) & (a != -1), 0, powers)


class Cast(Options):
    data_type: api.TypeName


def infer_cast(o: Cast, input: Desc) -> Desc:
    return input.with_dtype(api.data_type(o.data_type))


def lower_cast(op: Emitter, o: Cast, x: Value) -> Value:
    dtype = api.data_type(o.data_type)
    if dtype in api.NIBBLES and x.dtype in api.FLOATS:
        x = op.cast(x, api.INT8)  # ONNX rounds on the way to 4 bits, where WebNN truncates
    return op.cast(x, dtype)


def evaluate_cast(o: Cast, x: Array) -> Array:
    dtype = api.data_type(o.data_type)
    return (x.astype(np.int64) if dtype in api.NIBBLES else x).astype(dtype.numpy())


_TRIGONOMETRIC = atol(2**-10, 2**-9)

OPERATORS = [
    unary("abs", "Abs", np.abs, api.SIGNED, 0),
    unary("ceil", "Ceil", np.ceil, api.FLOATS, 0),
    unary("cos", "Cos", np.cos, api.FLOATS, _TRIGONOMETRIC),
    unary("erf", "Erf", np.vectorize(math.erf, "d"), api.FLOATS, _TRIGONOMETRIC),
    unary("exp", "Exp", np.exp, api.FLOATS, ulp(32, 1)),
    unary("floor", "Floor", np.floor, api.FLOATS, 0),
    unary("identity", "Identity", np.asarray, ANY_TYPE, 0),
    unary("log", "Log", np.log, api.FLOATS, atol(2**-10, 2**-10)),
    unary("neg", "Neg", np.negative, api.SIGNED, 0),
    unary("reciprocal", "Reciprocal", np.reciprocal, api.FLOATS, 2),
    unary("roundEven", "Round", np.rint, api.FLOATS, 0),
    unary("sign", "Sign", sign, api.SIGNED, 0),
    unary("sin", "Sin", np.sin, api.FLOATS, _TRIGONOMETRIC),
    unary("sqrt", "Sqrt", np.sqrt, api.FLOATS, 1),
    unary("tan", "Tan", np.tan, api.FLOATS, _TRIGONOMETRIC),
    binary("add", "Add", np.add, ulp(1)),
    binary("sub", "Sub", np.subtract, ulp(1)),
    binary("mul", "Mul", np.multiply, ulp(1)),
    binary("div", "Div", divide, ulp(2)),
    binary("max", "Max", np.maximum, 0),
    binary("min", "Min", np.minimum, 0),
    Operator(
        "pow", Options, infer_binary, lower_pow, evaluate_pow, types=api.NUMBERS, budget=ulp(32, 2)
    ),
    Operator(
        "cast",
        Cast,
        infer_cast,
        lower_cast,
        evaluate_cast,
        types=ANY_TYPE,
        budget=lambda o, x: int(api.data_type(o.data_type) in api.FLOATS),
        aliases={"type": "dataType", "to": "dataType"},
    ),
]
