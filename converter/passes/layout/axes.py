"""The operators that work in any layout, and how to tell each that its axes have moved."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.traits import BROADCASTING, REDUCTIONS, UNARY
from nnconv.converter.passes.framework import set_ints, set_operand
from nnconv.converter.passes.layout.transposes import Permutation
from nnconv.converter.passes.matching import (
    attribute,
    ints,
    operand,
    optional_operand,
    rank,
    small_constant,
)

_PACKED = frozenset({ir.DataType.INT4, ir.DataType.UINT4, ir.DataType.FLOAT4E2M1})
_CHANNELS_LAST_SPATIAL_AXES = {1, 2}
CHANNELS_FIRST: Permutation = (0, 3, 1, 2)


class Mover(NamedTuple):
    """How one operator follows a change of layout."""

    move: Callable[[Emitter, ir.Node, Permutation], None] = lambda op, node, permutation: None
    """Rewrites its arguments for operands that have been transposed."""
    accepts: Callable[[ir.Node], object] = lambda node: True
    """Whether `move` can."""
    every_operand: bool = False
    """Whether all its operands have the layout, or only the first."""


def mover_for(node: ir.Node) -> Mover | None:
    mover = None if node.domain else _MOVERS.get(node.op_type)
    if mover is None:
        return None
    # Runtimes cannot be counted on to transpose packed types, or anything but tensors.
    for x in (*laid_out_operands(node, mover), *node.outputs):
        if x.shape is None or not isinstance(x.type, ir.TensorType) or x.dtype in _PACKED:
            return None
    return mover if mover.accepts(node) else None


def laid_out_operands(node: ir.Node, mover: Mover) -> Sequence[ir.Value]:
    return [operand(node, i) for i in range(len(node.inputs) if mover.every_operand else 1)]


def dropped_axes(node: ir.Node) -> list[int]:
    """The axes of its operand that a node's result lacks."""
    if attribute(node, "keepdims", 1):
        return []
    count = rank(node.inputs[0]) or 1
    listed = ints(node, "axes", 1) if node.op_type in REDUCTIONS else [attribute(node, "axis", 0)]
    return [axis % count for axis in listed or ()]


def _moved(axis: int, permutation: Permutation) -> int:
    return permutation.index(axis % len(permutation))


def _axis_attribute(default: int) -> Callable[[Emitter, ir.Node, Permutation], None]:
    def move(op: Emitter, node: ir.Node, permutation: Permutation) -> None:
        axis = _moved(attribute(node, "axis", default), permutation)
        node.attributes["axis"] = ir.AttrInt64("axis", axis)

    return move


def _move_reduction(op: Emitter, node: ir.Node, permutation: Permutation) -> None:
    axes = sorted(_moved(axis, permutation) for axis in ints(node, "axes", 1) or ())
    set_ints(op, node, "axes", 1, axes)


def _sliced_axes(node: ir.Node) -> list[int] | None:
    starts = ints(node, "starts", 1)
    return None if starts is None else ints(node, "axes", 3, range(len(starts)))


def _move_slice(op: Emitter, node: ir.Node, permutation: Permutation) -> None:
    axes = [_moved(axis, permutation) for axis in _sliced_axes(node) or ()]
    if "starts" in node.attributes:
        node.attributes["axes"] = ir.AttrInt64s("axes", axes)
    else:
        set_operand(node, 3, op.const(axes, operand(node, 1).dtype))


def _move_pad(op: Emitter, node: ir.Node, permutation: Permutation) -> None:
    if axes := ints(node, "axes", 3):
        set_ints(op, node, "axes", 3, (_moved(axis, permutation) for axis in axes))
    else:
        pads = ints(node, "pads", 1) or []
        moved = [pads[side + axis] for side in (0, len(permutation)) for axis in permutation]
        set_ints(op, node, "pads", 1, moved)


def _move_tile(op: Emitter, node: ir.Node, permutation: Permutation) -> None:
    repeats = ints(node, "repeats", 1) or []
    set_ints(op, node, "repeats", 1, (repeats[axis] for axis in permutation))


def _resize_amounts(node: ir.Node) -> int:
    """The position of the operand that says how much: the sizes if there are any, or the scales."""
    return len(node.inputs) - 1 if len(node.inputs) < 4 or node.inputs[3] is not None else 2


def _resizes_channels_last(node: ir.Node) -> bool:
    """Runtimes resize images only, and are fastest with the channels first."""
    x, result = operand(node, 0), node.outputs[0]
    cropping = attribute(node, "coordinate_transformation_mode") == "tf_crop_and_resize"
    if cropping or x.shape is None or result.shape is None or len(x.shape) != 4:
        return False
    if (axes := attribute(node, "axes")) is not None:
        return {axis % 4 for axis in axes} == _CHANNELS_LAST_SPATIAL_AXES
    position = _resize_amounts(node)
    amounts = small_constant(node.inputs[position])
    if amounts is None or amounts.size != 4:
        return False
    kept = [x.shape[0], x.shape[3]] if position == 3 else [1, 1]
    return bool(amounts[[0, 3]].tolist() == kept)


def _move_resize(op: Emitter, node: ir.Node, permutation: Permutation) -> None:
    position = _resize_amounts(node)
    if (axes := attribute(node, "axes")) is not None:
        set_ints(op, node, "axes", position, (_moved(axis, permutation) for axis in axes))
    elif (amounts := small_constant(node.inputs[position])) is not None:
        set_operand(node, position, op.const(amounts[list(permutation)]))


def _casts_inside(node: ir.Node) -> bool:
    """A model's integer input or output is best transposed on the float side of its cast."""
    ends = (operand(node, 0), node.outputs[0])
    return not any(
        (x.is_graph_input() or x.is_graph_output()) and x.dtype and not x.dtype.is_floating_point()
        for x in ends
    )


def _move_quantization(op: Emitter, node: ir.Node, permutation: Permutation) -> None:
    if rank(node.inputs[1]) == 1 and operand(node, 1).shape != (1,):
        _axis_attribute(1)(op, node, permutation)


_MOVERS: dict[str, Mover] = {
    **dict.fromkeys(UNARY, Mover()),
    **dict.fromkeys(BROADCASTING, Mover(every_operand=True)),
    **dict.fromkeys(REDUCTIONS, Mover(_move_reduction, lambda node: ints(node, "axes", 1))),
    **dict.fromkeys(("ArgMax", "ArgMin", "Split"), Mover(_axis_attribute(0))),
    **dict.fromkeys(
        ("QuantizeLinear", "DequantizeLinear"),
        Mover(
            _move_quantization,
            lambda node: rank(node.inputs[1]) in (0, 1) and not attribute(node, "block_size"),
        ),
    ),
    "Cast": Mover(accepts=_casts_inside),
    "Concat": Mover(_axis_attribute(0), every_operand=True),
    "Gather": Mover(_axis_attribute(0), lambda node: rank(node.inputs[1]) == 1),
    "Pad": Mover(
        _move_pad,
        lambda node: (
            ints(node, "pads", 1) and (optional_operand(node, 3) is None or ints(node, "axes", 3))
        ),
    ),
    "Resize": Mover(_move_resize, _resizes_channels_last),
    "Slice": Mover(_move_slice, _sliced_axes),
    "Tile": Mover(_move_tile, lambda node: ints(node, "repeats", 1)),
}
