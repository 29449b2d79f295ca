"""Drops the channels that training has switched off.

Weight decay leaves small networks with channels whose weights are 0, or 1e-30, both in the
convolutions that write them and in those that read them.

Conv(32 out, 20 dead) -> Relu -> depthwise Conv -> Conv(32 in)
=>   Conv(16 out) -> Relu -> depthwise Conv -> Conv(16 in)
"""

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Context
from nnconv.plugins.backends.ort.forms.blocks import whole_blocks
from nnconv.plugins.backends.ort.forms.channel_regions import (
    Region,
    image_channels,
    is_dense,
    regions,
    select_channels,
)

# Of a filter's largest weight. float32 rounds away all that is below 6e-8 of a sum.
_NEGLIGIBLE = 2.0**-60
# Larger filters are not read while converting.
_MOST_WEIGHTS = 1 << 18


def drop_dead_channels(context: Context) -> int:
    # A weight of 0 passes a NaN on.
    if not (context.may_change.nan and context.may_change.tails):
        return 0
    changes = 0
    for region in regions(context, stays=lambda channels: False):
        live = _live_channels(region)
        count = whole_blocks(max(int(live.sum()), 1))
        if count < len(live) and context.choose("dead_channels", ["kept", "dropped"]) == "dropped":
            kept = np.sort(np.argsort(~live, stable=True)[:count])
            select_channels(context.op, region, dict.fromkeys(region.values, kept))
            changes += 1
    return changes


def _live_channels(region: Region) -> api.Array:
    live = np.zeros(image_channels(next(iter(region.values))), bool)
    if any(node.op_type == "Pad" for node in region.nodes):
        return ~live
    for conv in filter(is_dense, region.nodes):
        weights = None if live.all() else api.small_constant(conv.inputs[1], _MOST_WEIGHTS)
        if weights is None or not np.isfinite(weights).all():
            return np.ones_like(live)
        matters = np.abs(weights) > _NEGLIGIBLE * np.abs(weights).max(initial=0)
        if conv.outputs[0] in region.values:
            live |= matters.any((1, 2, 3))
        if conv.inputs[0] in region.values:
            live |= matters.any((0, 2, 3))
    return live
