"""Removes the channels that training left dead between two convolutions.

Conv -> activation -> depthwise Conv -> activation -> Conv(1x1)

A channel whose filter is all zeros is a constant from there on, and joins the last bias. One that
a later filter multiplies by zero need not be computed.
"""

import numpy as np
import onnx_ir as ir

from nnconv.plugins.api import (
    FLOAT32,
    Array,
    Context,
    Emitter,
    constant_of,
    derive,
    set_operand,
    sizes_of,
    sole_user,
    walk,
)
from nnconv.plugins.backends.web.forms.activations import bounds
from nnconv.plugins.backends.web.forms.convolution import Convolution

_FIRST_OPSET = 11


def remove_dead_channels(context: Context) -> int:
    if (
        not (context.may_change.nan and context.may_change.rounding)
        or context.op.opset < _FIRST_OPSET
    ):
        return 0
    chains = filter(None, map(_chain_from, walk(context.op, "Conv")))
    return sum(_prune(context.op, chain) for chain in chains)


def _chain_from(first: ir.Node) -> list[ir.Node] | None:
    """A dense convolution, the nodes that keep its channels apart, and a dense one after them."""
    conv = Convolution.of(first)
    if conv is None or conv.groups > 1:
        return None
    chain = [first]
    while node := sole_user(chain[-1].outputs[0], "Conv", "Relu", "Clip"):
        chain.append(node)
        if node.op_type != "Conv":
            if bounds(node) is None:
                break
        elif (conv := Convolution.of(node)) and conv.groups == 1:
            return chain if conv.is_pointwise else None
        elif conv is None or (conv.outputs, conv.inputs) != (conv.groups, 1):
            break
    return None


def _prune(op: Emitter, chain: list[ir.Node]) -> bool:
    *before, last = chain
    weights, bias = _parameters(last)
    constants = np.full(weights.shape[1], np.nan, np.float32)  # NaN where a channel varies
    for node in before:
        if limits := node.op_type != "Conv" and bounds(node):
            constants = constants.clip(*limits)
        else:
            filters, shift = _parameters(node)
            is_dead = ~filters.any(axis=(1, 2, 3)) | (constants == 0)
            constants = np.where(is_dead, shift, np.nan)
    is_constant = np.isfinite(constants)
    (kept,) = np.nonzero(~is_constant & weights.any(axis=(0, 2, 3)))
    if not 1 < len(kept) < len(constants):
        return False

    def keep(node: ir.Node, index: int, axis: int) -> None:
        if x := dict(enumerate(node.inputs)).get(index):
            shape = [len(kept) if at == axis else size for at, size in enumerate(sizes_of(x))]
            set_operand(node, index, derive(op, lambda data: data.take(kept, axis), [x], shape))

    shifts = weights[:, is_constant, 0, 0] * constants[is_constant].astype(np.float64)
    set_operand(last, 2, op.const(bias + shifts.sum(axis=1), FLOAT32))
    keep(last, 1, axis=1)
    for node in before:
        if node.op_type == "Conv":
            keep(node, 1, axis=0)
            keep(node, 2, axis=0)
            if node is not before[0]:
                node.attributes["group"] = ir.AttrInt64("group", len(kept))
        if (shape := node.outputs[0].shape) is not None:
            node.outputs[0].shape = ir.Shape([shape[0], len(kept), *shape[2:]])
    return True


def _parameters(conv: ir.Node) -> tuple[Array, Array]:
    weights, bias = map(constant_of, [*conv.inputs, None][1:3])
    assert weights is not None
    return weights, np.zeros(len(weights), np.float32) if bias is None else bias
