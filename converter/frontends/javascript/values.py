"""Descriptors and numbers, as they cross between a script and Python."""

import math
from typing import Any

import msgspec

from nnconv.converter.errors import InputError, require
from nnconv.converter.frontends.document import checked
from nnconv.converter.frontends.raw_data import byte_length
from nnconv.converter.graph.datatypes import data_type, type_name
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dims

# What browsers allow, and so what scripts and WPT expect to be refused.
MAX_RANK = 8
MAX_BYTES = 2**31 - 1

_RAW_VIEWS = ("ArrayBuffer", "SharedArrayBuffer", "DataView", "Uint8Array")
_VIEWS = {
    "float16": ("Float16Array", "Uint16Array"),
    "int64": ("BigInt64Array",),
    "uint64": ("BigUint64Array",),
}


class _Descriptor(msgspec.Struct, rename="camel"):
    data_type: str
    shape: Dims


def whole(value: Any) -> Any:
    """A number without its fraction, or a list of those. A dynamic dimension gives its name."""
    if isinstance(value, list):
        return list(map(whole, value))
    if isinstance(value, dict) and "name" in value:
        return value["name"]
    return int(value) if isinstance(value, float) and math.isfinite(value) else value


def descriptor(given: Any) -> Desc:
    require(isinstance(given, dict), "a descriptor must be an object with dataType and shape")
    require("dataType" in given, "a descriptor has no dataType", 'until 2023 it was called "type"')
    # Until 2024, `shape` was called `dimensions`.
    shape = whole(given.get("shape", given.get("dimensions")))
    spec = checked({**given, "shape": shape}, _Descriptor)
    return within_limits(Desc(data_type(spec.data_type), tuple(spec.shape)).checked())


def described(desc: Desc) -> dict[str, object]:
    shape = [dim if isinstance(dim, int) else str(dim) for dim in desc.shape]
    return {"dataType": type_name(desc.dtype), "shape": shape}


def within_limits(desc: Desc) -> Desc:
    if desc.rank > MAX_RANK:
        raise InputError(f"{desc} is past WebNN's limit of {MAX_RANK} dimensions")
    if byte_length(desc) > MAX_BYTES:
        raise InputError(f"{desc} is past WebNN's limit of {MAX_BYTES:,} bytes in a tensor")
    return desc


def check_view(desc: Desc, view: str) -> None:
    name = type_name(desc.dtype)
    fitting = _VIEWS.get(name, (f"{name.capitalize()}Array",))
    require(view in (*_RAW_VIEWS, *fitting), f"{view} does not hold {name} data")
