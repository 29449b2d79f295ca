"""WebNN's data types, as members of ONNX's enumeration."""

import math
import re
from typing import Any, Literal

import numpy.typing as npt
from onnx_ir import DataType

from nnconv.converter.errors import InputError, quoted

type Array = npt.NDArray[Any]
type Types = tuple[DataType, ...]
type TypeName = Literal[
    "float32", "float16", "int32", "uint32", "int64", "uint64", "int8", "uint8", "int4", "uint4"
]

FLOAT32, FLOAT16 = DataType.FLOAT, DataType.FLOAT16
INT64, INT32, INT8, INT4 = DataType.INT64, DataType.INT32, DataType.INT8, DataType.INT4
UINT64, UINT32, UINT8, UINT4 = DataType.UINT64, DataType.UINT32, DataType.UINT8, DataType.UINT4

FLOATS: Types = (FLOAT32, FLOAT16)
SIGNED: Types = (*FLOATS, INT64, INT32, INT8)
NUMBERS: Types = (*SIGNED, UINT64, UINT32, UINT8)
NIBBLES: Types = (INT4, UINT4)
INDICES: Types = (INT32, UINT32, INT64)

_INTEGER = re.compile(r"[-+]?\d{1,40}n?")
_DECIMAL = re.compile(r"[-+.\deE]+")
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "+Infinity": math.inf, "-Infinity": -math.inf}


def type_name(dtype: DataType) -> str:
    """WebNN's name for a type, which is also NumPy's."""
    return dtype.numpy().name


_BY_NAME = {type_name(dtype): dtype for dtype in (*NUMBERS, *NIBBLES)}


def data_type(name: str) -> DataType:
    """The type that WebNN calls `name`."""
    if name not in _BY_NAME:
        raise InputError(f"unknown data type {quoted(name)}", f"use {', '.join(_BY_NAME)}")
    return _BY_NAME[name]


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
