"""Cuts the window of a convolution with few output channels, so that it fills a block.

A blocked kernel computes 16 output channels whether it is asked for 1 or 16. Each part of the
window becomes a channel of its own, and the parts are then added up, each at its offset:

Conv(1 output, 7x3)     =>     Conv(7 outputs, 1x3) -> 7 Slices -> Sum

The products are the same ones, added in another order.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, attribute, dims, images, operand
from nnconv.plugins.backends.ort.forms.blocks import (
    BLOCK,
    has_explicit_pads,
    runs_blocked,
    whole_blocks,
)

_END = np.iinfo(np.int64).max
# Costs, in multiplications: of moving and adding one element of a part, and of one more node.
_ELEMENT_COST = 60
_NODE_COST = 150_000
# Networks double their channels each time that they halve an image's height and width.
_ASSUMED_SIZE_TIMES_CHANNELS = 1024
_ASSUMED_SIZE = 64
_LEAST_SAVING = 0.2


class Cut(NamedTuple):
    axis: int
    parts: int


@api.for_each("Conv", first_opset=10)
def cut_narrow_convolutions(context: Context, conv: ir.Node) -> ir.Value | None:
    shape = images.filter_shape(conv)
    if shape is None or shape[0] > BLOCK // 2 or attribute(conv, "group", 1) > 1:
        return None
    parameters = [x for x in conv.inputs[1:] if x is not None]
    if not (has_explicit_pads(conv) and runs_blocked(conv) and api.can_derive(*parameters)):
        return None
    sizes = (dims(conv.outputs[0]) or ())[2:]
    assumed = min(_ASSUMED_SIZE, _ASSUMED_SIZE_TIMES_CHANNELS // shape[1])
    pixels = math.prod(size if isinstance(size, int) else assumed for size in sizes)
    if (whole := _cost(shape, pixels, 1)) < 4 * _NODE_COST:
        return None
    cut = min(_cuts(conv, shape), key=lambda cut: _cost(shape, pixels, cut.parts), default=None)
    if cut is None or _cost(shape, pixels, cut.parts) > (1 - _LEAST_SAVING) * whole:
        return None
    if context.choose("narrow_convolution", ["whole", "cut"], filter=shape) == "whole":
        return None
    return _emit(context, conv, shape, cut)


def _cuts(conv: ir.Node, shape: tuple[int, ...]) -> Iterator[Cut]:
    """The cuts into equal parts that start a whole number of strides apart."""
    strides, dilations = (attribute(conv, name, (1, 1)) for name in ("strides", "dilations"))
    for axis, stride, dilation in zip((2, 3), strides, dilations, strict=True):
        for parts in range(2, BLOCK + 1):
            if shape[axis] % (parts * stride) == 0 and dilation == 1:
                yield Cut(axis, parts)


def _cost(shape: tuple[int, ...], pixels: int, parts: int) -> float:
    channels = shape[0] * parts
    products = whole_blocks(channels) * math.prod(shape[1:]) / parts
    extra = 0 if parts == 1 else pixels * channels * _ELEMENT_COST + parts * _NODE_COST
    return pixels * products + extra


def _emit(context: Context, conv: ir.Node, shape: tuple[int, ...], cut: Cut) -> ir.Value:
    op, (axis, parts), outputs = context.op, cut, shape[0]
    length = shape[axis] // parts
    stacked = [outputs * parts, *shape[1:]]
    stacked[axis] = length

    def stack(weights: api.Array) -> api.Array:
        return np.concatenate(np.split(weights, parts, axis))

    def first_part_only(bias: api.Array) -> api.Array:
        return np.pad(bias, (0, outputs * (parts - 1)))

    bias = api.optional_operand(conv, 2)
    partial = op.Conv(
        operand(conv, 0),
        api.derive(op, stack, [operand(conv, 1)], stacked),
        bias and api.derive(op, first_part_only, [bias], stacked[:1]),
        **{**conv.attributes, "kernel_shape": stacked[2:]},
    )
    step = length // attribute(conv, "strides", (1, 1))[axis - 2]
    terms = []
    for part in range(parts):
        starts = [part * outputs, part * step]
        ends = [(part + 1) * outputs, (part + 1 - parts) * step or _END]
        terms.append(op.Slice(partial, starts, ends, [1, axis]))
        terms[-1].shape = conv.outputs[0].shape
    return op.Sum(*terms)
