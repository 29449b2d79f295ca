"""Runs an operator in another type, where that gives exactly the same result.

Max(a: uint8, b: uint8)   =>   Cast(Max(Cast(a, int32), Cast(b, int32)), uint8)
"""

from collections.abc import Callable
from typing import Literal

import onnx_ir as ir
from onnx_ir import DataType, Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.inference import schema_of
from nnconv.converter.emit.traits import MOVING, SELECTING
from nnconv.converter.graph.datatypes import (
    FLOAT16,
    FLOAT32,
    INT8,
    INT32,
    INT64,
    UINT8,
    UINT32,
    UINT64,
)
from nnconv.converter.passes.fitting.profile import BOOL, Profile
from nnconv.converter.passes.fitting.sizes import is_size
from nnconv.converter.passes.framework import again
from nnconv.converter.passes.matching import attribute, data_position, data_type_of, small_constant

# The low bits of the result depend only on the low bits of the operands, whatever the sign.
_MODULAR = MOVING | {"Add", "BitwiseAnd", "CumSum", "Equal", "MatMul", "Mul", "Neg", "Sub"}
_MODULAR |= {"ReduceProd", "ReduceSum", "ReduceSumSquare"}

# The type is part of what these mean, or of their other operands.
_TYPE_BOUND = frozenset({"BitShift", "Cast", "DequantizeLinear", "QuantizeLinear"})

_CANDIDATES = (INT32, UINT32, INT64, UINT64, INT8, UINT8, FLOAT32)
_LARGEST_EXACT_FLOAT32 = 2**24


def limits(dtype: DataType) -> tuple[int, int]:
    """The run of integers that a type holds exactly."""
    if dtype == BOOL:
        return 0, 1
    if dtype == FLOAT32:
        return -_LARGEST_EXACT_FLOAT32, _LARGEST_EXACT_FLOAT32
    return int(dtype.min), int(dtype.max)


def fits(x: Value, dtype: DataType) -> bool:
    """Whether `dtype` holds every value that the integer tensor `x` can have."""
    return _within(_bounds(x), dtype)


def converted(op: Emitter, x: Value, dtype: DataType) -> Value:
    """`x` as `dtype`, with no Cast if it is a small constant or was widened from that type."""
    source = _unwidened(x)
    data = small_constant(source)
    return op.cast(source, dtype) if data is None else op.const(data.astype(dtype.numpy()))


def retype(op: Emitter, node: ir.Node, profile: Profile) -> list[Value] | None:
    """The node in the first type that the device has and that is exact, if there is one."""
    allowed = schema_of(node.op_type, op.opset).inputs[data_position(node)].types
    data = [x for i, x in enumerate(node.inputs) if x and _is_data(op, node, "inputs", i)]
    candidates = (
        dtype
        for dtype in _CANDIDATES
        if f"tensor({dtype.name.lower()})" in allowed
        and dtype not in profile.narrowed
        and profile.runs(node.op_type, dtype)
        and _exact(node, data, dtype)
    )
    if (other := next(candidates, None)) is None:
        return None
    own = op.dtype(data[0])
    return on_other_type(op, node, lambda x: converted(op, x, other), lambda y: op.cast(y, own))


def on_other_type(
    op: Emitter, node: ir.Node, there: Callable[[Value], Value], back: Callable[[Value], Value]
) -> list[Value]:
    """The node again, with its data converted, and converted back in the results that are data."""
    inputs = [
        there(x) if x and _is_data(op, node, "inputs", i) else x for i, x in enumerate(node.inputs)
    ]
    results = enumerate(again(op, node, *inputs))
    return [back(y) if _is_data(op, node, "outputs", i) else y for i, y in results]


def _is_data(op: Emitter, node: ir.Node, side: Literal["inputs", "outputs"], position: int) -> bool:
    """Whether a value has to have the type that the operator computes on."""
    schema, x = schema_of(node.op_type, op.opset), getattr(node, side)[position]
    # A normalization's parameters have types of their own, which few kernels let differ.
    if x.dtype == data_type_of(node) == FLOAT16:
        return True
    formals = getattr(schema, side)
    formal = formals[min(position, len(formals) - 1)]
    return bool(formal.type_str == schema.inputs[data_position(node)].type_str)


def _exact(node: ir.Node, data: list[Value], candidate: DataType) -> bool:
    dtype = data[0].dtype
    if dtype is None or dtype.is_floating_point():
        return dtype == FLOAT16 and candidate == FLOAT32 and node.op_type not in _TYPE_BOUND
    if node.op_type in _TYPE_BOUND:
        return False
    accumulates = attribute(node, "reduction", "none") != "none"
    picks_pixels = node.op_type == "Resize" and attribute(node, "mode", "nearest") == "nearest"
    selects = picks_pixels or (node.op_type in SELECTING and not accumulates)
    if selects and all(fits(x, candidate) for x in data):
        return True
    if candidate == FLOAT32 or dtype == BOOL:
        return False
    if node.op_type in _MODULAR and not accumulates and candidate.bitwidth >= dtype.bitwidth:
        return True
    return _within(limits(dtype), candidate)


def _within(bounds: tuple[int, int], dtype: DataType) -> bool:
    low, high = limits(dtype)
    return low <= bounds[0] and bounds[1] <= high


def _bounds(x: Value) -> tuple[int, int]:
    x = _unwidened(x)
    data, producer = small_constant(x), x.producer()
    if data is not None and data.size:
        return int(data.min()), int(data.max())
    if producer is not None and producer.op_type in ("ArgMax", "ArgMin"):
        return 0, limits(INT32)[1]
    if is_size(x) and x.dtype == INT64:
        return limits(INT32)  # A device that lacks int64 has no tensor any larger.
    return limits(x.dtype or INT64)


def _unwidened(x: Value) -> Value:
    """What `x` was before any casts that cannot have changed an integer."""
    while (cast := x.producer()) is not None and cast.op_type == "Cast":
        source = cast.inputs[0]
        if source is None or source.dtype is None or x.dtype is None or not x.dtype.is_integer():
            break
        if not (source.dtype.is_integer() or source.dtype == BOOL):
            break
        if not _within(limits(source.dtype), x.dtype):
            break
        x = source
    return x
