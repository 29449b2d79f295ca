"""Convolutions and pooling."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping, windows
from nnconv.converter.frontends.tfjs.blocks.windows import Window
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators import atrous
from nnconv.converter.frontends.tfjs.operators._common import (
    Table,
    in_any_layout,
    is_channels_first,
)
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import INT32
from nnconv.converter.graph.dims import product
from nnconv.converter.graph.graph import Operand


def _spatial(node: TfNode, per_axis: Sequence[int]) -> list[int]:
    return list(per_axis[2:] if is_channels_first(node) else per_axis[1:-1])


def _window(node: TfNode, dilations: str = "dilations") -> Window:
    strides = _spatial(node, node.get("strides"))
    gaps = _spatial(node, node.get(dilations, [])) or [1] * len(strides)
    match node.get("padding").lower():
        case "same" | "valid" as padding:
            return Window(strides, gaps, padding)
        case "explicit":
            widths = node.get("explicit_paddings")
            pairs = zip(_spatial(node, widths[::2]), _spatial(node, widths[1::2]), strict=True)
            return Window(strides, gaps, list(pairs))
    raise InputError(f"unknown padding {quoted(node.get('padding'))}")


def fused(
    b: Builder, node: TfNode, extras: Sequence[Operand], apply: Callable[[Operand | None], Operand]
) -> Operand:
    """An operator with the bias and the activation that tfjs has fused into it."""
    steps = [step.lower() for step in node.get("fused_ops", [])]
    rest = list(extras)
    y = apply(rest.pop(0) if "biasadd" in steps else None)
    for step in steps:
        if step == "prelu":
            alpha = rest.pop(0)
            is_moved = is_channels_first(node) and alpha.rank == 3
            y = b.prelu(y, shaping.move_axis(b, alpha, 0, -1) if is_moved else alpha)
        elif step == "leakyrelu":
            y = b.leakyRelu(y, alpha=node.get("leakyrelu_alpha", 0.2))
        elif step not in ("biasadd", "noop", ""):
            y = arithmetic.activate(b, step, y)
    return y


def convolution(
    block: Callable[..., Operand],
    b: Builder,
    node: TfNode,
    x: Operand,
    kernel: Operand,
    *extras: Operand,
) -> Operand:
    def convolve(image: Operand, window: Window) -> Operand:
        image = windows.as_tfjs_reads(b, image, kernel.shape[:-2], window)
        return fused(b, node, extras, partial(block, b, image, kernel, window))

    y = convolve(x, window := _window(node))
    if all(product(extra.shape[:-1]) == 1 for extra in extras):
        atrous.notice_convolution(b, x, y, window, convolve)
    return y


def conv1d(b: Builder, node: TfNode, x: Operand, kernel: Operand) -> Operand:
    padding = node.get("padding").lower()
    window = Window([node.get("stride", 1)], [node.get("dilation", 1)], padding)
    return windows.convolve(b, x, kernel, window)


def transposed(b: Builder, node: TfNode, shape: Operand, kernel: Operand, x: Operand) -> Operand:
    dims = b.dims(shape)
    sizes = dims[2:] if is_channels_first(node) else dims[1:-1]
    convert = in_any_layout(
        lambda b, node, x: windows.convolve_transposed(b, x, kernel, _window(node), sizes)
    )
    y: Operand = convert(b, node, x)
    return y


def pool(name: str, b: Builder, node: TfNode, x: Operand) -> Operand:
    taps, window = _spatial(node, node.get("ksize")), _window(node)
    return windows.pool(b, name, windows.as_tfjs_reads(b, x, taps, window), taps, window)


def max_pool_with_argmax(b: Builder, node: TfNode, x: Operand) -> list[Operand]:
    counted = x.shape if node.get("include_batch_in_index", False) else x.shape[1:]
    positions = shaping.reshape(b, shaping.count_to(b, product(counted)), counted)

    def candidates(image: Operand, outside: float) -> Operand:
        taps = windows.taps_of(b, image, _spatial(node, node.get("ksize")), _window(node), outside)
        return shaping.stack(b, [pixels for _, pixels in taps], 0)

    best = b.argMax(candidates(x, -math.inf), 0, keepDimensions=True)
    found = b.gatherElements(candidates(shaping.expand(b, positions, x.shape), 0), best, axis=0)
    return [
        pool("maxPool2d", b, node, x),
        arithmetic.cast(b, shaping.squeeze(b, found, [0]), INT32),
    ]


def dilation(b: Builder, node: TfNode, x: Operand, kernel: Operand) -> Operand:
    taps = [b.number(dim, "the filter's size") for dim in kernel.shape[:2]]
    sums = (
        b.add(pixels, indexing.take(b, indexing.take(b, kernel, 0, row), 0, column))
        for (row, column), pixels in windows.taps_of(b, x, taps, _window(node, "rates"), -math.inf)
    )
    return reduce(b.max, sums)


OPERATORS: Table = {
    **dict.fromkeys(
        ("Conv2D", "_FusedConv2D", "Conv3D"), in_any_layout(partial(convolution, windows.convolve))
    ),
    **dict.fromkeys(
        ("DepthwiseConv2d", "DepthwiseConv2dNative", "FusedDepthwiseConv2dNative"),
        in_any_layout(partial(convolution, windows.convolve_depthwise)),
    ),
    **dict.fromkeys(
        ("Conv2DBackpropInput", "Conv2dTranspose", "Conv3DBackpropInputV2"), transposed
    ),
    **dict.fromkeys(("AvgPool", "AvgPool3D"), in_any_layout(partial(pool, "averagePool2d"))),
    **dict.fromkeys(("MaxPool", "MaxPool3D"), in_any_layout(partial(pool, "maxPool2d"))),
    "Conv1D": in_any_layout(conv1d),
    "Dilation2D": dilation,
    "MaxPoolWithArgmax": max_pool_with_argmax,
}
