"""Convolutions and pooling."""

from collections.abc import Callable
from functools import partial

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.frontends.tfjs.blocks import arithmetic, shaping, windows
from nnconv.converter.frontends.tfjs.blocks.windows import Window
from nnconv.converter.frontends.tfjs.keras import Layer
from nnconv.converter.frontends.tfjs.layers._common import (
    Table,
    in_any_layout,
    is_channels_first,
    of_each_rank,
)
from nnconv.converter.frontends.tfjs.layers.activations import activate
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import Dim
from nnconv.converter.graph.graph import Operand


def window_of(layer: Layer, rank: int, strides: list[int] | int = 1) -> Window:
    steps, gaps = layer.per_axis("strides", rank, strides), layer.per_axis("dilation_rate", rank, 1)
    match layer.get("padding", "valid").lower():
        case "same" | "valid" as padding:
            return Window(steps, gaps, padding)
        case "causal":
            (taps,) = layer.per_axis("kernel_size", 1)
            return Window(steps, gaps, [((taps - 1) * gaps[0], 0)])
    raise InputError(f"unknown padding {quoted(layer.get('padding'))}")


def activated(convert: Callable[[Builder, Layer, Operand], Operand]) -> Callable[..., Operand]:
    """The activation sees the layer's own layout, which matters to a softmax."""
    return lambda b, layer, x: activate(b, layer, in_any_layout(convert)(b, layer, x))


def convolution(b: Builder, layer: Layer, x: Operand) -> Operand:
    kernel, window = layer.weight("kernel"), window_of(layer, x.rank - 2)
    x = windows.as_tfjs_reads(b, x, kernel.shape[:-2], window) if layer.is_tfjs else x
    return windows.convolve(b, x, kernel, window, layer.bias())


def _undilated_in_tfjs(layer: Layer, window: Window) -> Window:
    if not layer.is_tfjs or max(window.dilations) == 1:
        return window
    taps = layer.per_axis("kernel_size", len(window.strides))
    reaches_further = any(n > 1 and gap > 1 for n, gap in zip(taps, window.dilations, strict=True))
    layer.framework.tfjs_fails_if(window.padding == "valid" and reaches_further)
    return window._replace(dilations=[1] * len(window.strides))


def depthwise(b: Builder, layer: Layer, x: Operand) -> Operand:
    kernel = layer.weight("depthwise_kernel", "kernel")
    window = _undilated_in_tfjs(layer, window_of(layer, x.rank - 2))
    return windows.convolve_depthwise(b, x, kernel, window, layer.bias())


def separable(b: Builder, layer: Layer, x: Operand) -> Operand:
    rank = x.rank - 2
    y = windows.convolve_depthwise(b, x, layer.weight("depthwise_kernel"), window_of(layer, rank))
    kernel, window = layer.weight("pointwise_kernel"), Window([1] * rank, [1] * rank, "valid")
    return windows.convolve(b, y, kernel, window, layer.bias())


def transposed(b: Builder, layer: Layer, x: Operand) -> Operand:
    kernel, window = layer.weight("kernel"), _undilated_in_tfjs(layer, window_of(layer, x.rank - 2))
    extras = layer.per_axis("output_padding", x.rank - 2, None)
    spans = window.spans(b, kernel.shape[:-2])
    sizes: list[Dim] = []
    for size, stride, span, extra in zip(x.shape[1:-1], window.strides, spans, extras, strict=True):
        usual = size * stride + (window.padding == "valid") * max(span - stride, 0)
        last = span % 2 if window.padding == "same" else span
        sizes.append(usual if extra is None else (size - 1) * stride + last + extra)
        layer.framework.tfjs_fails_if(sizes[-1] != usual)
    skipped = window.skipped_by_tfjs(b, sizes, kernel.shape[:-2]) if layer.is_tfjs else []
    if not any(skipped):
        return windows.convolve_transposed(b, x, kernel, window, sizes, layer.bias())
    rest = [size - count for size, count in zip(sizes, skipped, strict=True)]
    y = windows.convolve_transposed(b, x, kernel, window, rest)
    y = shaping.pad(b, y, [(0, 0), *((count, 0) for count in skipped), (0, 0)])
    return arithmetic.add_bias(b, y, layer.bias())


def pool(name: str, b: Builder, layer: Layer, x: Operand) -> Operand:
    taps = layer.per_axis("pool_size", x.rank - 2, 2)
    window = window_of(layer, x.rank - 2, taps)
    x = windows.as_tfjs_reads(b, x, taps, window) if layer.is_tfjs else x
    return windows.pool(b, name, x, taps, window)


def global_pool(name: str, b: Builder, layer: Layer, x: Operand) -> Operand:
    axes = range(2, x.rank) if is_channels_first(layer) else range(1, x.rank - 1)
    pooled = partial(arithmetic.reduce, b, name, axes=axes, keep=layer.get("keepdims", False))
    if (mask := layer.mask) and not layer.is_tfjs and layer.kind == "GlobalAveragePooling1D":
        weights = arithmetic.floats(b, shaping.unsqueeze(b, mask, 3 - axes[0]))
        return b.div(pooled(b.mul(x, weights)), pooled(weights))
    return pooled(x)


LAYERS: Table = {
    **of_each_rank("AveragePooling{}D", in_any_layout(partial(pool, "averagePool2d"))),
    **of_each_rank("Conv{}D", activated(convolution)),
    **of_each_rank("Conv{}DTranspose", activated(transposed)),
    **of_each_rank("GlobalAveragePooling{}D", partial(global_pool, "reduceMean")),
    **of_each_rank("GlobalMaxPooling{}D", partial(global_pool, "reduceMax")),
    **of_each_rank("MaxPooling{}D", in_any_layout(partial(pool, "maxPool2d"))),
    **dict.fromkeys(("DepthwiseConv1D", "DepthwiseConv2D"), activated(depthwise)),
    **dict.fromkeys(("SeparableConv1D", "SeparableConv2D"), activated(separable)),
}
