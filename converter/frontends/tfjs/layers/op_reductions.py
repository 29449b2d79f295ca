"""Operations along axes: reductions, normalisations and products."""

import math
from functools import partial
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from nnconv.converter.errors import require
from nnconv.converter.frontends.tfjs.blocks import arithmetic, shaping
from nnconv.converter.frontends.tfjs.blocks.arithmetic import floats, matched
from nnconv.converter.frontends.tfjs.blocks.einsum import contract, einsum
from nnconv.converter.frontends.tfjs.layers._common import Table
from nnconv.converter.frontends.tfjs.layers.op_elementwise import as_operator, cast
from nnconv.converter.frontends.tfjs.layers.op_movement import flat_unless
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.graph import Operand

type Axes = int | list[int] | None


def _listed(x: Operand, axis: Axes) -> list[int]:
    return [*range(x.rank)] if axis is None else [axis] if isinstance(axis, int) else axis


def reduce(name: str, b: Builder, x: Operand, axis: Axes = None, keepdims: bool = False) -> Operand:
    is_exact = name in ("reduceMax", "reduceMin", "reduceProduct", "reduceSum")
    x = matched(b, x)[0] if is_exact else floats(b, x)
    return arithmetic.reduce(b, name, x, _listed(x, axis), keepdims)


def truth(name: str, b: Builder, x: Operand, axis: Axes = None, keepdims: bool = False) -> Operand:
    return arithmetic.reduce_truth(b, name, x, _listed(x, axis), keepdims)


def mean_in_type(b: Builder, x: Operand, axis: Axes = None, keepdims: bool = False) -> Operand:
    """TensorFlow's mean of integers is an integer."""
    return arithmetic.cast(b, reduce("reduceMean", b, x, axis, keepdims), x.dtype)


def count_nonzero(
    b: Builder, x: Operand, axis: Axes = None, keepdims: bool = False, dtype: str | None = None
) -> Operand:
    return cast(b, reduce("reduceSum", b, cast(b, x, "bool"), axis, keepdims), dtype)


def variance(b: Builder, x: Operand, axis: Axes = None, keepdims: bool = False) -> Operand:
    centred = b.sub(floats(b, x), reduce("reduceMean", b, x, axis, keepdims=True))
    return reduce("reduceMean", b, b.mul(centred, centred), axis, keepdims)


def moments(
    b: Builder, x: Operand, axes: Axes, keepdims: bool = False, synchronized: bool = False
) -> list[Operand]:
    return [reduce("reduceMean", b, x, axes, keepdims), variance(b, x, axes, keepdims)]


def average(b: Builder, x: Operand, weights: Any = None, axis: Axes = None) -> Operand:
    if weights is None:
        return reduce("reduceMean", b, x, axis)
    shares = floats(b, b.constant(weights))
    if shares.rank != x.rank:
        (along,) = _listed(x, axis)
        shares = shaping.reshape(b, shares, shaping.replaced([1] * x.rank, along % x.rank, -1))
    total = reduce("reduceSum", b, b.mul(floats(b, x), shares), axis)
    return b.div(total, reduce("reduceSum", b, shares, axis))


def norm(
    b: Builder, x: Operand, ord: Any = None, axis: Axes = None, keepdims: bool = False
) -> Operand:
    is_vector = len(_listed(x, axis)) == 1
    if is_vector and ord == math.inf:
        return reduce("reduceMax", b, b.abs(x), axis, keepdims)
    is_euclidean = ord in (None, "euclidean", "fro") or (is_vector and ord == 2)
    require(is_euclidean or (is_vector and ord == 1), f"the norm of order {ord} is not supported")
    return reduce("reduceL2" if is_euclidean else "reduceL1", b, x, axis, keepdims)


def position(
    name: str,
    b: Builder,
    x: Operand,
    axis: int | None = None,
    keepdims: bool = False,
    output_type: str | None = None,
) -> Operand:
    values, along = flat_unless(b, matched(b, x)[0], axis)
    y = b.call(name, values, along, keepDimensions=keepdims)
    return shaping.reshape(b, y, [1] * x.rank) if keepdims and axis is None else y


def running_sum(
    b: Builder,
    x: Operand,
    axis: int | None = None,
    dtype: str | None = None,
    exclusive: bool = False,
    reverse: bool = False,
) -> Operand:
    values, along = flat_unless(b, matched(b, cast(b, x, dtype))[0], axis)
    return b.cumulativeSum(values, along, exclusive=exclusive, reversed=reverse)


def running_product(
    b: Builder, x: Operand, axis: int | None = None, dtype: str | None = None
) -> Operand:
    return as_operator("Cumprod")(b, *flat_unless(b, matched(b, cast(b, x, dtype))[0], axis))


def log_add_exp(b: Builder, x: Any, y: Any) -> Operand:
    first, second = (floats(b, b.constant(term)) for term in (x, y))
    gap = b.where(b.equal(first, second), 0, b.abs(b.sub(first, second)))
    return b.add(b.max(first, second), b.softplus(b.neg(gap)))


def top_k(
    b: Builder, x: Operand, k: int = 1, sorted: bool = True, is_stable: bool = True
) -> list[Operand]:
    return b.multi("topK", x, b.vector([k]), [k])


def log_softmax(b: Builder, x: Operand, axis: Axes = -1) -> Operand:
    return arithmetic.log_softmax(b, x, _listed(x, axis))


def softmax(b: Builder, x: Operand, axis: Axes = -1) -> Operand:
    first, *others = _listed(x, axis)
    return (
        b.exp(log_softmax(b, x, axis)) if others else b.softmax(x, shaping.axis_of(first, x.rank))
    )


def unit_length(b: Builder, x: Operand, axis: Axes = None, epsilon: float = 1e-12) -> Operand:
    """`epsilon` is the least that the sum of the squares counts as."""
    squares = reduce("reduceSumSquare", b, x, axis, keepdims=True)
    return b.div(floats(b, x), b.sqrt(b.max(squares, epsilon)))


def normalize(
    b: Builder, x: Operand, axis: Axes = -1, order: int = 2, epsilon: float | None = None
) -> Operand:
    return b.div(floats(b, x), b.max(norm(b, x, order, axis, keepdims=True), epsilon or 1e-7))


def rms_norm(
    b: Builder, x: Operand, scale: Any = None, axis: Axes = -1, epsilon: float | None = None
) -> Operand:
    power = reduce("reduceMean", b, b.mul(x, x), axis, keepdims=True)
    y = b.div(x, b.sqrt(b.add(power, 1e-7 if epsilon is None else epsilon)))
    return y if scale is None else b.mul(y, floats(b, b.constant(scale)))


def tensordot(b: Builder, x: Any, y: Any, axes: Any = 2) -> Operand:
    left, right = b.constant(x), b.constant(y)
    if isinstance(axes, int):
        axes = [[*range(-axes, 0)], [*range(axes)]]
    first, second = ascii_lowercase[: left.rank], [*ascii_uppercase[: right.rank]]
    for one, other in zip(_listed(left, axes[0]), _listed(right, axes[1]), strict=True):
        second[other] = first[one]
    result = "".join(c for c in (*first, *second) if (c in first) != (c in second))
    return contract(b, [first, "".join(second)], result, [left, right])


def dot(b: Builder, x: Any, y: Any) -> Operand:
    return tensordot(b, x, y, [-1, -2 if b.constant(y).rank > 1 else 0])


def matmul(
    b: Builder, x: Any, y: Any, transpose_a: bool = False, transpose_b: bool = False
) -> Operand:
    left, right = b.constant(x), b.constant(y)
    if 1 in (left.rank, right.rank):
        return dot(b, left, right)
    return arithmetic.matmul(b, left, right, transposed=(transpose_a, transpose_b))


FUNCTIONS: Table = {
    **dict.fromkeys(("amax", "max"), partial(reduce, "reduceMax")),
    **dict.fromkeys(("amin", "min"), partial(reduce, "reduceMin")),
    "all": partial(truth, "reduceMin"),
    "any": partial(truth, "reduceMax"),
    "argmax": partial(position, "argMax"),
    "argmin": partial(position, "argMin"),
    "average": average,
    "countnonzero": count_nonzero,
    "cumprod": running_product,
    "cumsum": running_sum,
    "dot": dot,
    "einsum": lambda b, *operands, subscripts: einsum(b, subscripts, [*map(b.constant, operands)]),
    "logaddexp": log_add_exp,
    "logsoftmax": log_softmax,
    "logsumexp": partial(reduce, "reduceLogSumExp"),
    "matmul": matmul,
    "mean": partial(reduce, "reduceMean"),
    "moments": moments,
    "norm": norm,
    "normalize": normalize,
    "prod": partial(reduce, "reduceProduct"),
    "rmsnorm": rms_norm,
    "softmax": softmax,
    "std": lambda b, x, axis=None, keepdims=False: b.sqrt(variance(b, x, axis, keepdims)),
    "sum": partial(reduce, "reduceSum"),
    "tensordot": tensordot,
    "topk": top_k,
    "var": variance,
}
OF_TENSORFLOW: Table = {
    "l2_normalize": unit_length,
    "reduce_euclidean_norm": partial(reduce, "reduceL2"),
    "reduce_mean": mean_in_type,
}
