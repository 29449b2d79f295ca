"""Convolutions and pooling over one to three axes, with the channels last."""

import math
from collections.abc import Iterator, Sequence
from itertools import product as combinations
from typing import Any, Literal, NamedTuple

from nnconv.converter.errors import require
from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import Dim, product
from nnconv.converter.graph.graph import Operand

type Padding = Literal["same", "valid"] | Sequence[tuple[int, int]]


class Window(NamedTuple):
    """How a window moves over each spatial axis."""

    strides: Sequence[int]
    dilations: Sequence[int]
    padding: Padding

    def flat(self) -> Window:
        """A window over one axis, as one over an image that is one pixel high."""
        padding = self.padding if isinstance(self.padding, str) else [(0, 0), *self.padding]
        return Window([1, *self.strides], [1, *self.dilations], padding)

    def options(self) -> dict[str, Any]:
        steps = {"strides": self.strides, "dilations": self.dilations}
        if isinstance(self.padding, str):
            return steps | {"autoPad": "same-upper" if self.padding == "same" else None}
        return steps | {"padding": [width for pair in self.padding for width in pair]}

    def spans(self, b: Builder, taps: Sequence[Dim]) -> list[int]:
        require(0 not in taps, "the window is empty")
        pairs = zip(taps, self.dilations, strict=True)
        return [(b.number(count, "the window's size") - 1) * gap + 1 for count, gap in pairs]

    def widths(
        self, b: Builder, sizes: Sequence[Dim], taps: Sequence[Dim]
    ) -> list[tuple[Dim, Dim]]:
        """The padding before and after each spatial axis."""
        if self.padding != "same":
            return [(0, 0)] * len(sizes) if isinstance(self.padding, str) else [*self.padding]
        widths = []
        for size, span, stride in zip(sizes, self.spans(b, taps), self.strides, strict=True):
            total = span - 1 - (size - 1) % stride
            if span < stride:
                total = max(b.number(total, "the padding"), 0) if span > 1 else 0
            widths.append((total // 2, total - total // 2))
        return widths

    def skipped_by_tfjs(self, b: Builder, sizes: Sequence[Dim], taps: Sequence[Dim]) -> list[Dim]:
        """How many pixels of each axis lie before the first window.

        Over three axes tfjs lets SAME padding be negative, where a stride exceeds its window.
        """
        skipped: list[Dim] = [0] * len(sizes)
        if len(sizes) != 3 or self.padding != "same":
            return skipped
        for axis, span in enumerate(self.spans(b, taps)):
            if span < self.strides[axis]:
                count = ((sizes[axis] - 1) % self.strides[axis] - span + 2) // 2
                skipped[axis] = max(b.number(count, "the padding"), 0) if span > 1 else count
        return skipped


def as_tfjs_reads(b: Builder, x: Operand, taps: Sequence[Dim], window: Window) -> Operand:
    """The input of a convolution or a pool, from the first pixel that tfjs reads."""
    for axis, count in enumerate(window.skipped_by_tfjs(b, x.shape[1:-1], taps), 1):
        if count != 0:
            x = indexing.window(b, x, axis, count, x.shape[axis] - count)
    return x


def convolve(
    b: Builder, x: Operand, kernel: Operand, window: Window, bias: Operand | None = None
) -> Operand:
    """The kernel is [..., inputs per group, outputs]."""
    require(not shaping.is_empty(kernel), f"the filter is {kernel.desc}, which is empty")
    x = arithmetic.floats(b, x)
    if x.rank == 3:
        x, kernel = shaping.unsqueeze(b, x, 1), shaping.unsqueeze(b, kernel, 0)
        return shaping.squeeze(b, convolve(b, x, kernel, window.flat(), bias), [1])
    if x.rank == 5:
        padded = shaping.pad(
            b, x, [(0, 0), *window.widths(b, x.shape[1:4], kernel.shape[:3]), (0, 0)]
        )
        return b.conv3d(
            padded, kernel, bias=bias, strides=window.strides, dilations=window.dilations
        )
    channels = x.shape[-1] // kernel.shape[-2]
    groups = max(channels, 1) if isinstance(channels, int) else 1
    layouts = {"inputLayout": "nhwc", "filterLayout": "hwio"}
    return b.conv2d(x, kernel, bias=bias, groups=groups, **layouts, **window.options())


def convolve_depthwise(
    b: Builder, x: Operand, kernel: Operand, window: Window, bias: Operand | None = None
) -> Operand:
    """The kernel is [..., channels, multiplier]."""
    *taps, channels, multiplier = kernel.shape
    if not isinstance(x.shape[-1], int):
        x = b.reshape(x, (*x.shape[:-1], channels))
    require(x.shape[-1] == channels, f"the filter has {channels} channels, the input {x.shape[-1]}")
    return convolve(
        b, x, shaping.reshape(b, kernel, (*taps, 1, channels * multiplier)), window, bias
    )


def convolve_transposed(
    b: Builder,
    x: Operand,
    kernel: Operand,
    window: Window,
    sizes: Sequence[Dim],
    bias: Operand | None = None,
) -> Operand:
    """The gradient of a convolution of an input of `sizes`. The kernel is [..., out, in]."""
    if x.rank == 3:
        x, kernel = shaping.unsqueeze(b, x, 1), shaping.unsqueeze(b, kernel, 0)
        y = convolve_transposed(b, x, kernel, window.flat(), [1, *sizes], bias)
        return shaping.squeeze(b, y, [1])
    spans = window.spans(b, kernel.shape[:-2])
    steps = zip(x.shape[1:-1], window.strides, spans, sizes, strict=True)
    surplus = [(dim - 1) * stride + span - size for dim, stride, span, size in steps]
    if x.rank == 5 or not all(isinstance(n, int) for n in surplus):
        return _spread_and_convolve(b, x, kernel, window, sizes, bias)
    totals = [b.number(n, "the padding") for n in surplus]
    if window.padding == "same":
        starts = [max(total, 0) // 2 for total in totals]
    else:
        starts = [0, 0] if isinstance(window.padding, str) else [n for n, _ in window.padding]
    ends = [total - start for total, start in zip(totals, starts, strict=True)]
    explicit = [(start, max(end, 0)) for start, end in zip(starts, ends, strict=True)]
    return b.convTranspose2d(
        x,
        kernel,
        bias=bias,
        inputLayout="nhwc",
        filterLayout="hwoi",
        outputPadding=[max(-end, 0) for end in ends],
        **window._replace(padding=explicit).options(),
    )


def _spread_and_convolve(
    b: Builder,
    x: Operand,
    kernel: Operand,
    window: Window,
    sizes: Sequence[Dim],
    bias: Operand | None,
) -> Operand:
    """A transposed convolution by its definition: zeros between the pixels, the kernel flipped."""
    spatial = range(1, x.rank - 1)
    spans, cropped = window.spans(b, kernel.shape[:-2]), window.widths(b, sizes, kernel.shape[:-2])
    for axis, stride, span, size, (start, _) in zip(
        spatial, window.strides, spans, sizes, cropped, strict=True
    ):
        gaps = [(0, stride - 1 if at == axis + 1 else 0) for at in range(x.rank + 1)]
        spread = shaping.pad(b, shaping.unsqueeze(b, x, axis + 1), gaps)
        x = shaping.reshape(b, spread, shaping.replaced(x.shape, axis, x.shape[axis] * stride))
        x = shaping.pad(b, x, [(span - 1, span) if at == axis else (0, 0) for at in range(x.rank)])
        x = indexing.window(b, x, axis, start, size + span - 1)
    flipped = shaping.move_axis(b, b.reverse(kernel, axes=[*range(len(spatial))]), -1, -2)
    return convolve(b, x, flipped, Window([1] * len(spatial), window.dilations, "valid"), bias)


def pool(b: Builder, name: str, x: Operand, taps: Sequence[int], window: Window) -> Operand:
    """`name` is maxPool2d or averagePool2d."""
    if x.rank == 3:
        y = pool(b, name, shaping.unsqueeze(b, x, 1), [1, *taps], window.flat())
        return shaping.squeeze(b, y, [1])
    if x.rank == 5:
        # Both kinds are separable: pool each plane, then pool across the planes.
        batch, depth, *plane = x.shape
        inner = Window(window.strides[1:], [1, 1], window.padding)
        y = pool(b, name, shaping.reshape(b, x, (batch * depth, *plane)), taps[1:], inner)
        planes = shaping.reshape(b, y, (batch, depth, product(y.shape[1:3]), y.shape[3]))
        z = pool(
            b, name, planes, [taps[0], 1], Window([window.strides[0], 1], [1, 1], window.padding)
        )
        return shaping.reshape(b, z, (batch, z.shape[1], *y.shape[1:]))
    y = b.call(
        name, arithmetic.floats(b, x), windowDimensions=taps, layout="nhwc", **window.options()
    )
    return arithmetic.cast(b, y, x.dtype)


def taps_of(
    b: Builder, x: Operand, taps: Sequence[int], window: Window, outside: float
) -> Iterator[tuple[tuple[int, ...], Operand]]:
    """Each position in the window, with the pixel that it sees from each of the window's places."""
    padded = shaping.pad(b, x, [(0, 0), *window.widths(b, x.shape[1:-1], taps), (0, 0)], outside)
    reach = zip(padded.shape[1:-1], window.spans(b, taps), window.strides, strict=True)
    counts = [(size - span) // stride + 1 for size, span, stride in reach]
    b.spend(math.prod(taps))
    for tap in combinations(*map(range, taps)):
        axes = enumerate(zip(tap, window.dilations, counts, window.strides, strict=True), 1)
        spans = {axis: indexing.exactly(at * gap, n, step) for axis, (at, gap, n, step) in axes}
        yield tap, indexing.strided(b, padded, spans)
