"""Operators that choose elements by their values: topK, nonZero, unique and nonMaxSuppression.

The size of each result depends on data, so `shape` gives it a name.
"""

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value, require
from nnconv.plugins.operators._checks import AT_LEAST_1D, check_axis, resized
from nnconv.plugins.operators.dynamic_shapes import Shaped


def infer_top_k(o: Shaped, input: Desc, k: Desc) -> list[Desc]:
    """`shape` is [k]. Among equal elements, the first comes first."""
    require(k.shape == (len(o.shape),) == (1,), "k and shape must each hold one size")
    spare = input.shape[-1] - o.shape[0]
    require(
        not isinstance(spare, int) or spare >= 0, f"k is {o.shape[0]}, but the input is {input}"
    )
    shape = (*input.shape[:-1], *o.shape)
    return [input.with_shape(shape), Desc(api.INT32, shape)]


def lower_top_k(op: Emitter, o: Shaped, x: Value, k: Value) -> list[Value]:
    count = op.sizes(o.shape) if isinstance(o.shape[0], int) else op.cast(k, api.INT64)
    values, indices = op.multi("TopK", 2, x, count)
    return [values, op.cast(indices, api.INT32)]


def top_k(o: Shaped, x: Array, k: Array) -> list[Array]:
    indices = np.argsort(-x.astype(np.float64), kind="stable")[..., : k[0]]
    return [np.take_along_axis(x, indices, -1), indices]


def infer_non_zero(o: Shaped, input: Desc) -> Desc:
    require(o.shape[1:] == (input.rank,), f"shape must be [count, {input.rank}]")
    return Desc(api.INT32, tuple(o.shape))


def lower_non_zero(op: Emitter, o: Shaped, x: Value) -> Value:
    return op.cast(op.transpose(op.NonZero(x), (1, 0)), api.INT32)


class Unique(Options):
    axis: api.Unsigned
    shape: api.Dims


def infer_unique(o: Unique, input: Desc) -> list[Desc]:
    """The distinct slices in the order that they first appear, and which of them each slice is."""
    check_axis(o.axis, input)
    require(len(o.shape) == 1, "shape must hold one size")
    distinct = input.with_shape(resized(input.shape, o.axis, o.shape[0]))
    return [distinct, Desc(api.INT32, (input.shape[o.axis],))]


def lower_unique(op: Emitter, o: Unique, x: Value) -> list[Value]:
    # ONNX Runtime has no kernel for int32.
    wide = op.cast(x, api.INT64) if x.dtype == api.INT32 else x
    values, _, which = op.multi("Unique", 3, wide, axis=o.axis, sorted=0)
    return [op.cast(values, op.dtype(x)), op.cast(which, api.INT32)]


def unique(o: Unique, x: Array) -> list[Array]:
    _, first, which = np.unique(x, return_index=True, return_inverse=True, axis=o.axis)
    return [np.take(x, np.sort(first), o.axis), np.argsort(np.argsort(first))[which.ravel()]]


def infer_suppression(
    o: Shaped, boxes: Desc, scores: Desc, limit: Desc, overlap: Desc, lowest: Desc
) -> Desc:
    """The indices of at most `limit` boxes that score over `lowest`, best first, of which none has
    an intersection over union of more than `overlap` with a better one."""
    fit = not api.differ(boxes.shape[0], scores.shape[0]) and not api.differ(boxes.shape[1], 4)
    require(fit and len(o.shape) == 1, f"boxes is {boxes}, but scores is {scores}")
    return Desc(api.INT32, tuple(o.shape))


def lower_suppression(
    op: Emitter, o: Shaped, boxes: Value, scores: Value, limit: Value, overlap: Value, lowest: Value
) -> Value:
    limits = (op.reshape(x, [1]) for x in (op.cast(limit, api.INT64), overlap, lowest))
    chosen = op.NonMaxSuppression(op.Unsqueeze(boxes, [0]), op.Unsqueeze(scores, [0, 1]), *limits)
    return op.cast(op.Gather(chosen, op.const(2, api.INT64), axis=1), api.INT32)


def suppress(
    o: Shaped, boxes: Array, scores: Array, limit: Array, overlap: Array, lowest: Array
) -> Array:
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas = np.prod(high - low, 1)
    left = np.argsort(-scores, kind="stable")
    left = left[scores[left] > lowest]
    chosen: list[int] = []
    while left.size and len(chosen) < limit:
        chosen.append(best := left[0])
        left = left[1:]
        sides = np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])
        shared = np.prod(np.maximum(sides, 0), 1)
        left = left[shared <= overlap * (areas[left] + areas[best] - shared)]
    return np.array(chosen, np.int32)


_REAL = dict.fromkeys(("boxes", "scores", "overlap", "lowest"), (api.FLOAT32,))

OPERATORS = [
    Operator(
        "topK",
        Shaped,
        infer_top_k,
        lower_top_k,
        top_k,
        types={"input": (api.FLOAT32, api.INT32), "k": (api.INT32,)},
        ranks={"input": AT_LEAST_1D},
        budget=0,
        multiple=True,
    ),
    Operator(
        "nonZero",
        Shaped,
        infer_non_zero,
        lower_non_zero,
        lambda o, x: np.argwhere(x),
        types=api.NUMBERS,
        ranks={"input": AT_LEAST_1D},
        budget=0,
    ),
    Operator(
        "unique",
        Unique,
        infer_unique,
        lower_unique,
        unique,
        types=(api.FLOAT32, api.INT32),
        budget=0,
        multiple=True,
    ),
    Operator(
        "nonMaxSuppression",
        Shaped,
        infer_suppression,
        lower_suppression,
        suppress,
        types={**_REAL, "limit": (api.INT32,)},
        ranks={"boxes": 2, "scores": 1, "limit": 0, "overlap": 0, "lowest": 0},
        budget=0,
    ),
]
