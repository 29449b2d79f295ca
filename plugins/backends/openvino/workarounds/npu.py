"""Ways around what Intel's NPU compiler refuses, hangs on or dies of. Shapes are static there."""

from functools import reduce
from math import prod

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, attribute, operands, rank, traits
from nnconv.plugins.backend import PROFILED, Faults, movement, ranks, windows

_CAST_DETOURS = {
    (api.INT32, api.UINT32): api.INT64,
    (api.INT8, api.BOOL): api.INT32,
    (api.INT8, api.UINT64): api.INT32,
    (api.BOOL, api.INT8): api.INT32,
}

fault = Faults(seen_in="OpenVINO 2026.5.1")


@fault("Cast", (api.INT32, api.INT8, api.BOOL), "some pairs of types do not compile")
def cast_by_detour(context: Context, node: ir.Node) -> Value | None:
    op, (x,), to = context.op, operands(node), ir.DataType(attribute(node, "to"))
    between = _CAST_DETOURS.get((op.dtype(x), to))
    return None if between is None else op.Cast(op.Cast(x, to=between), to=to)


@fault("Tan", api.FLOATS, "some images kill the compiler")
def merge_axes(context: Context, node: ir.Node) -> list[Value] | None:
    return ranks.lower_rank(context.op, node, 4) if ranks.rank_of(node) > 1 else None


@fault("Add Sub", api.FLOATS, "at rank 5, one with a single constant number does not compile")
def shift_by_a_vector(context: Context, node: ir.Node) -> list[Value] | None:
    """An Add or Sub of rank 5 with one number, which alone would be moved through a Reshape."""
    op, shape = context.op, api.static_shape(node.outputs[0])
    if shape is None or len(shape) < 5:
        return None
    for x, y in api.either_way(node):
        if (number := api.small_constant(y, 1)) is not None and api.static_shape(x) == shape:
            length = next((size for size in reversed(shape) if size > 1), 1)
            vector = op.const(np.full(length, number.item(), number.dtype))
            rows = op.reshape(x, [prod(shape) // length, length])
            (result,) = again(op, node, *(rows if z is x else vector for z in node.inputs))
            return [op.reshape(result, shape)]
    return None


@fault(
    " ".join(sorted(traits.ELEMENTWISE)),
    PROFILED,
    "at rank 5, broadcasting can be refused or kill the compiler",
)
def broadcast_at_rank_four(context: Context, node: ir.Node) -> list[Value] | None:
    shapes = {api.static_shape(x) for x in operands(node) if rank(x)}
    return (
        ranks.lower_rank(context.op, node, 4)
        if len(shapes) > 1 and ranks.rank_of(node) > 4
        else None
    )


@fault("Pow", api.FLOATS, "a uniform exponent that enlarges its base does not compile")
def expand_after_power(context: Context, node: ir.Node) -> Value | None:
    """A Pow whose exponent is one number throughout, and is larger than its base."""
    op, (base, exponent), shape = context.op, operands(node), api.static_shape(node.outputs[0])
    if (
        shape is None
        or api.static_shape(base) == shape
        or (data := api.constant_of(exponent)) is None
    ):
        return None
    if len(numbers := np.unique(data)) != 1:
        return None
    return op.Expand(op.Pow(base, op.const(numbers.reshape(()))), [*shape])


@fault(
    "AveragePool Conv LpPool MaxPool",
    (*api.FLOATS, api.INT8, api.UINT8),
    "a stride along an axis of size 1 does not compile",
)
def unstride_single_steps(context: Context, node: ir.Node) -> list[Value] | None:
    """An axis of size 1, with no padding, leaves a window nowhere to stride to."""
    shape, strides = api.static_shape(node.inputs[0]), attribute(node, "strides", ())
    if shape is None or not strides:
        return None
    pads = attribute(node, "pads") or (0, 0) * len(strides)
    needed = [
        stride if size > 1 or any(pads[axis :: len(strides)]) else 1
        for axis, (size, stride) in enumerate(zip(shape[2:], strides, strict=True))
    ]
    return None if needed == [*strides] else again(context.op, node, *node.inputs, strides=needed)


@fault("ScatterND", PROFILED, "constant indices that are not a matrix can kill the compiler")
def scatter_a_list(context: Context, node: ir.Node) -> list[Value] | None:
    """A ScatterND whose indices are a matrix, with one position in each row."""
    op, (x, indices, updates) = context.op, operands(node)
    shape, index_shape = api.static_shape(x), api.static_shape(indices)
    if shape is None or index_shape is None or len(index_shape) == 2:
        return None
    count, depth = prod(index_shape[:-1]), index_shape[-1]
    rows = op.reshape(indices, [count, depth])
    return again(op, node, x, rows, op.reshape(updates, [count, *shape[depth:]]))


@fault(
    "ConvTranspose",
    api.FLOATS,
    "depthwise, with several outputs per channel, it can hang or kill the compiler",
)
def transposed_per_output(context: Context, node: ir.Node) -> list[Value] | None:
    """A depthwise ConvTranspose with several outputs per channel, on a copy of it for each."""
    op, (x, filter, *bias), groups = context.op, operands(node), attribute(node, "group", 1)
    channels, outputs, *window = api.static_shape(filter) or (0, 0)
    if groups == 1 or groups != channels or outputs == 1:
        return None
    copies = op.Gather(x, op.const(np.arange(channels).repeat(outputs), api.INT32), axis=1)
    filter = op.reshape(filter, [channels * outputs, 1, *window])
    return again(op, node, copies, filter, *bias, group=channels * outputs)


@fault(
    "ConvTranspose",
    api.FLOATS,
    "padding with dilation, a small input or a small filter can hang or kill the compiler",
)
def crop_after_transposed(context: Context, node: ir.Node) -> Value | None:
    """A ConvTranspose without its padding, and a Slice. The usual paddings are left alone."""
    x, filter, *_ = operands(node)
    pads, shape, window = attribute(node, "pads", ()), api.static_shape(x), api.static_shape(filter)
    if not any(pads) or shape is None or window is None or attribute(node, "output_shape"):
        return None
    count = len(pads) // 2
    before, after = pads[:count], pads[count:]
    axes = zip(before, after, window[2:], shape[2:], strict=True)
    is_dilated = max(attribute(node, "dilations", (1,))) > 1
    if not is_dilated and all(max(start, end) < taps <= size for start, end, taps, size in axes):
        return None
    return windows.crop_after_transposed(context, node)


@fault(
    "AveragePool",
    api.FLOATS,
    "a padded window that is as large as the input, or larger, does not compile",
)
def average_over_padding(context: Context, node: ir.Node) -> Value | None:
    """An AveragePool that counts its padding, over the share of each window that is input."""
    op, (x,) = context.op, operands(node)
    pads, window = attribute(node, "pads", ()), attribute(node, "kernel_shape")
    shape, result = api.static_shape(x), api.static_shape(node.outputs[0])
    if not any(pads) or shape is None or result is None:
        return None
    fits = all(taps < size for taps, size in zip(window, shape[2:], strict=True))
    if fits or attribute(node, "count_include_pad") or attribute(node, "ceil_mode"):
        return None
    count = len(window)
    strides, dilations = (attribute(node, key, (1,) * count) for key in ("strides", "dilations"))
    shares = []
    for axis, (size, positions) in enumerate(zip(shape[2:], result[2:], strict=True)):
        starts = np.arange(positions) * strides[axis] - pads[axis]
        taps = starts[:, None] + np.arange(window[axis]) * dilations[axis]
        shares.append(((taps >= 0) & (taps < size)).mean(1))
    (mean,) = again(op, node, movement.with_pads(op, x, pads), pads=None)
    return op.Div(mean, op.const(reduce(np.multiply.outer, shares), op.dtype(x)))
