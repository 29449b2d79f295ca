"""Folds padding with zeros into the convolutions that read it.

x -> Pad(1) -> Conv(pads=0)     =>     x -> Conv(pads=1)

A pool is left alone: it ignores its own padding, but not zeros in its operand.
"""

import numpy as np
import onnx_ir as ir

from nnconv.converter.passes.framework import Context, set_operand, walk
from nnconv.converter.passes.matching import (
    attribute,
    ints,
    operand,
    optional_operand,
    producer,
    rank,
    small_constant,
    static_shape,
)


def fold_padding(context: Context) -> int:
    return sum(map(_fold, walk(context.op, "Pad")))


def pads_with_zeros(node: ir.Node) -> bool:
    filler = optional_operand(node, 2)
    value = attribute(node, "value", 0) if filler is None else small_constant(filler, 1)
    return value is not None and not np.any(value) and attribute(node, "mode") in (None, "constant")


def zero_padding(node: ir.Node) -> list[tuple[int, int]] | None:
    """The number of zeros that a Pad puts before and after each axis."""
    count, pads = rank(node.inputs[0]) or 0, ints(node, "pads", 1)
    axes = ints(node, "axes", 3, range(count))
    if not count or not pads or min(pads) < 0 or axes is None or not pads_with_zeros(node):
        return None
    listed = {axis % count: (pads[i], pads[i + len(axes)]) for i, axis in enumerate(axes)}
    return [listed.get(axis, (0, 0)) for axis in range(count)]


def _fold(node: ir.Node) -> bool:
    padding, padded = zero_padding(node), node.outputs[0]
    if padding is None or any(map(any, padding[:2])) or padded.is_graph_output():
        return False
    extra = [sides[end] for end in (0, 1) for sides in padding[2:]]
    folded = [(conv, not index and _with_padding(conv, extra)) for conv, index in padded.uses()]
    if not all(pads for _, pads in folded):
        return False
    for conv, pads in folded:
        conv.attributes.pop("auto_pad", None)
        conv.attributes["pads"] = ir.AttrInt64s("pads", pads or ())
        set_operand(conv, 0, operand(node, 0))
    return True


def _with_padding(conv: ir.Node, extra: list[int]) -> list[int] | None:
    if not producer(conv.outputs[0], "Conv") or "SAME" in attribute(conv, "auto_pad", ""):
        return None
    kernel = (static_shape(conv.inputs[1]) or ())[2:]
    dilations = attribute(conv, "dilations", [1] * len(kernel))
    reach = [(size - 1) * step for size, step in zip(kernel, dilations, strict=False)] * 2
    pads = [a + b for a, b in zip(attribute(conv, "pads", [0] * len(extra)), extra, strict=True)]
    # Not every kernel copes with a window that lies wholly in the padding.
    return pads if reach and all(a <= b for a, b in zip(pads, reach, strict=True)) else None
