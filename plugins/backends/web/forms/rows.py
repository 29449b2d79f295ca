"""Splits a convolution's window into its rows, so that each row of the image is copied once.

Conv(5x5)     =>     Conv(1x5, five times the filters) -> add the five, each shifted by its row

A channel's five planes lie end to end, so one dilated convolution with ones adds them. With a
stride, a part of the window has that many rows. The products are the same ones, added in another
order, but for the zeros that fill the last part.
"""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from nnconv.plugins.api import (
    Array,
    Context,
    Emitter,
    derive,
)
from nnconv.plugins.backends.web.forms.convolution import NODE, Convolution, Form


def by_rows(conv: Convolution, context: Context) -> Form | None:
    (height, width), stride = conv.size, conv.strides[0]
    parts, filling = -(-conv.window[0] // stride), -conv.window[0] % stride
    if parts == 1 or not conv.is_sized or (filling and not context.may_change.nan):
        return None
    top, left, bottom, right = conv.pads
    partial = replace(
        conv,
        outputs=conv.outputs * parts,
        window=(stride, conv.window[1]),
        pads=(top, left, bottom + filling, right),
        size=(height + parts - 1, width),
    )
    plane = partial.size[0] * width
    adding = conv.sum_of_planes(parts, distance=plane + width)
    shape = (partial.outputs, conv.inputs, *partial.window)

    def split(weights: Array) -> Array:
        filled = np.pad(weights, [(0, 0), (0, 0), (0, filling), (0, 0)])
        return filled.reshape(conv.outputs, conv.inputs, parts, -1).swapaxes(1, 2).reshape(shape)

    def first_part_only(bias: Array) -> Array:
        return np.pad(bias[:, None], [(0, 0), (0, parts - 1)]).ravel()

    def emit(op: Emitter) -> ir.Value:
        weights = derive(op, split, [conv.weights], shape)
        bias = conv.bias and derive(op, first_part_only, [conv.bias], shape[:1])
        planes = replace(partial, weights=weights, bias=bias).emit(op)
        total = adding.emit_sum(op, op.Reshape(planes, [0, 1, conv.outputs, parts * plane]))
        return op.Reshape(total, [0, conv.outputs, height, width])

    return Form(partial.cost + adding.cost + 2 * NODE, emit)
