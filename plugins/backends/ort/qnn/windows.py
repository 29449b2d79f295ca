"""Ways around the Hexagon NPU's pools and convolutions, which are right only in common forms."""

import numpy as np

from nnconv.plugins.api import (
    FLOATS,
    Context,
    Node,
    UnsupportedError,
    Value,
    again,
    attribute,
    operands,
    rank,
    sizes_of,
    static_shape,
)
from nnconv.plugins.backend import movement, windows
from nnconv.plugins.backends.ort.qnn.version import fault


@fault(
    "AveragePool LpPool MaxPool",
    FLOATS,
    "unusual padding or strides give wrong values or crash, as ceil_mode does for averages; "
    "dilations and some 3-D pools are refused",
)
def pool_as_given(context: Context, node: Node) -> Value | None:
    shape = static_shape(node.inputs[0])
    if shape is None:
        return None
    is_dilated = max(attribute(node, "dilations", [1])) > 1
    is_max = node.op_type == "MaxPool" and static_shape(node.outputs[0]) is not None
    is_deep = len(shape) == 5 and node.op_type != "AveragePool"
    is_wrong = is_dilated or is_deep or (attribute(node, "ceil_mode") and not is_max)
    if is_wrong or not _is_usual(node, shape[2:]):
        return windows.pool_by_gathering(context, node)
    return None


def _is_usual(node: Node, sizes: tuple[int, ...]) -> bool:
    """It skips no input. If it is padded, it is square, and padded as in TensorFlow or PyTorch."""
    window = attribute(node, "kernel_shape")
    pads = [windows.pads_of(node, i, size) for i, size in enumerate(sizes)]
    if np.greater(attribute(node, "strides", 1), window).any():
        return False
    if not np.any(pads):
        return True
    taps = window[0]
    if len(window) == 1 or {*window} != {taps} or taps > min(sizes):
        return False
    totals = [windows.same_padding(node, i, size) for i, size in enumerate(sizes)]
    is_same = pads == [(total // 2, total - total // 2) for total in totals]
    if taps % 2:
        return is_same or {*pads} == {(taps // 2, taps // 2)}
    return is_same and taps == 2 and node.op_type == "MaxPool"


@fault("Conv", FLOATS, "auto_pad with a stride beyond the window kills the process")
def convolve_with_plain_pads(context: Context, node: Node) -> list[Value] | None:
    shape = static_shape(node.inputs[0])
    if shape is None or not attribute(node, "auto_pad", "").startswith("SAME"):
        return None
    pads = [windows.pads_of(node, i, size) for i, size in enumerate(shape[2:])]
    return again(context.op, node, *node.inputs, auto_pad=None, pads=np.ravel(pads, "F").tolist())


@fault("Conv", FLOATS, "padding in front that is as wide as the window gives wrong values")
def pad_before_convolving(context: Context, node: Node) -> list[Value] | None:
    (x, *others), pads = operands(node), attribute(node, "pads", ())
    if not any(pad >= extent for pad, extent in zip(pads, windows.extents_of(node), strict=False)):
        return None
    return again(context.op, node, movement.with_pads(context.op, x, pads), *others, pads=None)


@fault("Conv", FLOATS, "a depthwise filter with unequal strides gives arbitrary numbers")
def stride_after_convolving(context: Context, node: Node) -> Value | None:
    x, filter, *_ = operands(node)
    shape, taps, strides = static_shape(x), static_shape(filter), attribute(node, "strides", ())
    if shape is None or taps is None or taps[:2] != (shape[1], 1) or len({*strides}) < 2:
        return None
    (y,) = again(context.op, node, *node.inputs, strides=None)
    axes = [*range(2, len(shape))]
    return context.op.Slice(y, [0] * len(axes), [*sizes_of(y)[2:]], axes, [*strides])


@fault("ConvTranspose", FLOATS, "groups give wrong values in 3-D, or with output_padding")
def transpose_as_one_group(context: Context, node: Node) -> list[Value] | None:
    """Its filter has zeros from each group to the others."""
    op, (x, filter, *bias), groups = context.op, operands(node), attribute(node, "group", 1)
    shape = static_shape(filter)
    is_wrong = rank(x) == 5 or any(attribute(node, "output_padding", ()))
    if shape is None or groups == 1 or not is_wrong:
        return None
    ones = [1] * (len(shape) - 2)
    blocks = np.kron(np.eye(groups), np.ones((shape[0] // groups, shape[1])))
    mask = op.const(blocks.reshape(*blocks.shape, *ones), filter.dtype)
    return again(op, node, x, op.Mul(op.Tile(filter, [1, groups, *ones]), mask), *bias, group=None)


@fault("ConvTranspose", FLOATS, "in 3-D, a stride beyond the filter misplaces the results")
def refuse_stride_beyond_filter(context: Context, node: Node) -> None:
    strides = attribute(node, "strides", 1)
    if rank(node.inputs[0]) == 5 and np.greater(strides, windows.extents_of(node)).any():
        raise UnsupportedError("has no 3-D ConvTranspose whose stride exceeds its filter")


@fault("ConvTranspose", FLOATS, "in 3-D, unequal pads misplace the results")
def crop_unequal_pads(context: Context, node: Node) -> Value | list[Value] | None:
    if rank(node.inputs[0]) != 5:
        return None
    if len({*attribute(node, "pads", ())}) > 1:
        return windows.crop_after_transposed(context, node)
    return windows.transposed_with_plain_pads(context, node)
