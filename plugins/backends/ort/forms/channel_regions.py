"""Finds the tensors between convolutions that share their channels, and changes the channels."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, affine, attribute, dims, operand, traits
from nnconv.plugins.backends.ort.forms.blocks import BLOCK, POOLS, averages_image, is_depthwise

# Padding between two widths becomes a 1x1 convolution, whose cost grows with their product.
_WIDEST_PADDED = 128

image_channels = api.images.image_channels


@dataclass
class Region:
    """Tensors whose channels have to change together, and every node that writes or reads one."""

    values: dict[ir.Value, None] = field(default_factory=dict)
    nodes: dict[ir.Node, None] = field(default_factory=dict)
    closed: bool = True
    """Whether all those nodes can follow."""


def regions(context: Context, stays: Callable[[int], bool]) -> Iterator[Region]:
    """Each closed region that a convolution writes. It ends at any count of channels that stays."""
    seen: set[ir.Value] = set()
    for conv in api.walk(context.op, "Conv"):
        if (seed := conv.outputs[0]) not in seen and image_channels(seed) > BLOCK:
            region = _grow(context, seed, stays)
            seen.update(region.values)
            if region.closed and region.values:
                yield region


def is_dense(node: ir.Node) -> bool:
    return node.op_type == "Conv" and not is_depthwise(node)


def _grow(context: Context, seed: ir.Value, stays: Callable[[int], bool]) -> Region:
    region, pending = Region(), [seed]
    while pending:
        x = pending.pop()
        if x in region.values or (image_channels(x) and stays(image_channels(x))):
            continue
        region.values[x] = None
        region.closed &= image_channels(x) > BLOCK and not x.is_graph_output()
        for node in (x.producer(), *x.consumers()):
            if node in region.nodes:
                continue
            linked = _linked(context, node) if node and node.graph is context.graph else None
            if node is None or linked is None:
                region.closed = False
            else:
                region.nodes[node] = None
                pending += linked
    return region


def _linked(context: Context, node: ir.Node) -> list[ir.Value] | None:
    """The tensors whose channels a node ties together, or None if it cannot follow."""
    if node.domain or len(node.outputs) > 1 or api.optional_operand(node, 0) is None:
        return None
    x, result, kind = operand(node, 0), node.outputs[0], node.op_type
    parameters = [y for y in node.inputs[1:] if y is not None]
    if kind in traits.BROADCASTING:
        images = [y for y in node.inputs if y is not None and not api.is_constant(y)]
        constants = [y for y in node.inputs if y is not None and api.is_constant(y)]
        fits = all(image_channels(y) == image_channels(result) for y in images)
        fits &= all(affine.per_channel(y, result) is not None for y in constants)
        return [*images, result] if fits else None
    if not api.can_derive(*parameters):
        return None
    if kind == "Conv" and api.images.filter_shape(node) and attribute(node, "group", 1) == 1:
        return []
    if kind == "Conv":
        follows = is_depthwise(node)
    elif kind == "Pad":
        # The zeros that it adds are made by multiplying.
        follows = context.may_change.nan and _appends_channels(node)
    elif kind == "Resize":
        scales = api.small_constant(api.optional_operand(node, 2))
        follows = scales is not None and scales.size == 4 and scales[1] == 1
        follows &= "axes" not in node.attributes
    else:
        follows = (
            kind in traits.UNARY or kind in (*POOLS, "BatchNormalization") or averages_image(node)
        )
    return [x, result] if follows else None


def _appends_channels(node: ir.Node) -> bool:
    match api.padding.zero_padding(node):
        case [(0, 0), (0, _), (0, 0), (0, 0)]:
            return image_channels(node.outputs[0]) <= _WIDEST_PADDED
    return False


def select_channels(op: api.Emitter, region: Region, sources: Mapping[ir.Value, api.Array]) -> None:
    """Make each tensor hold the old channels that `sources` lists. Pads are left to the caller."""
    for node in region.nodes:
        api.emit_before(op, node)
        read, written = sources.get(operand(node, 0)), sources.get(node.outputs[0])
        if read is not None and is_dense(node):
            _share_weights(op, node, read)
        if written is None:
            continue
        if node.op_type == "Conv" and attribute(node, "group", 1) > 1:
            node.attributes["group"] = ir.AttrInt64("group", len(written))
        if node.op_type in ("BatchNormalization", "Conv"):
            _copy_parameters(op, node, written)
        elif node.op_type in traits.BROADCASTING:
            _copy_constants(op, node, written)
    for x, channels in sources.items():
        sizes = dims(x) or ()
        x.shape = ir.Shape([sizes[0], len(channels), *sizes[2:]], frozen=True)


def _copy_parameters(op: api.Emitter, node: ir.Node, sources: api.Array) -> None:
    for index, x in enumerate(node.inputs):
        if index and x is not None:
            shape = (len(sources), *(api.static_shape(x) or ())[1:])
            api.set_operand(node, index, api.derive(op, lambda data: data[sources], [x], shape))


def _copy_constants(op: api.Emitter, node: ir.Node, sources: api.Array) -> None:
    for index, x in enumerate(node.inputs):
        data = api.small_constant(x, image_channels(node.outputs[0]))
        if data is not None and data.size > 1:
            api.set_operand(node, index, op.const(data.take(sources, axis=-3)))


def _share_weights(op: api.Emitter, conv: ir.Node, sources: api.Array) -> None:
    """Copies of one channel each get their part of its weight."""
    shares = (1 / np.bincount(sources)[sources]).astype(np.float32).reshape(-1, 1, 1)
    outputs, _, *window = api.static_shape(conv.inputs[1]) or ()

    def shared(weights: api.Array) -> api.Array:
        wide = weights[:, sources]
        wide *= shares
        return wide

    api.set_operand(
        conv, 1, api.derive(op, shared, [operand(conv, 1)], (outputs, len(sources), *window))
    )
