"""Picks pixels before the 1x1 convolutions that only those pixels need, as in a detector's heads.

Conv(1x1) -> Relu -> Conv(1x1) -> Transpose -> GatherND
=>   Transpose -> GatherND -> MatMul -> Relu -> MatMul
"""

import math

import onnx_ir as ir

from nnconv.plugins.api import (
    Context,
    Pass,
    attribute,
    for_each,
    operand,
    producer,
    sole_user,
    static_shape,
)
from nnconv.plugins.backends.web.forms.convolution import Convolution
from nnconv.plugins.backends.web.forms.products import multiply_pixels

_CHANNELS_LAST = [0, 2, 3, 1]
_LARGEST_SHARE = 0.25


@for_each("GatherND", changes="rounding")
def _gather_first(context: Context, gather: ir.Node) -> ir.Value | None:
    op, image, indices = context.op, operand(gather, 0), operand(gather, 1)
    transpose, picks = producer(image, "Transpose"), static_shape(indices)
    if not (transpose and picks and sole_user(image)) or attribute(gather, "batch_dims"):
        return None
    if picks[-1] != 3 or list(attribute(transpose, "perm", ())) != _CHANNELS_LAST:
        return None
    x, steps = operand(transpose, 0), list[tuple[ir.Node, Convolution | None]]()
    while (node := producer(x, "Conv", "Relu", "Clip", "Sigmoid")) and sole_user(x):
        conv = Convolution.of(node) if node.op_type == "Conv" else None
        if node.op_type == "Conv" and not (conv and _is_worth_moving(conv, math.prod(picks[:-1]))):
            break
        x = operand(node, 0)
        steps.insert(0, (node, conv))
    while steps and steps[0][1] is None:  # it stays fused into what comes before
        x = steps.pop(0)[0].outputs[0]
    if not steps:
        return None
    pixels = op.GatherND(op.transpose(x, _CHANNELS_LAST), indices)
    for node, conv in steps:
        if conv:
            pixels = multiply_pixels(op, conv, pixels)
        else:
            pixels = op.emit(node.op_type, pixels, *node.inputs[1:], **node.attributes)
    return pixels


GATHER_PIXELS_FIRST = Pass("gather pixels first", _gather_first, fewest_nodes=2)


def _is_worth_moving(conv: Convolution, picks: int) -> bool:
    return conv.is_pointwise and conv.groups == 1 and picks < math.prod(conv.size) * _LARGEST_SHARE
