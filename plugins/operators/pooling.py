"""averagePool2d, l2Pool2d and maxPool2d.

Padding is no part of a window's average or maximum. WebNN leaves the result for a window that
lies wholly in padding undefined; here it is 0.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, InputError, Operator, Value
from nnconv.plugins.operators._layouts import ImageLayout, image, permutation, reordered
from nnconv.plugins.operators._lowering import or_filled
from nnconv.plugins.operators._windows import (
    Axis,
    Pair,
    Sliding,
    axes_of,
    reference_windows,
    window_attributes,
)


class Pool(Sliding):
    window_dimensions: Pair | None = None
    layout: ImageLayout = "nchw"
    output_shape_rounding: Literal["floor", "ceil"] = "floor"
    output_sizes: Pair | None = None


def infer_pool(o: Pool, input: Desc) -> Desc:
    batch, channels, *sizes = reordered(input.shape, o.layout, "nchw")
    return image(input, o.layout, batch, channels, *_positions(_axes(o, tuple(sizes))))


def _axes(o: Pool, sizes: api.Shape) -> list[Axis] | None:
    """The axes, padded at the end until every window is whole. None for one window over all."""
    is_plain = not any(o.padding) and o.dilations == (1, 1) and o.auto_pad == "explicit"
    if is_plain and o.window_dimensions in (None, sizes) and o.output_sizes in (None, (1, 1)):
        return None
    axes = axes_of(o, sizes, o.window_dimensions or sizes)
    if o.auto_pad != "explicit":
        return axes
    if o.output_sizes is not None:
        return list(map(_with_count, axes, o.output_sizes, strict=False))
    return list(map(_rounded_up, axes)) if o.output_shape_rounding == "ceil" else axes


def _rounded_up(axis: Axis) -> Axis:
    # ONNX's ceil_mode drops a last window that starts in the padding, so it cannot be used.
    short = (axis.span - axis.size - axis.before - axis.after) % axis.stride
    return axis._replace(after=axis.after + (short if isinstance(short, int) else axis.stride - 1))


def _with_count(axis: Axis, count: int) -> Axis:
    api.known(axis.size, f"with outputSizes, the {axis.name}")
    rounded = _rounded_up(axis)
    if count == rounded.positions():
        return rounded
    if count == axis.positions():
        return axis
    allowed = " or ".join(map(str, dict.fromkeys((axis.positions(), rounded.positions()))))
    raise InputError(f"outputSizes gives the {axis.name} as {count}, but it must be {allowed}")


def _positions(axes: list[Axis] | None) -> api.Shape:
    return (1, 1) if axes is None else tuple(axis.positions() for axis in axes)


type _Lowering = Callable[[Emitter, Value, list[Axis] | None], Value]


def lower_pool(lower_nchw: _Lowering, op: Emitter, o: Pool, x: Value) -> Value:
    x = op.transpose(x, permutation(o.layout, "nchw"))
    shape = op.shape(x)
    axes = _axes(o, shape[2:])
    y = op.describe(lower_nchw(op, x, axes), Desc(op.dtype(x), shape[:2] + _positions(axes)))
    return op.transpose(y, permutation("nchw", o.layout))


def lower_average(op: Emitter, x: Value, axes: list[Axis] | None) -> Value:
    if axes is None:
        return op.GlobalAveragePool(x)
    if _pads_natively(axes):
        return op.AveragePool(x, **window_attributes(axes))
    share = _share_of_input(op, axes, op.dtype(x))
    padded, bare = _pad(op, x, axes, 0)
    divisor = op.Where(op.Greater(share, 0.0), share, 1.0)
    return op.Div(op.AveragePool(padded, **window_attributes(bare)), divisor)


def lower_l2(op: Emitter, x: Value, axes: list[Axis] | None) -> Value:
    if axes is None:
        return op.GlobalLpPool(x, p=2)
    if not _pads_natively(axes):
        x, axes = _pad(op, x, axes, 0)
    return op.LpPool(x, p=2, **window_attributes(axes))


def lower_max(op: Emitter, x: Value, axes: list[Axis] | None) -> Value:
    dtype = op.dtype(x)
    if axes is None:
        return op.GlobalMaxPool(x) if dtype in api.FLOATS else op.ReduceMax(x, [2, 3])
    has_kernel = dtype in (*api.FLOATS, api.INT8, api.UINT8)
    if has_kernel and _pads_natively(axes):
        return op.MaxPool(x, **window_attributes(axes))
    padded, bare = _pad(op, x, axes, -np.inf if dtype in api.FLOATS else int(dtype.min))
    if has_kernel:
        y = op.MaxPool(padded, **window_attributes(bare))
    else:
        y = _max_of_slices(op, padded, bare)
    if _pads_natively(axes):
        return y
    return op.Where(op.Greater(_share_of_input(op, axes, api.FLOAT32), 0.0), y, op.const(0, dtype))


def _pads_natively(axes: list[Axis]) -> bool:
    """Whether every window meets the input, which is all that ONNX's own padding provides for."""
    return all(
        max(axis.before, axis.after) < axis.taps
        and (
            axis.dilation == 1
            or not (axis.before and axis.after)
            or (isinstance(axis.size, int) and axis.size >= axis.dilation)
        )
        for axis in axes
    )


def _pad(op: Emitter, x: Value, axes: list[Axis], fill: float) -> tuple[Value, list[Axis]]:
    """`x` with its padding written out, and the axes that then apply."""
    for axis in axes:
        if axis.deferred:
            api.known(axis.size, f"for this pooling with SAME padding, the {axis.name}")
    height, width = axes
    pads = [0, 0, height.before, width.before, 0, 0, height.after, width.after]
    padded = op.Pad(x, pads, op.const(fill, op.dtype(x))) if any(pads) else x
    return padded, [a._replace(size=a.size + a.before + a.after, before=0, after=0) for a in axes]


def _share_of_input(op: Emitter, axes: list[Axis], dtype: api.DataType) -> Value:
    """For each window, the fraction of its taps that are not padding."""
    ones = or_filled(op, None, 1, dtype, (1, 1, *(axis.size for axis in axes)))
    padded, bare = _pad(op, ones, axes, 0)
    return op.AveragePool(padded, **window_attributes(bare))


def _max_of_slices(op: Emitter, x: Value, axes: list[Axis]) -> Value:
    """MaxPool for the integer types that it lacks: over the rows of a window, then its columns."""
    for index, axis in enumerate(axes, 2):
        taps = [
            op.Slice(x, [start], [start + 1 - axis.span or api.INT64.max], [index], [axis.stride])
            for start in range(0, axis.span, axis.dilation)
        ]
        x = op.Max(*taps) if len(taps) > 1 else taps[0]
    return x


def pool(combine: Callable[[Array, Array], Array], o: Pool, x: Array) -> Array:
    """`combine` gets the windows, and for each tap whether it is in the input."""
    x = np.einsum(f"{o.layout}->nchw", x)
    window = o.window_dimensions or x.shape[2:]
    rounds_up = o.auto_pad == "explicit" and (o.output_sizes or o.output_shape_rounding == "ceil")
    overhang = [stride - 1 if rounds_up else 0 for stride in o.strides]
    inside = reference_windows(o, np.ones((1, 1, *x.shape[2:]), bool), window, overhang)
    y = combine(reference_windows(o, x, window, overhang), inside)
    rows, columns = o.output_sizes or y.shape[2:]
    y = np.where(inside.any(_TAPS), y, 0)[:, :, :rows, :columns]
    return np.asarray(np.einsum(f"nchw->{o.layout}", y))


_TAPS = (4, 5)


def average(windows: Array, inside: Array) -> Array:
    return np.asarray(windows.sum(_TAPS) / inside.sum(_TAPS))


def l2(windows: Array, inside: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...ij,...ij", windows, windows)))


def maximum(windows: Array, inside: Array) -> Array:
    lowest = -np.inf if windows.dtype.kind == "f" else np.iinfo(windows.dtype).min
    return np.asarray(windows.max(_TAPS, where=inside, initial=lowest))


def sum_budget(o: Pool, input: Desc) -> int:
    height, width = o.window_dimensions or reordered(input.shape, o.layout, "hw")
    return api.known(height * width, "the window's size") + 2


OPERATORS = [
    Operator(
        name,
        Pool,
        infer_pool,
        partial(lower_pool, lower_nchw),
        partial(pool, combine),
        types=types,
        ranks={"input": 4},
        budget=budget,
        aliases={"roundingType": "outputShapeRounding"},
    )
    for name, lower_nchw, combine, types, budget in (
        ("averagePool2d", lower_average, average, api.FLOATS, sum_budget),
        ("l2Pool2d", lower_l2, l2, api.FLOATS, sum_budget),
        ("maxPool2d", lower_max, maximum, api.NUMBERS, 0),
    )
]
