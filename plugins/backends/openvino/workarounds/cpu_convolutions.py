"""Ways around the faults of the CPU plugin's convolutions."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, attribute, dims, operands, producer
from nnconv.plugins.backend import Faults, decompositions, movement, windows

fault = Faults(seen_in="OpenVINO 2026.5.1")


@fault(
    "Conv", api.FLOATS, "a 1x1 filter strides before it pads, and does neither if it is quantized"
)
def stride_after_padding(context: Context, node: ir.Node) -> list[Value] | None:
    """A 1x1 Conv that is two of strided, padded and quantized, as Pad, Slice and a plain one."""
    op, (x, filter, *bias) = context.op, operands(node)
    strides, pads = attribute(node, "strides", (1,)), attribute(node, "pads", ())
    window = attribute(node, "kernel_shape") or (api.static_shape(filter) or ())[2:]
    is_strided, is_quantized = max(strides) > 1, _is_dequantized(filter)
    if set(window) != {1} or is_strided + any(pads) + is_quantized < 2:
        return None
    if not is_strided:
        return [decompositions.pad_after_convolving(context, node)]
    count = len(strides)
    padded = movement.with_pads(op, x, pads) if any(pads) else x
    picked = op.Slice(padded, [0] * count, [api.INT64.max] * count, [*range(2, 2 + count)], strides)
    return again(op, node, picked, filter, *bias, strides=None, pads=None)


def _is_dequantized(x: Value) -> bool:
    moved = producer(x, "Transpose")
    return producer(moved.inputs[0] if moved else x, "DequantizeLinear") is not None


@fault("Conv", api.FLOATS, "a filter that meets only padding along the width crashes")
def pad_apart_if_unread(context: Context, node: ir.Node) -> list[Value] | None:
    """A Conv whose taps all miss the input's columns. A Max keeps the Pad from merging."""
    op, (x, filter, *bias), pads = context.op, operands(node), attribute(node, "pads", ())
    stride, gap = (attribute(node, key, (1,))[-1] for key in ("strides", "dilations"))
    width, taps, steps = ((dims(y) or (None,))[-1] for y in (x, filter, node.outputs[0]))
    if not (
        any(pads) and isinstance(width, int) and isinstance(taps, int) and isinstance(steps, int)
    ):
        return None
    left = pads[len(pads) // 2 - 1]
    columns = (step * stride + tap * gap - left for step in range(steps) for tap in range(taps))
    if any(0 <= column < width for column in columns):
        return None
    padded = movement.with_pads(op, x, pads)
    return again(op, node, op.Max(padded, padded), filter, *bias, pads=None)


@fault("Conv", api.FLOATS, "on AVX2, padding that is as wide as the window gives wrong sums")
def pad_apart_if_wide(context: Context, node: ir.Node) -> list[Value] | None:
    """A Conv with a column that is only padding. A Max keeps the Pad from merging.

    oneDNN's jit_avx2 kernel is then wrong. OpenVINO was seen to pick it for one input and one
    output channel at a stride of 1, but its choice is not documented, so no Conv is let off.
    """
    op, (x, *parameters), extents = context.op, operands(node), windows.extents_of(node)
    pads, earlier = attribute(node, "pads", ()), producer(x, "Pad")
    merged = [_of_width(pads), _of_width((earlier and api.ints(earlier, "pads", 1)) or ())]
    if not extents or max(map(sum, zip(*merged, strict=True))) < extents[-1]:
        return None
    padded = movement.with_pads(op, x, pads) if any(pads) else x
    return again(op, node, op.Max(padded, padded), *parameters, pads=None)


def _of_width(pads: list[int] | tuple[int, ...]) -> tuple[int, int]:
    return (pads[len(pads) // 2 - 1], pads[-1]) if pads else (0, 0)


@fault("Conv", api.FLOATS, "wrong for one input channel, a stride and a result that is one wide")
def one_column_unstrided(context: Context, node: ir.Node) -> Value | None:
    """A Conv of one channel whose result is one wide, as the first column at a stride of 1."""
    before, after = dims(node.inputs[0]) or (), dims(node.outputs[0]) or ()
    *others, stride = attribute(node, "strides", (1,))
    if before[1:2] != (1,) or after[-1:] != (1,) or stride == 1:
        return None
    if attribute(node, "auto_pad", "NOTSET").startswith("SAME"):  # whose padding would change
        return None
    (wide,) = again(context.op, node, *node.inputs, strides=[*others, 1])
    return context.op.Slice(wide, [0], [1], [-1])
