"""A convolution as the WebAssembly kernels see it, and what it costs there.

They have one algorithm, even for a depthwise convolution: for each group, copy the windows into a
matrix, a row of the image at a time (im2col), and multiply that by the filters.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import onnx_ir as ir

from nnconv.plugins.api import (
    FLOAT32,
    Emitter,
    attribute,
    can_derive,
    dims,
    operand,
    optional_operand,
    static_shape,
)

# Nanoseconds, fitted to profiles of onnxruntime-web 1.31 in Chromium on an AMD EPYC with AVX2.
NODE = 2500
ELEMENT = 0.3
"""To copy an element, or to add or compare it."""
_GROUP = 60
_ROW = 6.7
_COPY, _STRIDED_COPY = 0.14, 0.42
_PRODUCT, _VECTOR_PRODUCT, _PACKING = 0.08, 0.075, 0.1
_SPILL, _CACHED_ELEMENTS = 0.8, 500_000  # to write an element past the cache, and read it again
# The matrix kernel computes 2 rows by 16 columns at a time.
_ROWS, _COLUMNS = 2, 16
_SMALL_IMAGE, _LARGEST_GUESS, _MOST_STEPS = 128, 32, 200


class Form(NamedTuple):
    cost: float
    emit: Callable[[Emitter], ir.Value]


@dataclass(frozen=True)
class Convolution:
    """A 2-D float32 convolution with constant weights."""

    x: ir.Value
    weights: ir.Value
    bias: ir.Value | None
    groups: int
    outputs: int
    inputs: int
    """The input channels of one group."""
    window: tuple[int, int]
    strides: tuple[int, int]
    pads: tuple[int, int, int, int]
    """Top, left, bottom, right."""
    size: tuple[int, int]
    """The result's height and width: a guess, unless it `is_sized`."""
    is_sized: bool
    dilation: int = 1
    """Along the width. Only the forms' own convolutions have one."""

    @classmethod
    def of(cls, node: ir.Node) -> Self | None:
        x, weights, bias = operand(node, 0), operand(node, 1), optional_operand(node, 2)
        shape, sizes = static_shape(weights) or (), dims(node.outputs[0]) or (None,) * 4
        if x.dtype != FLOAT32 or len(shape) != 4 or 0 in (*shape, *sizes):
            return None
        if not can_derive(*filter(None, [weights, bias])):
            return None
        if "SAME" in attribute(node, "auto_pad", "") or max(attribute(node, "dilations", [1])) > 1:
            return None
        height, width = (size if isinstance(size, int) else _guess(node) for size in sizes[2:])
        known = (*sizes[2:], *(dims(x) or [None] * 4)[2:])
        return cls(
            x,
            weights,
            bias,
            groups=attribute(node, "group", 1),
            outputs=shape[0],
            inputs=shape[1],
            window=(shape[2], shape[3]),
            strides=tuple(attribute(node, "strides", (1, 1))),
            pads=tuple(attribute(node, "pads", (0, 0, 0, 0))),
            size=(height, width),
            is_sized=all(isinstance(size, int) for size in known),
        )

    @property
    def is_pointwise(self) -> bool:
        return self.window == self.strides == (1, 1) and not any(self.pads)

    @property
    def cost(self) -> float:
        (height, width), depth = self.size, self.inputs * self.window[0] * self.window[1]
        copy = _COPY if self.strides[1] == 1 else _STRIDED_COPY
        copying = 0 if self.is_pointwise else depth * height * (_ROW + width * copy)
        product = product_cost(self.outputs // self.groups, depth, height * width)
        spilled = max(self.outputs * height * width - _CACHED_ELEMENTS, 0)
        return NODE + self.groups * (_GROUP + copying + product) + spilled * _SPILL

    def emit(self, op: Emitter) -> ir.Value:
        settings = {"kernel_shape": self.window, "strides": self.strides, "pads": self.pads}
        operands = self.x, self.weights, self.bias
        return op.Conv(*operands, group=self.groups, dilations=[1, self.dilation], **settings)

    def sum_of_planes(
        self, count: int, distance: int, pads: tuple[int, int, int, int] = (0, 0, 0, 0)
    ) -> Self:
        """Gives this one's result by adding planes that lie end to end, a channel to a row."""
        return replace(
            self,
            bias=None,
            groups=1,
            outputs=1,
            inputs=1,
            window=(1, count),
            strides=(1, 1),
            dilation=distance,
            pads=pads,
            size=(self.outputs, math.prod(self.size)),
        )

    def emit_sum(self, op: Emitter, planes: ir.Value) -> ir.Value:
        ones = op.const(np.ones((1, 1, *self.window)), FLOAT32)
        return replace(self, x=planes, weights=ones).emit(op)


def _guess(node: ir.Node | None) -> int:
    """A size for an open dimension: what the strides so far would leave of a small image."""
    size = _SMALL_IMAGE
    for _ in range(_MOST_STEPS):
        if node is None or not (x := optional_operand(node, 0)):
            break
        size, node = size // max(attribute(node, "strides", [1])), x.producer()
    return min(max(size, 1), _LARGEST_GUESS)


def product_cost(rows: int, depth: int, columns: int) -> float:
    if rows == 1:
        return depth * columns * _VECTOR_PRODUCT
    whole_rows, whole_columns = rows + -rows % _ROWS, columns + -columns % _COLUMNS
    return depth * whole_columns * (whole_rows * _PRODUCT + _PACKING)
