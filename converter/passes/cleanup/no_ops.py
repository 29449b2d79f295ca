"""Removes operators that give back their operand, bit for bit.

x -> Mul(1) -> Reshape(same) -> Relu     =>     x -> Relu

`x + 0` stays, because it turns -0.0 into 0.0.
"""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from nnconv.converter.passes.framework import Context, can_become_output, for_each
from nnconv.converter.passes.matching import (
    either_way,
    ints,
    operand,
    optional_operand,
    producer,
    rank,
    same_shape,
    small_constant,
    use_count,
)


def _when(test: Callable[[ir.Node], object]) -> Callable[[ir.Node], ir.Value | None]:
    return lambda node: node.inputs[0] if test(node) else None


def _keeps_shape(node: ir.Node) -> bool:
    return same_shape(operand(node, 0), node.outputs[0])


def _slices_nothing(node: ir.Node) -> bool:
    return _keeps_shape(node) and min(ints(node, "steps", 4, [1]) or [0]) > 0


def _pads_nothing(node: ir.Node) -> bool:
    pads = ints(node, "pads", 1)
    return pads is not None and not any(pads)


def _drops_nothing(node: ir.Node) -> bool:
    masked = any(use_count(x) or x.is_graph_output() for x in node.outputs[1:])
    return not masked and optional_operand(node, 2) is None


def _cast_source(node: ir.Node) -> ir.Value | None:
    """The operand of a cast to its own type, or of a cast to a wider type and back."""
    x, wanted = operand(node, 0), node.outputs[0].dtype
    if wanted is None or x.dtype is None:
        return None
    if x.dtype == wanted:
        return x
    first = producer(x, "Cast")
    if first is None or operand(first, 0).dtype != wanted:
        return None
    narrow, wide = wanted.numpy(), x.dtype.numpy()
    if narrow.kind == "b":
        return first.inputs[0] if wide.kind in "iu" or x.dtype == ir.DataType.FLOAT else None
    widens = narrow.kind == wide.kind != "V" and 1 < wide.itemsize > narrow.itemsize
    return first.inputs[0] if widens else None


def _unless_neutral(neutral: float, commutes: bool) -> Callable[[ir.Node], ir.Value | None]:
    def unchanged(node: ir.Node) -> ir.Value | None:
        for x, other in either_way(node)[: 1 + commutes]:
            number = small_constant(other, 1)
            if number is None or not number.size or number.item() != neutral:
                continue
            same_sign = number.dtype.kind in "iu" or np.signbit(neutral) == np.signbit(
                number.item()
            )
            if same_sign and number.ndim <= (rank(x) or 0):
                return x
        return None

    return unchanged


_UNCHANGED: dict[str, Callable[[ir.Node], ir.Value | None]] = {
    "Add": _unless_neutral(-0.0, commutes=True),
    "Cast": _cast_source,
    "Div": _unless_neutral(1, commutes=False),
    "Dropout": _when(_drops_nothing),
    "Identity": lambda node: node.inputs[0],
    "Mul": _unless_neutral(1, commutes=True),
    "Pad": _when(_pads_nothing),
    "Slice": _when(_slices_nothing),
    "Split": _when(lambda node: len(node.outputs) == 1),
    "Sub": _unless_neutral(0.0, commutes=False),
    **dict.fromkeys(("Concat", "Max", "Min", "Sum"), _when(lambda node: len(node.inputs) == 1)),
    **dict.fromkeys(("Expand", "Flatten", "Reshape", "Tile"), _when(_keeps_shape)),
}


@for_each(*_UNCHANGED)
def remove_no_ops(context: Context, node: ir.Node) -> ir.Value | None:
    x = _UNCHANGED[node.op_type](node)
    if x is None:
        return None
    # For an output, this node is as good as an Identity.
    needed = node.outputs[0].is_graph_output() and not can_become_output(x)
    return None if needed and x in node.inputs else x
