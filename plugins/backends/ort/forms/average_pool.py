"""Writes an average pool that misses the blocked layout as a depthwise convolution.

From opset 19 on, ONNX Runtime's plain AveragePool kernel is not vectorised.

AveragePool(3x3)           =>   Conv(depthwise, 3x3 of 1/9)
AveragePool(3x3, padded)   =>   Conv(depthwise, 3x3 of 1/9, padded) * (9 / pixels in each window)
"""

import math

import numpy as np
import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, attribute, dims, images, operand
from nnconv.plugins.backends.ort.forms.blocks import BLOCK, has_explicit_pads

_LARGEST_CONSTANT = 1 << 16


@api.for_each("AveragePool", first_opset=19, changes="rounding")
def convolve_average_pools(context: Context, pool: ir.Node) -> ir.Value | None:
    op, x, window = context.op, operand(pool, 0), attribute(pool, "kernel_shape")
    channels, area = images.image_channels(x), math.prod(window)
    regular = not attribute(pool, "ceil_mode") and max(attribute(pool, "dilations", [1])) == 1
    if channels % BLOCK == 0 or channels * area > _LARGEST_CONSTANT:
        return None
    if not regular or not has_explicit_pads(pool):
        return None
    skips_padding = any(attribute(pool, "pads", ())) and not attribute(pool, "count_include_pad")
    counts = _pixels_in_windows(pool) if skips_padding else None
    if skips_padding and counts is None:
        return None
    if context.choose("average_pool", ["native", "convolution"]) == "native":
        return None
    mean = op.Conv(
        x,
        op.const(np.full((channels, 1, *window), 1 / area), api.FLOAT32),
        group=channels,
        **{name: attribute(pool, name) for name in ("kernel_shape", "pads", "strides")},
    )
    return mean if counts is None else op.Mul(mean, op.const(area / counts, api.FLOAT32))


def _pixels_in_windows(pool: ir.Node) -> api.Array | None:
    """For each pixel of the result, how many of the image's its window covers."""
    sizes, places = (
        [size for size in (dims(x) or ())[2:] if isinstance(size, int)]
        for x in (pool.inputs[0], pool.outputs[0])
    )
    if len(sizes + places) < 4 or not 0 < math.prod(places) <= _LARGEST_CONSTANT:
        return None
    covered = []
    for axis, stride in enumerate(attribute(pool, "strides", (1, 1))):
        starts = np.arange(places[axis]) * stride - attribute(pool, "pads")[axis]
        ends = starts + attribute(pool, "kernel_shape")[axis]
        covered.append(ends.clip(0, sizes[axis]) - starts.clip(0, sizes[axis]))
    counts = np.outer(*covered)
    return counts if counts.all() else None
