"""Ways around what the importer misreads in convolutions, pools and Resize."""

import math

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, attribute, dims, operands
from nnconv.plugins.backend import Faults, resampling, windows

REALS = (*api.FLOATS, ir.DataType.DOUBLE)
_TRANSFORMATIONS = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")
_NEAR_A_BOUNDARY = 1e-3

fault = Faults(seen_in="OpenVINO 2026.5.1")

_PLAIN_PADS = fault("ConvTranspose", REALS, "output_shape and auto_pad give other padding")(
    windows.transposed_with_plain_pads
)


@fault(
    "AveragePool LpPool MaxPool",
    (*REALS, api.INT8, api.UINT8),
    "ceil_mode with auto_pad gives other windows",
)
def pool_with_plain_rounding(context: Context, node: ir.Node) -> list[Value] | None:
    """VALID is no padding. SAME gives its size whichever way it is rounded."""
    automatic = attribute(node, "auto_pad", "NOTSET")
    if not attribute(node, "ceil_mode") or automatic == "NOTSET":
        return None
    dropped = "auto_pad" if automatic == "VALID" else "ceil_mode"
    return again(context.op, node, *node.inputs, **{dropped: None})


@fault(
    "LpPool MaxPool",
    (*REALS, api.INT8, api.UINT8),
    "ceil_mode keeps a window that starts in the padding, and scales a norm that overhangs",
    upstream="https://github.com/openvinotoolkit/openvino/issues/18731",
)
def pool_rounding_down(context: Context, node: ir.Node) -> list[Value] | None:
    """`ceil_mode` as more padding, but too little for a window to start in it."""
    if not attribute(node, "ceil_mode"):
        return None
    extents = windows.extents_of(node)
    count = len(extents)
    pads, strides = (
        attribute(node, "pads", [0] * 2 * count),
        attribute(node, "strides", [1] * count),
    )
    sizes = (dims(node.inputs[0]) or ())[2:] or [None] * count
    ends, is_wrong = [], node.op_type == "LpPool"
    for size, extent, stride, before, after in zip(
        sizes, extents, strides, pads[:count], pads[count:], strict=True
    ):
        ends.append(min(after + stride - 1, extent - 1))
        if isinstance(size, int):
            last = math.ceil((size + before + after - extent) / stride) * stride
            is_wrong |= last >= size + before
        else:
            is_wrong |= after + stride > extent
    if not is_wrong:
        return None
    return again(context.op, node, *node.inputs, ceil_mode=None, pads=[*pads[:count], *ends])


@fault("MaxPool", (*REALS, api.INT8, api.UINT8), "column-major indices are wrong")
def pool_transposed(context: Context, node: ir.Node) -> list[Value] | None:
    """Column-major indices are the row-major ones of the transposed image."""
    if not (attribute(node, "storage_order") and node.outputs[1:]):
        return None
    op, count = context.op, len(attribute(node, "kernel_shape"))
    order = [0, 1, *range(count + 1, 1, -1)]
    mirrored = {
        name: attribute(node, name)[::-1]
        for name in ("kernel_shape", "strides", "dilations")
        if name in node.attributes
    }
    if pads := attribute(node, "pads"):
        mirrored["pads"] = [*pads[:count][::-1], *pads[count:][::-1]]
    x = op.transpose(operands(node)[0], order)
    return [op.transpose(y, order) for y in again(op, node, x, storage_order=None, **mirrored)]


@fault(
    "RoiAlign",
    REALS,
    "sampling_ratio defaults to 1, not 0; mode=max is another function, and is refused",
)
def align_regions_as_given(context: Context, node: ir.Node) -> list[Value] | None:
    if attribute(node, "mode") == "max":
        raise api.UnsupportedError(
            "has no RoiAlign with mode=max: it takes another maximum than ONNX"
        )
    if "sampling_ratio" in node.attributes:
        return None
    return again(context.op, node, *node.inputs, sampling_ratio=0)


@fault(
    "Resize Upsample",
    (*api.NUMBERS, *REALS),
    "antialias, exclude_outside and keep_aspect_ratio_policy are ignored, two transformations "
    "are refused, and ties and fractional scales can pick other pixels",
    upstream="https://github.com/openvinotoolkit/openvino/issues/35893",
)
def resize_as_given(context: Context, node: ir.Node) -> Value | None:
    if api.same_shape(x := operands(node)[0], node.outputs[0]) and not resampling.crops(node):
        return x if _has_unread_option(node) else None
    is_right = not _has_unread_option(node) and all(
        _is_axis_right(node, axis, place) for axis, place in resampling.resized_axes(node).items()
    )
    return None if is_right else resampling.resize_by_gathering(context, node)


def _has_unread_option(node: ir.Node) -> bool:
    mode = attribute(node, "mode", "nearest")
    return bool(
        resampling.transformation(node) not in (*_TRANSFORMATIONS, "tf_half_pixel_for_nn")
        or resampling.keeps_aspect_ratio(node)
        or (mode != "nearest" and attribute(node, "antialias"))
        or (mode == "cubic" and (attribute(node, "exclude_outside") or len(node.inputs) == 2))
    )


def _is_axis_right(node: ir.Node, axis: int, place: int) -> bool:
    scales = api.small_constant(resampling.scales_and_sizes(node)[0])
    before, after = (_size(x, axis) for x in (node.inputs[0], *node.outputs))
    scale = float(scales[place]) if scales is not None else before and after / before
    if node.op_type == "Upsample":  # whose scales are worked out again from the sizes
        return scale > 0 and scale % 1 == 0
    # An axis that keeps its size is not resampled, whatever its scale. A short open one may.
    if before == after if before and after else 1 < scale < 1.5:
        return False
    is_nearest = attribute(node, "mode", "nearest") == "nearest" and len(node.inputs) > 2
    if not (is_nearest and attribute(node, "nearest_mode", "round").startswith("round")):
        return True
    return _rounds_surely(resampling.transformation(node), before, after, scale)


def _size(x: Value | None, axis: int) -> int:
    """0 if it is not known."""
    size = (dims(x) or [None] * (axis + 1))[axis]
    return size if isinstance(size, int) else 0


def _rounds_surely(kind: str, before: int, after: int, scale: float) -> bool:
    """A tie is exact at a power of two. At another scale, rounding errors decide it."""
    is_exact = scale > 0 and kind != "align_corners" and math.log2(scale).is_integer()
    if is_exact or kind == "tf_half_pixel_for_nn":  # which ONNX cannot upgrade
        return True
    if not (before and after):
        return False
    steps = np.arange(after)
    if kind == "align_corners":
        at = steps * (before - 1) / max(after - 1, 1)
    else:
        at = steps / scale if kind == "asymmetric" else (steps + 0.5) / scale - 0.5
    return bool((abs(at % 1 - 0.5) > _NEAR_A_BOUNDARY).all())
