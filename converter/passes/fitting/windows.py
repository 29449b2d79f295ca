"""Convolutions and pools, written without the options that some kernels lack."""

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.datatypes import INT32, INT64, Array
from nnconv.converter.passes.framework import Context, again
from nnconv.converter.passes.matching import attribute, dims, operands, static_shape

_REDUCTIONS = {"AveragePool": "ReduceSum", "LpPool": "ReduceL2", "MaxPool": "ReduceMax"}


def extents_of(node: ir.Node) -> list[int]:
    """How far the window reaches along each axis. Empty if that is not known."""
    window = attribute(node, "kernel_shape") or (static_shape(node.inputs[1]) or ())[2:]
    gaps = attribute(node, "dilations") or [1] * len(window)
    return [(taps - 1) * gap + 1 for taps, gap in zip(window, gaps, strict=False)]


def transposed_with_plain_pads(context: Context, node: ir.Node) -> list[Value] | None:
    """A ConvTranspose whose `output_shape` or `auto_pad` is turned into `pads`."""
    extents, sizes = extents_of(node), (dims(node.inputs[0]) or ())[2:]
    wanted, automatic = attribute(node, "output_shape"), attribute(node, "auto_pad", "NOTSET")
    if not (wanted or automatic.startswith("SAME")):
        return None
    fixed = [size for size in sizes if isinstance(size, int)]
    if not extents or (wanted and len(fixed) != len(extents)):
        cause = "pads a ConvTranspose wrongly unless its sizes are fixed"
        raise UnsupportedError(f"{cause}: pin the inputs with --shape")
    strides = np.array(attribute(node, "strides", 1))
    extra = np.array(attribute(node, "output_padding") or [0] * len(extents))
    excess = extra + extents - strides
    if wanted:
        excess += strides * fixed - wanted[-len(extents) :]
        extra += np.maximum(-excess, 0)
    excess = np.maximum(excess, 0)
    before = excess // 2 if automatic == "SAME_UPPER" else excess - excess // 2
    plain = {"pads": [*before, *(excess - before)], "output_padding": extra}
    return again(context.op, node, *node.inputs, auto_pad=None, output_shape=None, **plain)


def crop_after_transposed(context: Context, node: ir.Node) -> Value:
    """A ConvTranspose without its `pads`, and a Slice."""
    pads = attribute(node, "pads")
    count = len(pads) // 2
    (whole,) = again(context.op, node, *node.inputs, pads=None)
    ends = [-end or INT64.max for end in pads[count:]]
    return context.op.Slice(whole, [*pads[:count]], ends, [*range(2, 2 + count)])


def pool_by_gathering(context: Context, node: ir.Node) -> Value | None:
    """Along each axis in turn, gathers every window's taps and reduces them."""
    op, (x,) = context.op, operands(node)
    shape = static_shape(x)
    if shape is None or node.outputs[1:] or attribute(node, "p", 2) != 2:
        return None
    for axis in range(2, len(shape)):
        taps, padded = _taps(node, axis - 2, shape[axis])
        inside = (taps >= 0) & (taps < shape[axis])
        if node.op_type == "MaxPool" and not inside.any(1).all():
            return None
        # A tap in the padding reads the window's first element again, or is given no weight.
        first = np.take_along_axis(taps, inside.argmax(1)[:, None], 1).clip(0, shape[axis] - 1)
        x = op.Gather(x, op.const(np.where(inside, taps, first), INT32), axis=axis)
        if node.op_type != "MaxPool":
            counted = padded if attribute(node, "count_include_pad") else inside
            counts = counted.sum(1, keepdims=True).clip(1) if node.op_type == "AveragePool" else 1
            weights = np.reshape(inside / counts, taps.shape + (1,) * (len(shape) - axis - 1))
            x = op.Mul(x, op.const(weights, x.dtype))
        x = op.emit(_REDUCTIONS[node.op_type], x, [axis + 1], keepdims=0)
    return x


def pads_of(node: ir.Node, i: int, size: int) -> tuple[int, int]:
    """A pool's or a Conv's padding before and after a spatial axis, whether given or automatic."""
    extents, automatic = extents_of(node), attribute(node, "auto_pad", "")
    if not automatic.startswith("SAME"):
        before, after = attribute(node, "pads", [0] * 2 * len(extents))[i :: len(extents)]
        return before, after
    excess = same_padding(node, i, size)
    before = excess // 2 if automatic == "SAME_UPPER" else excess - excess // 2
    return before, excess - before


def same_padding(node: ir.Node, i: int, size: int) -> int:
    """The padding, of both sides together, that leaves a spatial axis `size / stride` long."""
    extents = extents_of(node)
    stride: int = attribute(node, "strides", [1] * len(extents))[i]
    return max((size - 1) // stride * stride + extents[i] - size, 0)


def _taps(node: ir.Node, i: int, size: int) -> tuple[Array, Array]:
    """Each window's positions along a spatial axis, and which of them lie in the padded input."""
    window = attribute(node, "kernel_shape")
    ones = [1] * len(window)
    stride, dilation = (attribute(node, key, ones)[i] for key in ("strides", "dilations"))
    offsets = np.arange(window[i]) * dilation
    before, after = pads_of(node, i, size)
    last = size + after - offsets[-1] - 1
    if attribute(node, "ceil_mode"):  # one more window, unless it would start in the padding
        last = max(last, min(last + stride, size) - 1)
    taps = np.arange(-before, last + 1, stride)[:, None] + offsets
    return taps, taps < size + after


def dilate_filter(context: Context, node: ir.Node) -> list[Value] | None:
    """A convolution with zeros between its filter's taps, in place of `dilations`."""
    op, (x, filter, *bias) = context.op, operands(node)
    dilations, shape = attribute(node, "dilations", ()), static_shape(filter)
    if shape is None or max(dilations, default=1) == 1:
        return None
    for axis, dilation in enumerate(dilations, 2):
        taps, offsets = np.divmod(np.arange((shape[axis] - 1) * dilation + 1), dilation)
        ending_in_zero = op.Pad(
            filter, [0] * len(shape) + [int(i == axis) for i in range(len(shape))]
        )
        positions = op.const(np.where(offsets, shape[axis], taps), INT32)
        filter = op.Gather(ending_in_zero, positions, axis=axis)
    return again(op, node, x, filter, *bias, dilations=None, kernel_shape=None)
