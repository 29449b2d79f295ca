"""Finds the sizes that ONNX's inference gives as one number, and runtimes as another.

Resize of 10 by 0.7            ONNX: 6, in float64            runtimes: 7, in float32
A pool with ceil_mode          before opset 22, ONNX also counts a window that starts in padding
Slice of a named size          at opset 10, ONNX gives the part the name of the whole
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir


def undisputed(node: ir.Node, inferred: ir.Shape | None) -> ir.Shape | None:
    """The inferred shape of a node's output, with each disputed size unknown."""
    x = node.inputs[0] if node.op_type in _FINDERS and not node.domain else None
    if x is None or x.shape is None or inferred is None or len(inferred) != len(x.shape):
        return inferred
    axes = set(_FINDERS[node.op_type](node, x.shape, inferred))
    if not axes:
        return inferred
    return ir.Shape([None if axis in axes else size for axis, size in enumerate(inferred.dims)])


def _pooled(node: ir.Node, before: ir.Shape, after: ir.Shape) -> Iterator[int]:
    if not node.attributes.get_int("ceil_mode", 0):
        return
    strides = node.attributes.get_ints("strides") or [1] * len(before)
    pads = node.attributes.get_ints("pads") or [0] * len(before)
    for axis, stride, pad in zip(range(2, len(before)), strides, pads, strict=False):
        size, windows = before[axis], after[axis]
        if (
            isinstance(size, int)
            and isinstance(windows, int)
            and (windows - 1) * stride >= size + pad
        ):
            yield axis


def _resized(node: ir.Node, before: ir.Shape, after: ir.Shape) -> Iterator[int]:
    # The scales were an attribute, then the second operand, and are now the third.
    operand = node.inputs[1:3][-1] if node.inputs[1:] else None
    tensor = None if operand is None else operand.const_value
    scales = node.attributes.get_floats("scales", ()) if tensor is None else tensor.numpy().flat
    axes = node.attributes.get_ints("axes") or range(len(before))
    for axis, scale in zip(axes, scales, strict=False):
        size = before[axis]
        if isinstance(size, int) and after[axis] != np.floor(np.float32(size) * np.float32(scale)):
            yield axis % len(before)


def _sliced(node: ir.Node, before: ir.Shape, after: ir.Shape) -> Iterator[int]:
    if len(node.inputs) == 1:  # before opset 10
        return
    operands = (*node.inputs, None, None, None)[1:4]
    starts, _, axes = (None if x is None else x.const_value for x in operands)
    count = len(before) if starts is None or operands[2] else starts.size
    for axis in range(count) if axes is None else map(int, axes.numpy().flat):
        size = before[axis]
        if not isinstance(size, int) and size.value is not None and after[axis] == size:
            yield axis % len(before)


_FINDERS = {
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _pooled),
    **dict.fromkeys(("Resize", "Upsample"), _resized),
    "Slice": _sliced,
}
