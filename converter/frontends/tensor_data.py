"""Tensor values as JSON spells them."""

import math
import re
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.graph.datatypes import Array, type_name
from nnconv.converter.graph.dims import shape_text

_INTEGER = re.compile(r"[-+]?\d{1,40}n?")
_DECIMAL = re.compile(r"[-+.\deE]+")
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "+Infinity": math.inf, "-Infinity": -math.inf}


def parse_number(item: object) -> int | float:
    """A number, or one of the strings that stand for numbers that JSON cannot hold."""
    if isinstance(item, int | float):
        return item
    if item is None:
        hint = 'JSON.stringify writes NaN and infinities as null: write "NaN" or "Infinity"'
        raise InputError("null stands where a number belongs", hint)
    if isinstance(item, str) and item in _NOT_FINITE:
        return _NOT_FINITE[item]
    if isinstance(item, str) and _INTEGER.fullmatch(item):
        return int(item.removesuffix("n"))
    is_quoted = isinstance(item, str) and _DECIMAL.fullmatch(item)
    way_out = "remove the quotes" if is_quoted else None
    raise InputError(f"{quoted(str(item)[:40])} is not a number", way_out)


def parse_tensor(data: object, dtype: ir.DataType, shape: Sequence[int]) -> Array:
    """A flat, row-major list as an array. A bare number fills the shape, at no cost in memory."""
    if not isinstance(data, list):
        return np.broadcast_to(_to_array([data], dtype).reshape(()), shape)
    check_length(data, shape)
    return _to_array(data, dtype).reshape(shape)


def saturate_near_misses(data: object, dtype: ir.DataType, budget: float) -> object:
    """Expected 4-bit values, ready for `parse_tensor`.

    WPT compares them unwrapped, so one within the budget of the type's range stands for the end
    of the range, not for the far side of it.
    """
    if dtype.bitwidth != 4 or not isinstance(data, list):
        return data
    numbers = [*map(parse_number, data)]
    ends = [min(max(number, dtype.min), dtype.max) for number in numbers]
    return [end if abs(n - end) <= budget else n for n, end in zip(numbers, ends, strict=True)]


def check_length(data: object, shape: Sequence[int]) -> None:
    if isinstance(data, list) and len(data) != math.prod(shape):
        needed = f"the shape {shape_text(shape)} needs {math.prod(shape):,}"
        hint = "write it as one flat list" if data and isinstance(data[0], list) else None
        raise InputError(f"the data has {len(data):,} values, but {needed}", hint)


def _to_array(items: list[object], dtype: ir.DataType) -> Array:
    kinds = set(map(type, items))
    numbers: Sequence[object] = items if kinds <= {int, float} else list(map(parse_number, items))
    try:
        if dtype.is_floating_point():
            with np.errstate(over="ignore"):
                return np.array(numbers, np.float64).astype(dtype.numpy())
        if not kinds <= {int}:
            numbers = [_whole(parse_number(number), dtype) for number in numbers]
        if dtype.bitwidth == 4:
            return np.array(numbers, np.int64).astype(dtype.numpy())
        return np.array(numbers, dtype.numpy())
    except OverflowError as error:
        raise InputError(f"a value does not fit {type_name(dtype)}: {error}") from None


def _whole(number: int | float, dtype: ir.DataType) -> int:
    if isinstance(number, float) and not number.is_integer():
        raise InputError(f"{number} is not a value of type {type_name(dtype)}")
    return int(number)


def format_tensor(array: Array) -> list[int | float | str]:
    """The flat list that `parse_tensor` reads back exactly."""
    if array.dtype.kind != "f":
        return [int(item) for item in array.ravel()]
    names = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
    return [item if math.isfinite(item) else names[str(item)] for item in array.ravel().tolist()]
