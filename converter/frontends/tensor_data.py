"""Tensor values as JSON spells them."""

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError
from nnconv.converter.graph.datatypes import Array, parse_number, type_name
from nnconv.converter.graph.dims import shape_text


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
