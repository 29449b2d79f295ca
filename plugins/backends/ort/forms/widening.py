"""Widens the tensors between convolutions to whole blocks of channels, where a count that misses
the block size would push an operator out of the blocked layout.

Conv(58 out) -> Relu -> depthwise Conv -> Conv(58 in)
=>   Conv(64 out) -> Relu -> depthwise Conv -> Conv(64 in)

Each extra channel is a copy of a real one, and the convolutions that read the two give each half
its weight. Unlike channels of zeros, copies never multiply an infinity by 0.

The blocks are those of AVX2. With AVX-512 a convolution fills its own, and a pool on 24 channels
costs one reordering, whereas 32 channels would slow every convolution around it on AVX2.
"""

import numpy as np
import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, operand
from nnconv.plugins.backends.ort.forms.blocks import (
    ALIGNMENT,
    BLOCK,
    POOLS,
    SMALL_BLOCK,
    channelwise,
    whole_blocks,
)
from nnconv.plugins.backends.ort.forms.channel_regions import (
    image_channels,
    regions,
    select_channels,
)


def widen_channels(context: Context) -> int:
    op, changes = context.op, 0
    for region in regions(context, stays=lambda channels: channels % BLOCK == 0):
        counts = {x: image_channels(x) for x in region.values}
        sources = {x: _sources(count) for x, count in counts.items() if count % SMALL_BLOCK}
        pads = {
            node: (image_channels(node.inputs[0]), image_channels(node.outputs[0]))
            for node in region.nodes
            if node.op_type == "Pad"
        }
        if not (pads or (sources and any(map(_leaves_blocks, region.nodes)))):
            continue
        count = next(iter(counts.values()))
        if context.choose("channels", ["plain", "blocked"], count=count) == "plain":
            continue
        select_channels(op, region, sources)
        for node, (before, after) in pads.items():
            api.emit_before(op, node)
            api.replace(op, node, [_padded(op, operand(node, 0), before, after)])
        changes += 1
    return changes


def _leaves_blocks(node: ir.Node) -> bool:
    channels = image_channels(node.inputs[0])
    if node.op_type == "Conv":
        return channels > BLOCK and channels % ALIGNMENT > 0
    return node.op_type in (*POOLS, "ReduceMean")


def _sources(channels: int) -> api.Array:
    """For each widened channel, the real one that it holds: itself, or that a block earlier."""
    places = np.arange(whole_blocks(channels, SMALL_BLOCK))
    return np.where(places < channels, places, places - SMALL_BLOCK)


def _padded(op: api.Emitter, x: ir.Value, before: int, after: int) -> ir.Value:
    """The widened form of `x` with zeros from channel `before` up to channel `after`."""
    sources = _sources(after)
    kept = sources < before
    if len(sources) == (width := image_channels(x)):
        return channelwise(op, x, kept)
    selection = (sources[:, None] == np.arange(width)) & kept[:, None]
    return op.Conv(x, selection.astype(np.float32)[..., None, None], kernel_shape=[1, 1])
