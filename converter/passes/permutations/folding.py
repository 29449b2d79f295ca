"""Lets the weights around a permutation do its work, so that nothing has to move at run time.

    Conv(w) -> Relu -> permute          =>   Conv(w, filters reordered) -> Relu
    permute -> depthwise(v) -> Conv(w)  =>   depthwise(v, reordered) -> Conv(w, inputs reordered)

What is left of the permutation then moves whole runs of channels.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.traits import BROADCASTING, POOLS, UNARY
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.constants import can_derive, derive
from nnconv.converter.passes.framework import emit_before, set_operand
from nnconv.converter.passes.matching import (
    attribute,
    is_constant,
    operand,
    optional_operand,
    rank,
    sole_user,
    static_shape,
    use_count,
)
from nnconv.converter.passes.permutations.regions import Region, width

# Searching no further keeps the pass linear.
_FURTHEST = 16

_NORMALIZATIONS = frozenset({"BatchNormalization", "InstanceNormalization"})


class _Weights(NamedTuple):
    """An operand that has one entry for each channel, along `axis`."""

    node: ir.Node
    slot: int
    axis: int


def fold(op: Emitter, region: Region) -> bool:
    """Reorder what weights can be, and update the region's channels. Returns whether any were."""
    members, folded = set(region.nodes), False
    ends = np.concatenate([*region.results.values()])
    destination = np.argsort(ends)
    renumbered = np.arange(len(ends))
    # Reordering a producer's filters changes no sum, so it goes first.
    for source, channels in region.sources.items():
        order = np.argsort(destination[channels.start : channels.stop])
        if _is_ascending(order) or source.is_graph_output():
            continue
        weights = _upstream(source, region.axis)
        if weights and members.issuperset(source.consumers()) and _reorder(op, weights, order):
            renumbered[channels.start + order], folded = channels, True

    starts = [channels.start for channels in region.sources.values()]
    for result, old_numbers in region.results.items():
        numbers = region.results[result] = renumbered[old_numbers]
        # Sources stay in the order in which they first appear: joining them costs the same.
        owners = np.searchsorted(starts, numbers, "right")
        _, first, owner = np.unique(owners, return_index=True, return_inverse=True)
        order = np.lexsort((numbers, first[owner]))
        if not _is_ascending(order) and _reorder(op, _downstream(result, region.axis), order):
            region.results[result], folded = numbers[order], True
    return folded


def _is_ascending(order: Array) -> bool:
    return bool((order[1:] > order[:-1]).all())


def _reorder(op: Emitter, weights: list[_Weights] | None, order: Array) -> bool:
    if not weights or not all(can_derive(node.inputs[slot]) for node, slot, _ in weights):
        return False
    for node, slot, axis in weights:
        emit_before(op, node)
        take = partial(np.take, indices=order, axis=axis)
        set_operand(node, slot, derive(op, take, [operand(node, slot)]))
    return True


def _upstream(x: ir.Value, axis: int) -> list[_Weights] | None:
    """The weights that decide the order of the channels of `x`, and of nothing else."""
    weights: list[_Weights] = []
    for _ in range(_FURTHEST):
        node = x.producer()
        if node is None or node.domain or optional_operand(node, 0) is None:
            return None
        if (mixing := _mixing(node, axis, rank(x))) is not None:
            return weights + mixing[1]
        if node.op_type == "Transpose" and (perm := attribute(node, "perm")):
            axis = perm[axis]
        slot = int(len(node.inputs) == 2 and is_constant(node.inputs[0]))
        if (own := _channelwise(node, slot, axis)) is None:
            return None
        weights += own
        if sole_user(x := operand(node, slot)) is None:
            return None
    return None


def _downstream(result: ir.Value, result_axis: int) -> list[_Weights] | None:
    """The weights of all that can tell the order of the channels of `result`."""
    weights: list[_Weights] = []
    reached = [(result, result_axis)]
    for x, axis in reached:
        if x.is_graph_output() or len(reached) + use_count(x) > _FURTHEST:
            return None
        for node, slot in x.uses():
            if node.domain or node.graph is not x.graph:
                return None
            if slot == 0 and (mixing := _mixing(node, axis, rank(x))) is not None:
                weights.append(mixing[0])
            elif (own := _channelwise(node, slot, axis)) is not None:
                weights += own
                perm = attribute(node, "perm") if node.op_type == "Transpose" else None
                reached.append((node.outputs[0], list(perm).index(axis) if perm else axis))
            else:
                return None
    return weights


def _mixing(node: ir.Node, axis: int, axes: int | None) -> tuple[_Weights, list[_Weights]] | None:
    """For a node whose every output channel reads every input: the weights of each side."""
    if node.op_type in ("Conv", "ConvTranspose") and axis == 1:
        if attribute(node, "group", 1) != 1:
            return None
        inputs_axis = int(node.op_type == "Conv")
    elif node.op_type == "MatMul" and axis + 1 == axes and rank(node.inputs[1]) == 2:
        inputs_axis = 0
    elif node.op_type == "Gemm" and axis == 1 and not attribute(node, "transA", 0):
        inputs_axis = attribute(node, "transB", 0) and 1
    else:
        return None
    outputs = [_Weights(node, 1, 1 - inputs_axis)]
    if optional_operand(node, 2) is not None:
        if (bias := _broadcast(node, 2, axis_from_end=1)) is None:
            return None
        outputs += bias
    return _Weights(node, 1, inputs_axis), outputs


def _channelwise(node: ir.Node, slot: int, axis: int) -> list[_Weights] | None:
    """The weights of a node that keeps the channels of this operand apart. None if it does not."""
    x, kind = operand(node, slot), node.op_type
    axes, channels = rank(x), width(x, axis)
    if axes is None or not channels or len(node.outputs) != 1:
        return None
    if kind in BROADCASTING and len(node.inputs) == 2 and is_constant(node.inputs[1 - slot]):
        keeps_shape = rank(node.outputs[0]) == axes and width(node.outputs[0], axis) == channels
        return _broadcast(node, 1 - slot, axes - axis) if keeps_shape else None
    if slot != 0:
        return None
    if kind in UNARY or kind == "Cast" or (kind in POOLS and axis == 1):
        return []
    if kind == "Transpose" and "perm" in node.attributes:
        return []
    is_depthwise = kind == "Conv" and attribute(node, "group") == channels
    if axis == 1 and (is_depthwise or kind in _NORMALIZATIONS):
        keeps_shape = width(node.outputs[0], axis) == channels
        return _leading(node, range(1, len(node.inputs))) if keeps_shape else None
    return None


def _leading(node: ir.Node, slots: Iterable[int]) -> list[_Weights]:
    return [_Weights(node, slot, 0) for slot in slots if node.inputs[slot] is not None]


def _broadcast(node: ir.Node, slot: int, axis_from_end: int) -> list[_Weights] | None:
    """A broadcast operand, unless it is the same for all channels. None if that is not known."""
    if (shape := static_shape(node.inputs[slot])) is None:
        return None
    axis = len(shape) - axis_from_end
    return [_Weights(node, slot, axis)] if axis >= 0 and shape[axis] > 1 else []
