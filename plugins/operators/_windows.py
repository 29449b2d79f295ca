"""The geometry of a window that slides over an image, for convolutions and pooling."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, InputError, Options
from nnconv.plugins.operators._numbers import Positive

type Pair = tuple[Positive, Positive]


class Strided(Options):
    padding: tuple[api.Unsigned, api.Unsigned, api.Unsigned, api.Unsigned] = (0, 0, 0, 0)
    """Top, bottom, left, right."""
    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)


class Sliding(Strided):
    auto_pad: Literal["explicit", "same-upper"] = "explicit"
    """From earlier drafts of WebNN. "same-upper" is TensorFlow's SAME, in place of `padding`."""


class Axis(NamedTuple):
    """A window's course along the height or the width."""

    name: str
    size: api.Dim
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    deferred: bool = False
    """Whether the padding is SAME and depends on a size that is known only at run time."""

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def positions(self) -> api.Dim:
        """How many whole windows there are."""
        travel = self.size + self.before + self.after - self.span
        count = travel // self.stride + 1
        if isinstance(count, int) and count < 1:
            padded = f"the padded input's {self.name} is {travel + self.span}"
            raise InputError(f"the window spans {self.span}, but {padded}")
        return count


def axes_of(o: Strided, sizes: Sequence[api.Dim], window: Sequence[api.Dim]) -> list[Axis]:
    """The height's and the width's."""
    axes, is_same = [], isinstance(o, Sliding) and o.auto_pad == "same-upper"
    for i, name in enumerate(("height", "width")):
        taps = api.known(window[i], f"the window's {name}")
        before, after = o.padding[2 * i : 2 * i + 2]
        axis = Axis(name, sizes[i], taps, o.strides[i], o.dilations[i], before, after)
        axes.append(_padded_same(axis) if is_same else axis)
    return axes


def _padded_same(axis: Axis) -> Axis:
    last_start = (axis.size - 1) % axis.stride
    if isinstance(last_start, int):
        total = max(axis.span - 1 - last_start, 0)
        return axis._replace(before=total // 2, after=total - total // 2)
    # The most that any size needs gives the right count, and up to a span of 2 the right start.
    return axis._replace(before=0, after=axis.span - 1, deferred=axis.span > 2)


def window_attributes(axes: Sequence[Axis]) -> dict[str, object]:
    """The attributes that ONNX's convolution and pooling operators have in common."""
    dilations = [axis.dilation for axis in axes]
    attributes: dict[str, object] = {
        "kernel_shape": [axis.taps for axis in axes],
        "strides": [axis.stride for axis in axes],
        "dilations": None if dilations == [1, 1] else dilations,
    }
    deferred = [axis for axis in axes if axis.deferred]
    if deferred and any(axis.dilation > 1 or axis.stride > axis.span for axis in axes):
        # Runtimes refuse auto_pad with dilations, and crop where a stride skips pixels.
        api.known(deferred[0].size, f"for this window with SAME padding, the {deferred[0].name}")
    if deferred:
        return {**attributes, "auto_pad": "SAME_UPPER"}
    return {**attributes, "pads": [axis.before for axis in axes] + [axis.after for axis in axes]}


def reference_windows(
    o: Sliding, x: Array, window: Sequence[int], overhang: Sequence[int] = (0, 0)
) -> Array:
    """For the references: an NCHW array as a view [n, c, row, column, tap row, tap column]."""
    strides, dilations, sizes = np.array(o.strides), np.array(o.dilations), np.array(x.shape[2:])
    spans = dilations * (np.array(window) - 1) + 1
    before, after = np.reshape(o.padding, (2, 2)).T
    if o.auto_pad == "same-upper":
        needed = np.maximum((-(-sizes // strides) - 1) * strides + spans - sizes, 0)
        before, after = needed // 2, (needed + 1) // 2
    widths = [(0, 0), (0, 0), *zip(before, after + overhang, strict=True)]
    padded = np.pad(x, widths)
    view = np.lib.stride_tricks.sliding_window_view(padded, tuple(spans), axis=(2, 3))
    return view[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]
