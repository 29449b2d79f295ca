"""Gathers and scatters. WebNN clamps an index to [-n, n - 1], where ONNX leaves it undefined."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, InputError, Operator, Options, Value
from nnconv.plugins.operators._checks import (
    ANY_TYPE,
    AT_LEAST_1D,
    check_axis,
    check_same_type,
    resized,
)
from nnconv.plugins.operators._lowering import in_bytes


class Axis(Options):
    axis: api.Unsigned = 0


def _in_range(op: Emitter, indices: Value, dims: api.Shape, dtype: api.DataType) -> Value:
    """The indices as `dtype`, clamped to one size, or to a size for each coordinate."""
    if len(set(dims)) == 1:
        dims = dims[:1]
    sizes = [dim for dim in dims if isinstance(dim, int)]
    given = api.constant_of(indices)
    if len(sizes) < len(dims):
        if given is not None and np.isin(given, (0, -1)).all():
            return op.cast(indices, dtype)
        limit = op.sizes(dims)
        wide = op.cast(indices, api.INT64)
        return op.reshape(op.Min(op.Max(wide, op.Neg(limit)), op.Sub(limit, 1)), op.shape(indices))

    n = np.array(sizes if sizes[1:] else sizes[0])
    if given is not None:
        fixed = np.minimum(np.maximum(given, -n), n - 1) % n
        unchanged = indices.dtype == dtype and np.array_equal(fixed, given)
        return indices if unchanged else op.const(fixed, dtype)
    own = op.dtype(indices)
    high = op.const(n - 1, own)
    if own == api.UINT32:
        return op.cast(op.Min(indices, high) if n.ndim else op.Clip(indices, None, high), dtype)
    low = op.const(-n, own)
    clamped = op.Min(op.Max(indices, low), high) if n.ndim else op.Clip(indices, low, high)
    return op.cast(clamped, dtype)


def along_axis(op_type: str) -> Callable[..., Value]:
    def lower(op: Emitter, o: Axis, x: Value, indices: Value, *updates: Value) -> Value:
        dtype = api.INT64 if indices.dtype == api.INT64 else api.INT32
        indices = _in_range(op, indices, (op.shape(x)[o.axis],), dtype)
        return op.emit(op_type, x, indices, *updates, axis=o.axis)

    return lower


def at_coordinates(op_type: str) -> Callable[..., Value]:
    def lower(op: Emitter, o: Options, x: Value, indices: Value, *updates: Value) -> Value:
        sizes = op.shape(x)[: _depth(op.shape(indices))]
        return op.emit(op_type, x, _in_range(op, indices, sizes, api.INT64), *updates)

    return lower


def _depth(indices: api.Shape) -> int:
    return api.known(indices[-1], "the last dimension of indices")


def _clamped(indices: Array, size: int) -> Array:
    return np.clip(indices.astype(np.int64), -size, size - 1)


def _index_tuple(x: Array, indices: Array) -> tuple[Array, ...]:
    return tuple(_clamped(indices[..., i], x.shape[i]) for i in range(indices.shape[-1]))


def _check_updates(input: Desc, updates: Desc, expected: Desc) -> Desc:
    check_same_type(input=input, updates=updates)
    if api.shapes_differ(updates.shape, expected.shape):
        raise InputError(f"updates is {updates}, but the indices select {expected}")
    return input


def infer_gather(o: Axis, input: Desc, indices: Desc) -> Desc:
    check_axis(o.axis, input)
    return input.with_shape((*input.shape[: o.axis], *indices.shape, *input.shape[o.axis + 1 :]))


def gather(o: Axis, x: Array, indices: Array) -> Array:
    return np.take(x, _clamped(indices, x.shape[o.axis]), o.axis)


def infer_gather_elements(o: Axis, input: Desc, indices: Desc) -> Desc:
    check_axis(o.axis, input)
    if indices.rank != input.rank or api.shapes_differ(
        resized(indices.shape, o.axis, 1), resized(input.shape, o.axis, 1)
    ):
        cause = f"indices has shape {api.shape_text(indices.shape)}, but the input is {input}"
        raise InputError(cause, f"they may differ only along axis {o.axis}")
    return input.with_shape(indices.shape)


def gather_elements(o: Axis, x: Array, indices: Array) -> Array:
    return np.take_along_axis(x, _clamped(indices, x.shape[o.axis]), o.axis)


def infer_gather_nd(o: Options, input: Desc, indices: Desc) -> Desc:
    depth = _depth(indices.shape)
    if depth > input.rank:
        raise InputError(f"indices has {depth} coordinates, but {input} has {input.rank} axes")
    return input.with_shape((*indices.shape[:-1], *input.shape[depth:]))


def gather_nd(o: Options, x: Array, indices: Array) -> Array:
    return x[_index_tuple(x, indices)]


def infer_scatter_elements(o: Axis, input: Desc, indices: Desc, updates: Desc) -> Desc:
    return _check_updates(input, updates, infer_gather_elements(o, input, indices))


def scatter_elements(o: Axis, x: Array, indices: Array, updates: Array) -> Array:
    result = x.copy()
    np.put_along_axis(result, _clamped(indices, x.shape[o.axis]), updates, o.axis)
    return result


def infer_scatter_nd(o: Options, input: Desc, indices: Desc, updates: Desc) -> Desc:
    return _check_updates(input, updates, infer_gather_nd(o, input, indices))


def scatter_nd(o: Options, x: Array, indices: Array, updates: Array) -> Array:
    result = x.copy()
    result[_index_tuple(x, indices)] = updates
    return result


def indexing(
    name: str,
    options: type[Options],
    infer: Callable[..., Desc],
    lower: Callable[..., Value],
    evaluate: Callable[..., Any],
    *,
    with_axes: tuple[str, ...] = ("input", "indices"),
) -> Operator:
    """`with_axes` names the operands that cannot be scalars."""
    return Operator(
        name,
        options,
        infer,
        in_bytes(lower),
        evaluate,
        types={"input": ANY_TYPE, "indices": api.INDICES, "updates": ANY_TYPE},
        ranks=dict.fromkeys(with_axes, AT_LEAST_1D),
        budget=0,
    )


OPERATORS = [
    indexing("gather", Axis, infer_gather, along_axis("Gather"), gather, with_axes=("input",)),
    indexing(
        "gatherElements", Axis, infer_gather_elements, along_axis("GatherElements"), gather_elements
    ),
    indexing("gatherND", Options, infer_gather_nd, at_coordinates("GatherND"), gather_nd),
    indexing(
        "scatterElements",
        Axis,
        infer_scatter_elements,
        along_axis("ScatterElements"),
        scatter_elements,
        with_axes=("input", "indices", "updates"),
    ),
    indexing("scatterND", Options, infer_scatter_nd, at_coordinates("ScatterND"), scatter_nd),
]
