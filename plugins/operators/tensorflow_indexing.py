"""Gathers and scatters as TensorFlow has them: an index out of range is an error, not clamped."""

from functools import partial

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Emitter, Options, Value
from nnconv.plugins.operators.indexing import (
    Axis,
    indexing,
    infer_gather,
    infer_gather_nd,
    infer_scatter_nd,
)


def _coordinates(indices: Array) -> tuple[Array, ...]:
    return tuple(np.moveaxis(indices, -1, 0))


def lower_scatter(
    reduction: str | None, op: Emitter, o: Options, x: Value, indices: Value, updates: Value
) -> Value:
    return op.ScatterND(x, op.cast(indices, api.INT64), updates, reduction=reduction)


def scatter(o: Options, x: Array, indices: Array, updates: Array) -> Array:
    result = x.copy()
    result[_coordinates(indices)] = updates
    return result


def scatter_add(o: Options, x: Array, indices: Array, updates: Array) -> Array:
    sums = x.copy()
    np.add.at(sums, _coordinates(indices), updates)
    return sums


OPERATORS = [
    indexing(
        "gatherInRange",
        Axis,
        infer_gather,
        lambda op, o, x, indices: op.Gather(x, indices, axis=o.axis),
        lambda o, x, indices: np.take(x, indices, o.axis),
        with_axes=("input",),
    ),
    indexing(
        "gatherNDInRange",
        Options,
        infer_gather_nd,
        lambda op, o, x, indices: op.GatherND(x, op.cast(indices, api.INT64)),
        lambda o, x, indices: x[_coordinates(indices)],
    ),
    indexing("scatterNDInRange", Options, infer_scatter_nd, partial(lower_scatter, None), scatter),
    indexing("scatterAdd", Options, infer_scatter_nd, partial(lower_scatter, "add"), scatter_add),
]
