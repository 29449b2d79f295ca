"""What is known of the blocked layout that ONNX Runtime's x86 convolutions work in.

It stores channels in blocks of 16 (8 without AVX-512). The operators that it has blocked kernels
for stay in that layout; any other costs a reordering of the whole tensor before it and after it.
"""

import numpy as np
import onnx_ir as ir

from nnconv.plugins.api import FLOAT32, Emitter, attribute, images, ints, operand, static_shape
from nnconv.plugins.backend import Array

BLOCK = 16
SMALL_BLOCK = 8
ALIGNMENT = 4
"""A convolution reads the blocked layout if its channels are a multiple of this."""

POOLS = ("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool")


def whole_blocks(channels: int, block: int = BLOCK) -> int:
    return channels + -channels % block


def is_aligned(x: ir.Value) -> bool:
    channels = images.image_channels(x)
    return channels > 0 and channels % ALIGNMENT == 0


def averages_image(node: ir.Node) -> bool:
    """Whether a node is a ReduceMean over height and width."""
    axes = ints(node, "axes", 1) if node.op_type == "ReduceMean" else None
    return sorted(axis % 4 for axis in axes or ()) == [2, 3]


def has_explicit_pads(conv: ir.Node) -> bool:
    return "SAME" not in attribute(conv, "auto_pad", "")


def is_depthwise(conv: ir.Node) -> bool:
    shape = static_shape(conv.inputs[1]) or ()
    return shape[:2] == (attribute(conv, "group", 1), 1) and shape[0] > 1


def runs_blocked(conv: ir.Node) -> bool:
    shape = images.filter_shape(conv)
    if shape is None:
        return False
    outputs, inputs, groups = shape[0], shape[1], attribute(conv, "group", 1)
    if groups == 1:
        return inputs < BLOCK or inputs % ALIGNMENT == 0
    if is_depthwise(conv):
        return is_aligned(operand(conv, 0))
    return inputs % BLOCK == 0 and outputs % (groups * BLOCK) == 0


def channelwise(
    op: Emitter, x: ir.Value, scale: Array | float, shift: Array | None = None
) -> ir.Value:
    """`x * scale + shift` as a depthwise 1x1 convolution, which is blocked, and which takes in
    an addition and an activation that follow it."""
    channels = images.image_channels(x)
    weights = np.full(channels, scale, np.float32).reshape(channels, 1, 1, 1)
    bias = None if shift is None else op.const(shift, FLOAT32)
    result = op.Conv(x, op.const(weights), bias, group=channels, kernel_shape=[1, 1])
    result.shape = x.shape
    return result
