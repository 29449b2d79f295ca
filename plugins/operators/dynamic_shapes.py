"""Operators whose sizes are operands, for graphs that compute shapes as they run.

A shape rule cannot read an operand's data, so each is told its result's `shape`, in which a size
that is not known has a name of its own.
"""

from typing import Any

import numpy as np

from nnconv.plugins.api import (
    FLOAT32,
    INT32,
    INT64,
    NUMBERS,
    Array,
    Desc,
    Dims,
    Emitter,
    Operator,
    Options,
    Unsigned,
    Value,
    require,
)
from nnconv.plugins.operators._checks import check_axes, check_same_type

_SIZES = dict.fromkeys(("sizes", "starts", "ends"), (INT32,))


class Shaped(Options):
    shape: Dims


def infer_shape(o: Options, input: Desc) -> Desc:
    return Desc(INT32, (input.rank,))


def infer_range(o: Shaped, start: Desc, limit: Desc, delta: Desc) -> Desc:
    check_same_type(start=start, limit=limit, delta=delta)
    require(len(o.shape) == 1, "shape must hold one size")
    return start.with_shape(o.shape)


def infer_resized(o: Shaped, input: Desc, sizes: Desc) -> Desc:
    require(sizes.shape == (len(o.shape),), f"sizes is {sizes}, but the rank is {len(o.shape)}")
    return input.with_shape(o.shape)


def lower_reshape(op: Emitter, o: Shaped, x: Value, sizes: Value) -> Value:
    return op.Reshape(x, op.cast(sizes, INT64), allowzero=1)


def infer_pad(o: Shaped, input: Desc, sizes: Desc, value: Desc) -> Desc:
    """`sizes` holds the padding before each axis, then the padding after each."""
    check_same_type(input=input, value=value)
    require(sizes.shape == (2 * input.rank,), f"sizes is {sizes}, but the input is {input}")
    return input.with_shape(o.shape)


def evaluate_pad(o: Shaped, x: Array, sizes: Array, value: Array) -> Array:
    return np.pad(x, sizes.reshape(2, -1).T, constant_values=value)


class Slice(Options):
    axes: tuple[Unsigned, ...]
    steps: tuple[int, ...]
    shape: Dims


def infer_slice(o: Slice, input: Desc, starts: Desc, ends: Desc) -> Desc:
    check_axes(o.axes, input)
    alike = starts.shape == ends.shape == (len(o.axes),) == (len(o.steps),)
    require(alike and all(o.steps), "each axis needs a start, an end and a step other than 0")
    return input.with_shape(o.shape)


def lower_slice(op: Emitter, o: Slice, x: Value, starts: Value, ends: Value) -> Value:
    return op.Slice(x, op.cast(starts, INT64), op.cast(ends, INT64), o.axes, o.steps)


def evaluate_slice(o: Slice, x: Array, starts: Array, ends: Array) -> Array:
    cuts = dict(zip(o.axes, map(slice, starts, ends, o.steps, strict=False), strict=True))
    return x[tuple(cuts.get(axis, slice(None)) for axis in range(x.ndim))]


def dynamic(name: str, options: type[Options], *functions: Any) -> Operator:
    types = {"input": NUMBERS, "value": NUMBERS, **_SIZES}
    ranks = {"value": 0, **dict.fromkeys(_SIZES, 1)}
    return Operator(name, options, *functions, types=types, ranks=ranks, budget=0)


OPERATORS = [
    dynamic(
        "shape",
        Options,
        infer_shape,
        lambda op, o, x: op.cast(op.Shape(x), INT32),
        lambda o, x: np.array(x.shape),
    ),
    dynamic("reshapeDynamic", Shaped, infer_resized, lower_reshape, lambda o, x, to: x.reshape(to)),
    dynamic(
        "expandDynamic",
        Shaped,
        infer_resized,
        lambda op, o, x, sizes: op.Expand(x, op.cast(sizes, INT64)),
        lambda o, x, sizes: np.broadcast_to(x, sizes),
    ),
    dynamic(
        "tileDynamic",
        Shaped,
        infer_resized,
        lambda op, o, x, sizes: op.Tile(x, op.cast(sizes, INT64)),
        lambda o, x, sizes: np.tile(x, sizes),
    ),
    dynamic(
        "padDynamic",
        Shaped,
        infer_pad,
        lambda op, o, x, sizes, value: op.Pad(x, op.cast(sizes, INT64), value),
        evaluate_pad,
    ),
    dynamic("sliceDynamic", Slice, infer_slice, lower_slice, evaluate_slice),
    Operator(
        "range",
        Shaped,
        infer_range,
        lambda op, o, *bounds: op.Range(*bounds),
        lambda o, *bounds: np.arange(*bounds),
        types=(FLOAT32, INT32),
        ranks={"start": 0, "limit": 0, "delta": 0},
    ),
]
