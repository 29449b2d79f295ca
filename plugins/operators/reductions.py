"""Reductions, the position of an extreme, and running sums."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value
from nnconv.plugins.operators._checks import AT_LEAST_1D, axes_or_all, check_axes, check_axis

SUMMABLE = (*api.FLOATS, api.INT32, api.UINT32, api.INT64, api.UINT64)

type Reducer = Callable[..., Any]
"""Called like `np.sum(x, axes, keepdims=...)`."""


class Reduce(Options):
    axes: tuple[api.Unsigned, ...] | None = None
    keep_dimensions: bool = False


def _reduced(x: Desc, axes: Iterable[int], keep: bool) -> Desc:
    gone = set(axes)
    if keep:
        return x.with_shape(1 if axis in gone else dim for axis, dim in enumerate(x.shape))
    return x.with_shape(dim for axis, dim in enumerate(x.shape) if axis not in gone)


def _terms(x: Desc, axes: Iterable[int]) -> int:
    return api.known(api.product(x.shape[axis] for axis in axes), "the number of terms")


def infer_reduce(o: Reduce, input: Desc) -> Desc:
    check_axes(o.axes or (), input)
    return _reduced(input, axes_or_all(o.axes, input.rank), o.keep_dimensions)


def reduction(
    kind: str,
    reducer: Reducer,
    types: api.Types,
    budget: tuple[int, int],
    alone: Callable[[Emitter, Value], Value] = lambda op, x: x,
) -> Operator:
    """`budget` is ULP per term and ULP besides. `alone` lowers a reduction over no axes."""
    onnx = "ReduceProd" if kind == "Product" else f"Reduce{kind}"

    def lower(op: Emitter, o: Reduce, x: Value) -> Value:
        axes = sorted(axes_or_all(o.axes, len(op.shape(x))))
        return op.emit(onnx, x, axes, keepdims=o.keep_dimensions) if axes else alone(op, x)

    def evaluate(o: Reduce, x: Array) -> Array:
        return reducer(x, o.axes, keepdims=o.keep_dimensions)

    def ulp(o: Reduce, x: Desc) -> int:
        per_term, besides = budget
        if x.dtype not in api.FLOATS or not per_term:
            return 0
        return per_term * _terms(x, axes_or_all(o.axes, x.rank)) + besides

    return Operator(f"reduce{kind}", Reduce, infer_reduce, lower, evaluate, types=types, budget=ulp)


def _sum_of(
    before: Callable[[Array], Any] = np.asarray, after: Callable[[Any], Any] = np.asarray
) -> Reducer:
    return lambda x, axes, keepdims: after(np.sum(before(x), axes, keepdims=keepdims))


def log_sum_exp(x: Array, axes: tuple[int, ...] | None, keepdims: bool) -> Array:
    peak = np.nan_to_num(np.max(x, axes, keepdims=True), posinf=0, neginf=0)
    result = peak + np.log(np.sum(np.exp(x - peak), axes, keepdims=True))
    return result if keepdims else np.squeeze(result, axes)


def _magnitude(op: Emitter, x: Value) -> Value:
    return op.Abs(x) if op.dtype(x).is_signed() else x


class ArgExtreme(Options):
    axis: api.Unsigned
    keep_dimensions: bool = False
    output_data_type: Literal["int32", "int64"] = "int32"


def infer_arg_extreme(o: ArgExtreme, input: Desc) -> Desc:
    check_axis(o.axis, input)
    return _reduced(input, [o.axis], o.keep_dimensions).with_dtype(
        api.data_type(o.output_data_type)
    )


def arg_extreme(name: str, onnx: str, function: Reducer) -> Operator:
    def lower(op: Emitter, o: ArgExtreme, x: Value) -> Value:
        position = op.emit(onnx, x, axis=o.axis, keepdims=o.keep_dimensions)
        return op.cast(position, api.data_type(o.output_data_type))

    def evaluate(o: ArgExtreme, x: Array) -> Array:
        return function(x, o.axis, keepdims=o.keep_dimensions)

    return Operator(
        name,
        ArgExtreme,
        infer_arg_extreme,
        lower,
        evaluate,
        types=api.NUMBERS,
        ranks={"input": AT_LEAST_1D},
        budget=0,
    )


class CumulativeSum(Options):
    axis: api.Unsigned
    exclusive: bool = False
    reversed: bool = False


def infer_cumulative_sum(o: CumulativeSum, input: Desc) -> Desc:
    check_axis(o.axis, input)
    return input


def lower_cumulative_sum(op: Emitter, o: CumulativeSum, x: Value) -> Value:
    return op.CumSum(x, op.const(o.axis, api.INT32), exclusive=o.exclusive, reverse=o.reversed)


def evaluate_cumulative_sum(o: CumulativeSum, x: Array) -> Array:
    direction = slice(None, None, -1 if o.reversed else 1)
    sums = np.cumulative_sum(np.moveaxis(x, o.axis, 0)[direction], axis=0, include_initial=True)
    return np.moveaxis((sums[:-1] if o.exclusive else sums[1:])[direction], 0, o.axis)


def cumulative_sum_budget(o: CumulativeSum, x: Desc) -> int:
    return _terms(x, [o.axis]) - 1 if x.dtype in api.FLOATS else 0


OPERATORS = [
    reduction("L1", _sum_of(np.abs), SUMMABLE, (1, 0), _magnitude),
    reduction("L2", _sum_of(np.square, np.sqrt), api.FLOATS, (2, 2), _magnitude),
    reduction("LogSum", _sum_of(after=np.log), api.FLOATS, (1, 18), lambda op, x: op.Log(x)),
    reduction("LogSumExp", log_sum_exp, api.FLOATS, (2, 18)),
    reduction("Max", np.max, api.NUMBERS, (0, 0)),
    reduction("Mean", np.mean, api.FLOATS, (1, 2)),
    reduction("Min", np.min, api.NUMBERS, (0, 0)),
    reduction("Product", np.prod, SUMMABLE, (1, 0)),
    reduction("Sum", np.sum, SUMMABLE, (1, 0)),
    reduction("SumSquare", _sum_of(np.square), SUMMABLE, (2, 0), lambda op, x: op.Mul(x, x)),
    arg_extreme("argMin", "ArgMin", np.argmin),
    arg_extreme("argMax", "ArgMax", np.argmax),
    Operator(
        "cumulativeSum",
        CumulativeSum,
        infer_cumulative_sum,
        lower_cumulative_sum,
        evaluate_cumulative_sum,
        types=SUMMABLE,
        ranks={"input": AT_LEAST_1D},
        budget=cumulative_sum_budget,
    ),
]
