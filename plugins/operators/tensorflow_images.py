"""TensorFlow's resizing and 3-D convolution. Both have the channels last."""

from typing import Literal

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value, require
from nnconv.plugins.operators._checks import check_operand
from nnconv.plugins.operators._numbers import Positive
from nnconv.plugins.operators._windows import Pair


class Resize(Options):
    shape: api.Dims
    """The result's. Its height and width come from `scales`, or from the operand `sizes`."""
    scales: Pair | None = None
    mode: Literal["nearest", "linear"] = "linear"
    coordinates: Literal["asymmetric", "half_pixel", "align_corners"] = "asymmetric"


def infer_resize(o: Resize, input: Desc, sizes: Desc | None = None) -> Desc:
    require((o.scales is None) != (sizes is None), "it needs either scales or sizes")
    require(len(o.shape) == 4, "shape must hold four sizes")
    check_operand("sizes", sizes, api.INT32, (2,))
    return input.with_shape(o.shape)


def lower_resize(op: Emitter, o: Resize, x: Value, sizes: Value | None) -> Value:
    batch, height, width, channels = o.shape
    x = op.transpose(x, (0, 3, 1, 2))
    coordinates = o.coordinates
    if o.mode == "nearest" and o.scales and coordinates == "half_pixel":
        coordinates = "asymmetric"  # the same pixels, by the kernel that runtimes have tuned
    target: list[object]
    if o.scales:
        target = [np.array([1, 1, *o.scales], np.float32)]
    elif sizes is None or all(isinstance(dim, int) for dim in (height, width)):
        target = [None, op.sizes((batch, channels, height, width))]
    else:
        target = [None, op.Concat(op.Shape(x, end=2), op.cast(sizes, api.INT64), axis=0)]
    rounding = "floor" if coordinates == "asymmetric" else "round_prefer_ceil"
    y = op.Resize(
        x,
        None,
        *target,
        mode=o.mode,
        coordinate_transformation_mode=coordinates,
        nearest_mode=rounding if o.mode == "nearest" else None,
    )
    op.describe(y, Desc(api.FLOAT32, (batch, channels, height, width)))
    return op.transpose(y, (0, 2, 3, 1))


def resize(o: Resize, x: Array, sizes: Array | None) -> Array:
    wanted = np.multiply(x.shape[1:3], o.scales or 1) if sizes is None else sizes
    for axis, new in enumerate(wanted, 1):
        old, steps = x.shape[axis], np.arange(new)
        at = {
            "asymmetric": steps * (old / new),
            "half_pixel": (steps + 0.5) * (old / new) - 0.5,
            "align_corners": steps * ((old - 1) / max(new - 1, 1)),
        }[o.coordinates].clip(0, old - 1)
        if o.mode == "nearest":
            x = np.take(x, (at + (o.coordinates != "asymmetric") / 2).astype(int), axis)
        else:
            low, high = (np.take(x, f(at).astype(int), axis) for f in (np.floor, np.ceil))
            x = low + (high - low) * (at % 1).reshape(-1, *[1] * (3 - axis))
    return x


class Conv3d(Options):
    strides: tuple[Positive, Positive, Positive] = (1, 1, 1)
    dilations: tuple[Positive, Positive, Positive] = (1, 1, 1)


def infer_conv3d(o: Conv3d, input: Desc, filter: Desc, bias: Desc | None = None) -> Desc:
    """The filter is [depth, height, width, inputs, outputs]. There is no padding."""
    (batch, *sizes, channels), (*taps, inputs, outputs) = input.shape, filter.shape
    require(
        not api.differ(channels, inputs), f"the filter has {inputs} channels, the input {channels}"
    )
    check_operand("bias", bias, input.dtype, (outputs,))
    axes = zip(sizes, taps, o.dilations, o.strides, strict=True)
    counts = [(size - (n - 1) * gap - 1) // stride + 1 for size, n, gap, stride in axes]
    return input.with_shape((batch, *counts, outputs))


def lower_conv3d(op: Emitter, o: Conv3d, x: Value, filter: Value, bias: Value | None) -> Value:
    *outer, outputs = infer_conv3d(o, *(Desc(api.FLOAT32, op.shape(v)) for v in (x, filter))).shape
    x, filter = op.transpose(x, (0, 4, 1, 2, 3)), op.transpose(filter, (4, 3, 0, 1, 2))
    y = op.Conv(x, filter, bias, strides=o.strides, dilations=o.dilations)
    op.describe(y, Desc(api.FLOAT32, (outer[0], outputs, *outer[1:])))
    return op.transpose(y, (0, 2, 3, 4, 1))


def conv3d(o: Conv3d, x: Array, filter: Array, bias: Array | None) -> Array:
    spans = (np.array(filter.shape[:3]) - 1) * o.dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, tuple(spans), axis=(1, 2, 3))
    steps = (1, *o.strides, 1, *o.dilations)
    taken = windows[tuple(slice(None, None, step) for step in steps)]
    return np.tensordot(taken, filter, ((5, 6, 7, 4), (0, 1, 2, 3))) + (0 if bias is None else bias)


OPERATORS = [
    Operator(
        "resize",
        Resize,
        infer_resize,
        lower_resize,
        resize,
        types={"input": (api.FLOAT32,), "sizes": (api.INT32,)},
        ranks={"input": 4},
    ),
    Operator(
        "conv3d",
        Conv3d,
        infer_conv3d,
        lower_conv3d,
        conv3d,
        types=(api.FLOAT32,),
        ranks={"input": 5, "filter": 5, "bias": 1},
    ),
]
