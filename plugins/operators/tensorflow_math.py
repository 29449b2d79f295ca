"""Arithmetic that TensorFlow has and WebNN lacks."""

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value, require
from nnconv.plugins.operators.elementwise import binary, infer_binary, unary

_TRIGONOMETRY = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Sinh": np.sinh,
}


def lower_floor_div(op: Emitter, o: Options, a: Value, b: Value) -> Value:
    quotient = op.Div(a, b)
    if a.dtype == api.FLOAT32:
        return op.Floor(quotient)
    # Div truncates: it is 1 too high where the remainder and the divisor differ in sign.
    remainder = op.Sub(a, op.Mul(quotient, b))
    divisor = api.constant_of(b)
    if divisor is None or (divisor < 0).any():
        remainder = op.Where(op.Less(b, 0), op.Neg(remainder), remainder)
    return op.Sub(quotient, op.cast(op.Less(remainder, 0), api.INT32))


def floor_div(o: Options, a: Array, b: Array) -> Array:
    return np.floor(a / b) if a.dtype.kind == "f" else a // b


class Dft(Options):
    inverse: bool = False


def infer_dft(o: Dft, input: Desc) -> Desc:
    """The input is [signals, length, 2]: each number has a real and an imaginary part."""
    require(input.shape[-1] == 2, f"the last axis of {input} must have size 2")
    return input


def lower_dft(op: Emitter, o: Dft, x: Value) -> Value:
    return op.DFT(x, None, op.const(1, api.INT64), inverse=o.inverse)


def dft(o: Dft, x: Array) -> Array:
    spectrum = (np.fft.ifft if o.inverse else np.fft.fft)(x[..., 0] + 1j * x[..., 1])
    return np.stack([spectrum.real, spectrum.imag], -1)


def truth(name: str, source: api.DataType, result: api.DataType) -> Operator:
    """A model's truth values are bool at its inputs and outputs, and uint8 inside."""

    def infer(o: Options, input: Desc) -> Desc:
        return input.with_dtype(result)

    return Operator(
        name,
        Options,
        infer,
        lambda op, o, x: op.cast(x, result),
        lambda o, x: x != 0,
        types=(source,),
        budget=0,
    )


OPERATORS = [
    *(unary(name.lower(), name, f, (api.FLOAT32,), None) for name, f in _TRIGONOMETRY.items()),
    Operator(
        "floorDiv",
        Options,
        infer_binary,
        lower_floor_div,
        floor_div,
        types=(api.FLOAT32, api.INT32),
    ),
    binary("bitwiseAnd", "BitwiseAnd", np.bitwise_and, 0, (api.INT32,)),
    Operator("dft", Dft, infer_dft, lower_dft, dft, types=(api.FLOAT32,), ranks={"input": 3}),
    truth("fromBool", api.DataType.BOOL, api.UINT8),
    truth("toBool", api.UINT8, api.DataType.BOOL),
]
