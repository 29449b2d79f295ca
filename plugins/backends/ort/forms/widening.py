"""Widens the tensors between convolutions to whole blocks of channels, where a count that misses
the block size would push an operator out of the blocked layout.

Conv(58 out) -> Relu -> depthwise Conv -> Conv(58 in)
=>   Conv(64 out) -> Relu -> depthwise Conv -> Conv(64 in)

Each extra channel is a copy of a real one, and the convolutions that read the two give each half
its weight. Unlike channels of zeros, copies never multiply an infinity by 0.
"""

from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, affine, attribute, dims, operand, traits
from nnconv.plugins.backends.ort.forms.blocks import (
    ALIGNMENT,
    BLOCK,
    POOLS,
    averages_image,
    channelwise,
    is_depthwise,
    whole_blocks,
)

# Padding between two widths becomes a 1x1 convolution, whose cost grows with their product.
_WIDEST_PADDED = 128

image_channels = api.images.image_channels


@dataclass
class Region:
    """Tensors that have to be widened together, and every node that writes or reads one."""

    values: dict[ir.Value, None] = field(default_factory=dict)
    nodes: dict[ir.Node, None] = field(default_factory=dict)
    closed: bool = True
    """Whether all those nodes can follow."""


def widen_channels(context: Context) -> int:
    seen: set[ir.Value] = set()
    changes = 0
    for conv in api.walk(context.op, "Conv"):
        seed = conv.outputs[0]
        if seed in seen or not _can_widen(seed):
            continue
        region = _grow(context, seed)
        seen.update(region.values)
        if not (region.closed and any(map(_leaves_blocks, region.nodes))):
            continue
        if (
            context.choose("channels", ["plain", "blocked"], count=image_channels(seed))
            == "blocked"
        ):
            _widen(context.op, region)
            changes += 1
    return changes


def _can_widen(x: ir.Value) -> bool:
    return image_channels(x) > BLOCK and image_channels(x) % BLOCK > 0


def _grow(context: Context, seed: ir.Value) -> Region:
    region, pending = Region(), [seed]
    while pending:
        x = pending.pop()
        if x in region.values or (image_channels(x) and image_channels(x) % BLOCK == 0):
            continue
        region.values[x] = None
        region.closed &= _can_widen(x) and not x.is_graph_output()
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
    """The tensors whose channels a node ties together, or None if it cannot be widened."""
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


def _leaves_blocks(node: ir.Node) -> bool:
    channels = image_channels(node.inputs[0])
    if node.op_type == "Conv":
        return channels > BLOCK and channels % ALIGNMENT > 0
    return node.op_type in (*POOLS, "Pad", "ReduceMean")


def _sources(channels: int) -> api.Array:
    """For each widened channel, the real one that it holds: itself, or that a block earlier."""
    places = np.arange(whole_blocks(channels))
    return np.where(places < channels, places, places - BLOCK)


def _widen(op: api.Emitter, region: Region) -> None:
    channels = {x: image_channels(x) for x in region.values}
    for node in region.nodes:
        api.emit_before(op, node)
        read, written = channels.get(operand(node, 0)), channels.get(node.outputs[0])
        if node.op_type == "Conv" and not is_depthwise(node):
            if read:
                _share_weights(op, node, read)
            if written:
                _copy_parameters(op, node, written)
        elif written and node.op_type in ("BatchNormalization", "Conv"):
            _copy_parameters(op, node, written)
            if node.op_type == "Conv":
                node.attributes["group"] = ir.AttrInt64("group", whole_blocks(written))
        elif written and node.op_type in traits.BROADCASTING:
            _copy_constants(op, node, written)
    pads = {
        node: (image_channels(node.inputs[0]), image_channels(node.outputs[0]))
        for node in region.nodes
        if node.op_type == "Pad"
    }
    for x, count in channels.items():
        sizes = dims(x) or ()
        x.shape = ir.Shape([sizes[0], whole_blocks(count), *sizes[2:]], frozen=True)
    for node, counts in pads.items():
        api.emit_before(op, node)
        api.replace(op, node, [_padded(op, operand(node, 0), *counts)])


def _copy_parameters(op: api.Emitter, node: ir.Node, channels: int) -> None:
    sources = _sources(channels)
    for index, x in enumerate(node.inputs):
        if index and x is not None:
            shape = (len(sources), *(api.static_shape(x) or ())[1:])
            api.set_operand(node, index, api.derive(op, lambda data: data[sources], [x], shape))


def _copy_constants(op: api.Emitter, node: ir.Node, channels: int) -> None:
    for index, x in enumerate(node.inputs):
        data = api.small_constant(x, channels)
        if data is not None and data.size > 1:
            api.set_operand(node, index, op.const(data.take(_sources(channels), axis=-3)))


def _share_weights(op: api.Emitter, conv: ir.Node, channels: int) -> None:
    sources = _sources(channels)
    shares = (1 / np.bincount(sources)[sources]).astype(np.float32).reshape(-1, 1, 1)
    outputs, _, *window = api.static_shape(conv.inputs[1]) or ()

    def shared(weights: api.Array) -> api.Array:
        wide = weights[:, sources]
        wide *= shares
        return wide

    api.set_operand(
        conv, 1, api.derive(op, shared, [operand(conv, 1)], (outputs, len(sources), *window))
    )


def _padded(op: api.Emitter, x: ir.Value, before: int, after: int) -> ir.Value:
    """The widened form of `x` with zeros from channel `before` up to channel `after`."""
    sources = _sources(after)
    kept = sources < before
    if len(sources) == whole_blocks(before):
        return channelwise(op, x, kept)
    selection = (sources[:, None] == np.arange(whole_blocks(before))) & kept[:, None]
    return op.Conv(x, selection.astype(np.float32)[..., None, None], kernel_shape=[1, 1])
