"""Convolutions and pools, with their padding written another way."""

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.datatypes import INT64
from nnconv.converter.passes.framework import Context, again
from nnconv.converter.passes.matching import attribute, dims, static_shape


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
