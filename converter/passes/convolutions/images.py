"""Questions about float32 NCHW images, and the 2-D convolutions that work on them."""

import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.convolutions.affine import channels_of
from nnconv.converter.passes.matching import is_constant, rank, static_shape


def image_channels(x: ir.Value | None) -> int:
    """The channels of a float32 NCHW tensor, and 0 for anything else."""
    return (channels_of(x) or 0) if x is not None and x.dtype == FLOAT32 and rank(x) == 4 else 0


def filter_shape(conv: ir.Node) -> tuple[int, ...] | None:
    """The shape of the filter of a float32 2-D convolution whose weights are all constants."""
    if not all(x is None or is_constant(x) for x in conv.inputs[1:]):
        return None
    shape = static_shape(conv.inputs[1])
    return shape if shape and all(shape) and image_channels(conv.outputs[0]) else None


def repeat_pixels(op: Emitter, x: ir.Value, scales: ir.Value) -> ir.Value:
    """Nearest-neighbour upsampling by whole factors, in the spelling with the fastest kernels."""
    region = None if op.opset >= 13 else op.const([], FLOAT32)
    return op.Resize(
        x,
        region,
        scales,
        mode="nearest",
        nearest_mode="floor",
        coordinate_transformation_mode="asymmetric",
    )
