"""Writes a convolution with few pixels as a product of matrices whose columns are the channels.

A convolution's columns are its pixels, in blocks of 16: 7x7 pixels cost 64, and one costs 16.

Conv(1x1)                 =>     Transpose -> MatMul -> Transpose
Conv(the whole image)     =>     Reshape -> MatMul
"""

import numpy as np
import onnx_ir as ir

from nnconv.plugins.api import Context, Emitter, derive, dims
from nnconv.plugins.backends.web.forms.convolution import (
    ELEMENT,
    NODE,
    Convolution,
    Form,
    product_cost,
)


def by_product(conv: Convolution, context: Context) -> Form | None:
    is_whole = (dims(conv.x) or ())[2:] == conv.window and not any(conv.pads)
    if conv.groups > 1 or not conv.is_sized or not (conv.is_pointwise or is_whole):
        return None
    pixels, depth = conv.size[0] * conv.size[1], conv.inputs * conv.window[0] * conv.window[1]

    def emit(op: Emitter) -> ir.Value:
        if is_whole:
            rows = op.Reshape(conv.x, [0, 1, depth])
        else:
            rows = op.transpose(op.Reshape(conv.x, [0, depth, pixels]), [0, 2, 1])
        result = multiply_pixels(op, conv, rows)
        planes = result if is_whole else op.transpose(result, [0, 2, 1])
        return op.Reshape(planes, [0, conv.outputs, *conv.size])

    moved = pixels * (depth + 3 * conv.outputs)
    return Form(product_cost(pixels, depth, conv.outputs) + moved * ELEMENT + 4 * NODE, emit)


def multiply_pixels(op: Emitter, conv: Convolution, rows: ir.Value) -> ir.Value:
    """The convolution of windows that each lie along the last axis."""
    shape = (conv.inputs * conv.window[0] * conv.window[1], conv.outputs)
    matrix = derive(op, lambda x: np.reshape(x, shape[::-1]).T, [conv.weights], shape)
    result = op.MatMul(rows, matrix)
    return result if conv.bias is None else op.Add(result, conv.bias)
