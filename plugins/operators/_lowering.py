"""What several families need on the way to ONNX."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import asdict

from nnconv.plugins import api
from nnconv.plugins.api import Desc, Emitter, Options, Value


def as_onnx(op_type: str) -> Callable[..., Value]:
    """The lowering to an ONNX operator that has the same operands, and options as attributes."""
    return lambda op, o, *operands: op.emit(op_type, *operands, **asdict(o))


def plain(function: Callable[..., Any]) -> Callable[..., Any]:
    """The reference of an operator whose options do not affect its result."""
    return lambda o, *arrays: function(*arrays)


def in_bytes(lower: Callable[..., Any]) -> Callable[..., Any]:
    """Extend a lowering that only moves data to 4-bit types, which its ONNX operator lacks."""

    def lower_any_type(op: Emitter, o: Options, *operands: Value) -> Value | list[Value]:
        dtype = op.dtype(operands[0])
        if dtype not in api.NIBBLES:
            return lower(op, o, *operands)
        moved = lower(op, o, *(op.cast(x, api.INT8) if x.dtype == dtype else x for x in operands))
        return [op.cast(x, dtype) for x in ([moved] if isinstance(moved, Value) else moved)]

    return lower_any_type


def or_filled(
    op: Emitter, x: Value | None, fill: float, dtype: api.DataType, shape: api.Shape
) -> Value:
    """An optional operand, or the tensor that stands in for it where ONNX requires one."""
    if x is not None:
        return x
    sizes = [dim for dim in shape if isinstance(dim, int)]
    if len(sizes) == len(shape):
        return op.const(np.broadcast_to(np.array(fill, dtype.numpy()), sizes))
    return op.describe(op.Expand(op.const(fill, dtype), op.sizes(shape)), Desc(dtype, shape))
