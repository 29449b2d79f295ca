"""conv2d and convTranspose2d."""

from typing import Literal

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, InputError, Operator, Value, require
from nnconv.plugins.operators._checks import check_operand
from nnconv.plugins.operators._layouts import ImageLayout, image, permutation, reordered
from nnconv.plugins.operators._numbers import Positive
from nnconv.plugins.operators._windows import (
    Axis,
    Sliding,
    Strided,
    axes_of,
    reference_windows,
    window_attributes,
)


class Conv(Sliding):
    groups: Positive = 1
    input_layout: ImageLayout = "nchw"
    filter_layout: Literal["oihw", "hwio", "ohwi", "ihwo"] = "oihw"


def infer_conv(o: Conv, input: Desc, filter: Desc, bias: Desc | None = None) -> Desc:
    batch, channels, *sizes = reordered(input.shape, o.input_layout, "nchw")
    outputs, _, *window = reordered(filter.shape, o.filter_layout, "oihw")
    check_operand("filter", filter, input.dtype)
    _check_channels(o, channels, filter, o.groups, ("oihw", "hwio", "ohwi", "ihwo"))
    if api.differ(outputs % o.groups, 0):
        raise InputError(f"{outputs} output channels do not divide into {o.groups} groups")
    check_operand("bias", bias, input.dtype, (outputs,))
    counts = [axis.positions() for axis in axes_of(o, sizes, window)]
    return image(input, o.input_layout, batch, outputs, *counts)


def lower_conv(op: Emitter, o: Conv, x: Value, filter: Value, bias: Value | None) -> Value:
    x = op.transpose(x, permutation(o.input_layout, "nchw"))
    filter = op.transpose(filter, permutation(o.filter_layout, "oihw"))
    (batch, _, *sizes), (outputs, _, *window) = op.shape(x), op.shape(filter)
    axes = axes_of(o, sizes, window)
    y = op.Conv(x, filter, bias, group=o.groups, **window_attributes(axes))
    op.describe(y, Desc(op.dtype(x), (batch, outputs, *(axis.positions() for axis in axes))))
    return op.transpose(y, permutation("nchw", o.input_layout))


def conv(o: Conv, x: Array, filter: Array, bias: Array | None) -> Array:
    filter = np.einsum(f"{o.filter_layout}->hwoi", filter)
    windows = reference_windows(o, np.einsum(f"{o.input_layout}->nchw", x), filter.shape[:2])
    batch, _, rows, columns = windows.shape[:4]
    outputs, inputs = filter.shape[2:]
    y = np.zeros((batch, o.groups, outputs // o.groups, rows * columns))
    for i, j in np.ndindex(filter.shape[:2]):
        pixels = windows[..., i, j].reshape(batch, o.groups, inputs, -1)
        y += _mix_channels(filter[i, j].reshape(o.groups, -1, inputs), pixels)
    return _finish(o, y.reshape(batch, outputs, rows, columns), bias)


def conv_budget(o: Conv, input: Desc, filter: Desc, bias: Desc | None = None) -> int:
    _, inputs, height, width = reordered(filter.shape, o.filter_layout, "oihw")
    return api.known(2 * height * width * inputs, "the filter's size")


class ConvTranspose(Strided):
    output_padding: tuple[api.Unsigned, api.Unsigned] = (0, 0)
    output_sizes: api.Dims | None = None
    groups: Positive = 1
    input_layout: ImageLayout = "nchw"
    filter_layout: Literal["iohw", "hwoi", "ohwi"] = "iohw"


def infer_transposed(o: ConvTranspose, input: Desc, filter: Desc, bias: Desc | None = None) -> Desc:
    batch, channels, *sizes = reordered(input.shape, o.input_layout, "nchw")
    _, outputs, *window = reordered(filter.shape, o.filter_layout, "iohw")
    check_operand("filter", filter, input.dtype)
    _check_channels(o, channels, filter, 1, ("iohw", "hwoi", "ohwi"))
    check_operand("bias", bias, input.dtype, (outputs * o.groups,))
    counts = _output_sizes(o, axes_of(o, sizes, window))
    return image(input, o.input_layout, batch, outputs * o.groups, *counts)


def lower_transposed(
    op: Emitter, o: ConvTranspose, x: Value, filter: Value, bias: Value | None
) -> Value:
    x = op.transpose(x, permutation(o.input_layout, "nchw"))
    filter = op.transpose(filter, permutation(o.filter_layout, "iohw"))
    (batch, channels, *sizes), (_, outputs, *window) = op.shape(x), op.shape(filter)
    _check_groups(o, channels)
    axes = axes_of(o, sizes, window)
    extras = _output_padding(o, axes)
    y = op.ConvTranspose(
        x,
        filter,
        bias,
        group=o.groups,
        output_padding=extras if any(extras) else None,
        **window_attributes(axes),
    )
    op.describe(y, Desc(op.dtype(x), (batch, outputs * o.groups, *_output_sizes(o, axes))))
    return op.transpose(y, permutation("nchw", o.input_layout))


def transposed(o: ConvTranspose, x: Array, filter: Array, bias: Array | None) -> Array:
    x = np.einsum(f"{o.input_layout}->nchw", x)
    filter = np.einsum(f"{o.filter_layout}->hwio", filter)
    batch, channels, height, width = x.shape
    _check_groups(o, channels)
    pixels = x.reshape(batch, o.groups, -1, height * width)
    strides, dilations = np.array(o.strides), np.array(o.dilations)
    reach = (np.array([height, width]) - 1) * strides + 1
    whole = reach + (np.array(filter.shape[:2]) - 1) * dilations
    # Each pixel stamps the filter on a canvas, which has room for any output padding.
    canvas = np.zeros((batch, filter.shape[3] * o.groups, *(whole + strides)))
    for tap in np.ndindex(filter.shape[:2]):
        weights = filter[tap].reshape(o.groups, channels // o.groups, -1).swapaxes(1, 2)
        rows, columns = map(slice, tap * dilations, tap * dilations + reach, strides, strict=False)
        stamp = _mix_channels(weights, pixels)
        canvas[:, :, rows, columns] += stamp.reshape(batch, -1, height, width)
    before, after = np.reshape(o.padding, (2, 2)).T
    ends = before + o.output_sizes if o.output_sizes else whole - after + o.output_padding
    return _finish(o, canvas[:, :, before[0] : ends[0], before[1] : ends[1]], bias)


def transposed_budget(o: ConvTranspose, input: Desc, filter: Desc, bias: Desc | None = None) -> int:
    inputs, _, height, width = reordered(filter.shape, o.filter_layout, "iohw")
    return api.known(2 * height * width * inputs // o.groups, "the filter's size")


def _check_channels(
    o: Conv | ConvTranspose, channels: api.Dim, filter: Desc, groups: int, layouts: tuple[str, ...]
) -> None:
    def fits(layout: str) -> bool:
        return not api.differ(filter.shape[layout.index("i")] * groups, channels)

    if not fits(o.filter_layout):
        inputs = filter.shape[o.filter_layout.index("i")]
        each = f" in each of {groups} groups" if groups > 1 else ""
        other = next((layout for layout in layouts if fits(layout)), None)
        raise InputError(
            f"the filter has {inputs} input channels{each}, the input has {channels}",
            other and f'if the filter is stored as {other}, set "filterLayout": "{other}"',
        )


def _check_groups(o: ConvTranspose, channels: api.Dim) -> None:
    # WebNN lets a graph hold such an operator, but gives it no meaning.
    if api.differ(channels % o.groups, 0):
        raise InputError(f"{channels} input channels do not divide into {o.groups} groups")


def _unpadded_size(axis: Axis) -> api.Dim:
    return (axis.size - 1) * axis.stride + axis.span - axis.before - axis.after


def _output_sizes(o: ConvTranspose, axes: list[Axis]) -> list[api.Dim]:
    extras = _output_padding(o, axes)
    return [_unpadded_size(axis) + extra for axis, extra in zip(axes, extras, strict=True)]


def _output_padding(o: ConvTranspose, axes: list[Axis]) -> list[int]:
    if o.output_sizes is None:
        for axis, extra in zip(axes, o.output_padding, strict=True):
            require(
                extra < axis.stride, f"outputPadding {extra} is not below the {axis.name}'s stride"
            )
        return list(o.output_padding)
    require(len(o.output_sizes) == 2, "outputSizes must hold a height and a width")
    extras = []
    for axis, size in zip(axes, o.output_sizes, strict=True):
        least = _unpadded_size(axis)
        extras.append(api.known(size - least, f"the output padding of the {axis.name}"))
        allowed = f"{least} to {least + axis.stride - 1}"
        require(
            0 <= extras[-1] < axis.stride,
            f"outputSizes gives the {axis.name} as {size}, but it must be {allowed}",
        )
    return extras


def _mix_channels(weights: Array, pixels: Array) -> Array:
    """[group, output, input] times [batch, group, input, pixel]."""
    mixed: Array = weights * pixels if weights.shape[2] == 1 else weights @ pixels
    return mixed


def _finish(o: Conv | ConvTranspose, y: Array, bias: Array | None) -> Array:
    biased = y if bias is None else y + bias[:, None, None]
    return np.asarray(np.einsum(f"nchw->{o.input_layout}", biased))


_RANKS = {"input": 4, "filter": 4, "bias": 1}

OPERATORS = [
    Operator("conv2d", Conv, infer_conv, lower_conv, conv, ranks=_RANKS, budget=conv_budget),
    Operator(
        "convTranspose2d",
        ConvTranspose,
        infer_transposed,
        lower_transposed,
        transposed,
        ranks=_RANKS,
        budget=transposed_budget,
    ),
]
