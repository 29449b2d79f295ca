"""Splits a convolution's window into its columns, so that each plane is copied as one long row.

Conv(5x5)     =>     Conv(5x1, five times the filters) -> mask -> add the five, each shifted

On a small image, starting to copy a row costs more than the row. The mask clears the pixels that a
shift would carry into the next row.
"""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from nnconv.plugins.api import FLOAT32, Array, Context, Emitter, derive
from nnconv.plugins.backends.web.forms.convolution import ELEMENT, NODE, Convolution, Form

_LARGEST_PLANE = 4096  # the mask is stored in the model


def by_columns(conv: Convolution, context: Context) -> Form | None:
    (height, width), (taps, parts) = conv.size, conv.window
    top, left, bottom, right = conv.pads
    plane = height * width
    keeps_width = conv.strides == (1, 1) and left + right == parts - 1 > 0
    # The mask turns an infinity into NaN.
    if not (keeps_width and conv.is_sized and plane <= _LARGEST_PLANE and context.may_change.nan):
        return None
    partial = replace(
        conv,
        outputs=conv.outputs * parts,
        window=(1, taps),
        dilation=width,
        pads=(0, top * width, 0, bottom * width),
        size=(1, plane),
    )
    adding = conv.sum_of_planes(parts, distance=plane + 1, pads=(0, left, 0, right))
    shape = (partial.outputs, conv.inputs, 1, taps)

    def split(weights: Array) -> Array:
        return np.moveaxis(weights, 3, 1).reshape(shape)

    def unshifted_part_only(bias: Array) -> Array:
        return np.pad(bias[:, None], [(0, 0), (left, right)]).ravel()

    def emit(op: Emitter) -> ir.Value:
        planes = replace(
            partial,
            x=op.Reshape(conv.x, [0, 0, 1, -1]),
            weights=derive(op, split, [conv.weights], shape),
            bias=conv.bias and derive(op, unshifted_part_only, [conv.bias], shape[:1]),
        ).emit(op)
        targets = np.arange(plane) % width - np.arange(-left, right + 1)[:, None]
        mask = op.const(((targets >= 0) & (targets < width)).ravel(), FLOAT32)
        masked = op.Mul(op.Reshape(planes, [0, 1, conv.outputs, parts * plane]), mask)
        return op.Reshape(adding.emit_sum(op, masked), [0, conv.outputs, height, width])

    masking = partial.outputs * plane * ELEMENT
    return Form(partial.cost + masking + adding.cost + 4 * NODE, emit)
