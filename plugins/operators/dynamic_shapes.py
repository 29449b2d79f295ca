"""Operators whose sizes are operands, for graphs that compute shapes as they run.

A shape rule cannot read an operand's data, so each is told its result's `shape`, in which a size
that is not known has a name of its own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value, require
from nnconv.plugins.operators._checks import check_axes, check_same_type

_SIZES = dict.fromkeys(("sizes", "starts", "ends"), (api.INT32,))


class Shaped(Options):
    shape: api.Dims


def infer_shape(o: Options, input: Desc) -> Desc:
    return Desc(api.INT32, (input.rank,))


def infer_range(o: Shaped, start: Desc, limit: Desc, delta: Desc) -> Desc:
    check_same_type(start=start, limit=limit, delta=delta)
    require(len(o.shape) == 1, "shape must hold one size")
    return start.with_shape(o.shape)


def infer_resized(o: Shaped, input: Desc, sizes: Desc) -> Desc:
    require(sizes.shape == (len(o.shape),), f"sizes is {sizes}, but the rank is {len(o.shape)}")
    return input.with_shape(o.shape)


def infer_pad(o: Shaped, input: Desc, sizes: Desc, value: Desc) -> Desc:
    """`sizes` holds the padding before each axis, then the padding after each."""
    check_same_type(input=input, value=value)
    require(sizes.shape == (2 * input.rank,), f"sizes is {sizes}, but the input is {input}")
    return input.with_shape(o.shape)


def evaluate_pad(o: Shaped, x: Array, sizes: Array, value: Array) -> Array:
    return np.pad(x, sizes.reshape(2, -1).T, constant_values=value)


class Slice(Options):
    axes: tuple[api.Unsigned, ...]
    steps: tuple[int, ...]
    shape: api.Dims


def infer_slice(o: Slice, input: Desc, starts: Desc, ends: Desc) -> Desc:
    check_axes(o.axes, input)
    alike = starts.shape == ends.shape == (len(o.axes),) == (len(o.steps),)
    require(alike and all(o.steps), "each axis needs a start, an end and a step other than 0")
    return input.with_shape(o.shape)


def lower_slice(op: Emitter, o: Slice, x: Value, starts: Value, ends: Value) -> Value:
    return op.Slice(x, op.cast(starts, api.INT64), op.cast(ends, api.INT64), o.axes, o.steps)


def evaluate_slice(o: Slice, x: Array, starts: Array, ends: Array) -> Array:
    cuts = dict(zip(o.axes, map(slice, starts, ends, o.steps, strict=False), strict=True))
    return x[tuple(cuts.get(axis, slice(None)) for axis in range(x.ndim))]


def dynamic(name: str, options: type[Options], *functions: Any) -> Operator:
    types = {"input": api.NUMBERS, "value": api.NUMBERS, **_SIZES}
    ranks = {"value": 0, **dict.fromkeys(_SIZES, 1)}
    return Operator(name, options, *functions, types=types, ranks=ranks, budget=0)


def resizing(name: str, onnx: str, function: Callable[..., Array], **attributes: int) -> Operator:
    def lower(op: Emitter, o: Shaped, x: Value, sizes: Value) -> Value:
        return op.emit(onnx, x, op.cast(sizes, api.INT64), **attributes)

    return dynamic(name, Shaped, infer_resized, lower, lambda o, x, sizes: function(x, sizes))


OPERATORS = [
    dynamic(
        "shape",
        Options,
        infer_shape,
        lambda op, o, x: op.cast(op.Shape(x), api.INT32),
        lambda o, x: np.array(x.shape),
    ),
    resizing("reshapeDynamic", "Reshape", np.reshape, allowzero=1),
    resizing("expandDynamic", "Expand", np.broadcast_to),
    resizing("tileDynamic", "Tile", np.tile),
    dynamic(
        "padDynamic",
        Shaped,
        infer_pad,
        lambda op, o, x, sizes, value: op.Pad(x, op.cast(sizes, api.INT64), value),
        evaluate_pad,
    ),
    dynamic("sliceDynamic", Slice, infer_slice, lower_slice, evaluate_slice),
    Operator(
        "range",
        Shaped,
        infer_range,
        lambda op, o, *bounds: op.Range(*bounds),
        lambda o, *bounds: np.arange(*bounds),
        types=(api.FLOAT32, api.INT32),
        ranks={"start": 0, "limit": 0, "delta": 0},
    ),
]
