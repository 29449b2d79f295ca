"""Recognises products with one-hot weights, which only pick channels."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.traits import RESHAPES
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.weights import StoredTensor
from nnconv.converter.passes.matching import (
    attribute,
    dims,
    is_constant,
    operand,
    optional_operand,
    producer,
    small_constant,
    sole_user,
    static_shape,
)
from nnconv.converter.passes.permutations.selection import Selection, same_size

_LARGEST_LOADED_FILTER_BYTES = 4 << 20


def one_hot_convolution(conv: ir.Node) -> Selection | None:
    shape, bias = static_shape(conv.inputs[1]), optional_operand(conv, 2)
    if shape is None or set(shape[2:]) != {1} or attribute(conv, "group", 1) != 1:
        return None
    if any(attribute(conv, "pads", ())) or set(attribute(conv, "strides", [1])) != {1}:
        return None
    if bias is not None and ((added := small_constant(bias)) is None or added.any()):
        return None
    channels = _hot_positions(operand(conv, 1), lambda filter: filter.reshape(shape[:2]))
    if channels is None:
        return None
    return _unwrapped(Selection(operand(conv, 0), conv.outputs[0], 1, channels))


def one_hot_product(matmul: ir.Node) -> Selection | None:
    x, matrix = operand(matmul, 0), operand(matmul, 1)
    is_exact = x.dtype is not None and x.dtype.is_integer()
    if not is_exact or not (shape := dims(x)) or len(static_shape(matrix) or ()) != 2:
        return None
    channels = _hot_positions(matrix, np.transpose)
    if channels is None:
        return None
    return _unwrapped(Selection(x, matmul.outputs[0], len(shape) - 1, channels))


def _hot_positions(weights: ir.Value, as_rows: Callable[[Array], Array]) -> Array | None:
    """Where each row has its 1, if all else is 0 and no two rows are alike."""
    tensor = weights.const_value
    if tensor is None or not is_constant(weights) or not tensor.size:
        return None
    # Nearly all weights show in their first few that they are not one-hot.
    if isinstance(tensor, StoredTensor):
        sample = StoredTensor(tensor.path, tensor.offset, tensor.dtype, [min(tensor.size, 16)])
        if not _is_binary(sample.numpy()):
            return None
    elif isinstance(tensor, ir.LazyTensor) and tensor.nbytes > _LARGEST_LOADED_FILTER_BYTES:
        return None
    data = tensor.numpy()
    if not _is_binary(data.flat[:16]) or not _is_binary(data):
        return None
    rows, positions = np.nonzero(hot := as_rows(data) == 1)
    is_one_hot = np.array_equal(rows, np.arange(len(hot))) and len(set(positions)) == len(hot)
    return positions if is_one_hot else None


def _is_binary(data: Array) -> bool:
    return bool(((data == 0) | (data == 1)).all())


def _unwrapped(found: Selection) -> Selection:
    """Step out of each pair of nodes that prepare the operand and undo that on the result."""
    while (before := producer(found.source, "Transpose", "Cast", *RESHAPES)) and (
        after := sole_user(found.result)
    ):
        axis = _outer_axis(before, after, found) if after.inputs[0] is found.result else None
        if axis is None:
            break
        found = Selection(operand(before, 0), after.outputs[0], axis, found.channels)
    return found


def _outer_axis(before: ir.Node, after: ir.Node, found: Selection) -> int | None:
    """The channels' axis outside the pair, if `after` undoes `before`."""
    source, result = operand(before, 0), after.outputs[0]
    if before.op_type == after.op_type == "Transpose":
        there: Sequence[int] = attribute(before, "perm", ())
        undone = there and list(np.argsort(there)) == list(attribute(after, "perm", ()))
        return there[found.axis] if undone else None
    if before.op_type == after.op_type == "Cast":
        narrow, wide = source.dtype, found.source.dtype
        is_byte = narrow in (ir.DataType.INT8, ir.DataType.UINT8) and result.dtype == narrow
        return found.axis if is_byte and wide == ir.DataType.FLOAT else None
    inner, outer, ending = dims(found.source), dims(source), dims(result)
    if before.op_type in RESHAPES and after.op_type in RESHAPES and inner and outer and ending:
        for axis, size in enumerate(outer):
            expected = (*outer[:axis], len(found.channels), *outer[axis + 1 :])
            if (
                size == inner[found.axis]
                and (ending == expected and None not in ending)
                and same_size(outer[axis + 1 :], inner[found.axis + 1 :])
            ):
                return axis
    return None
