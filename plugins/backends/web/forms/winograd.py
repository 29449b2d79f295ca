"""Winograd's convolution along the height: four rows from 6 products, not 12, or 8, not 20.

Conv(3x3)     =>     mix 6 rows -> Conv(1x3, 6 groups) -> mix into 4 rows

Along the width the mixing would need strided copies, which cost more than they save. The filters
are mixed by nodes that the runtime folds as it loads the model, so the download does not grow.
"""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from nnconv.plugins.api import (
    FLOAT32,
    INT64,
    Array,
    Context,
    Emitter,
)
from nnconv.plugins.backends.web.forms.convolution import ELEMENT, NODE, Convolution, Form

_TILE = 4
# Where the polynomials are evaluated, besides infinity. A tile is the sum of the first's powers.
_POINTS = (1, 0, -1, 2, -0.5, -2, 0.5)


def by_winograd(conv: Convolution, context: Context) -> Form | None:
    taps, (height, width) = conv.window[0], conv.size
    # The mixing spreads a NaN, and the rounding errors of large values, over a tile's rows.
    if not (context.may_change.nan and context.may_change.tails):
        return None
    if conv.groups > 1 or conv.strides[0] > 1 or taps not in (3, 5):
        return None
    count, tiles = _TILE + taps - 1, -(-height // _TILE)
    top, left, bottom, right = conv.pads
    spreading = replace(
        conv,
        bias=None,
        groups=conv.inputs,
        outputs=conv.inputs * count,
        inputs=1,
        window=(count, 1),
        strides=(_TILE, 1),
        pads=(top, 0, bottom + _TILE - 1, 0),
        size=(tiles, width * conv.strides[1]),
    )
    multiplying = replace(
        conv,
        groups=count,
        outputs=conv.outputs * count,
        window=(1, conv.window[1]),
        pads=(0, left, 0, right),
        size=(tiles, width),
    )
    gathering = replace(
        conv,
        bias=None,
        outputs=_TILE,
        inputs=count,
        window=(1, 1),
        strides=(1, 1),
        pads=(0, 0, 0, 0),
        size=(conv.outputs * tiles, width),
    )

    def emit(op: Emitter) -> ir.Value:
        for_rows, for_filters, for_results = _matrices(taps)
        mixers = op.Tile(_filters(op, for_rows[:, None, :, None]), [conv.inputs, 1, 1, 1])
        spread = replace(spreading, weights=mixers).emit(op)
        by_point = np.arange(spreading.outputs).reshape(-1, count).T.ravel()
        filters = op.transpose(op.MatMul(_filters(op, for_filters), conv.weights), [2, 0, 1, 3])
        products = replace(
            multiplying,
            x=op.Gather(spread, op.const(by_point, INT64), axis=1),
            weights=op.Reshape(filters, [-1, conv.inputs, *multiplying.window]),
            bias=conv.bias and op.Pad(conv.bias, [0, multiplying.outputs - conv.outputs]),
        ).emit(op)
        rows = replace(
            gathering,
            x=op.Reshape(products, [0, count, -1, 0]),
            weights=_filters(op, for_results[:, :, None, None]),
        ).emit(op)
        result = op.Reshape(op.transpose(rows, [0, 2, 1, 3]), [0, conv.outputs, -1, 0])
        if conv.is_sized:
            return op.Slice(result, [0], [height], [2]) if height % _TILE else result
        end = op.Add(op.Gather(op.Shape(conv.x), [2]), [top + bottom - taps + 1])
        return op.Slice(result, [0], end, [2])

    moved = tiles * width * (spreading.outputs + 3 * _TILE * conv.outputs)
    cost = spreading.cost + multiplying.cost + gathering.cost + moved * ELEMENT + 6 * NODE
    return Form(cost, emit)


def _filters(op: Emitter, data: Array) -> ir.Value:
    return op.const(data, FLOAT32)


def _matrices(taps: int) -> tuple[Array, Array, Array]:
    """Toom-Cook's matrices for the rows, the filters and the results: B.T, G and A.T."""
    points = np.array(_POINTS[: _TILE + taps - 2])
    others = [np.delete(points, index) for index in range(len(points))]
    for_rows = np.array([*(np.append(0, np.poly(x)) for x in others), np.poly(points)])[:, ::-1]
    scales = [*(np.prod(point - x) for point, x in zip(points, others, strict=True)), 1]

    def powers(count: int) -> Array:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    return for_rows, powers(taps) / np.array(scales)[:, None], powers(_TILE).T
