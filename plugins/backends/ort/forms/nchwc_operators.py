"""Writes what lies between convolutions so that it stays in their blocked layout.

With `D(c)` a depthwise 1x1 convolution that multiplies each channel by `c`:

PRelu(x, a)                    =>     Relu(x) + D(-a)(Relu(D(-1)(x)))
                               or     x + D(1 - a)(Relu(D(-1)(x))), which cancels but is shorter
x * c + d                      =>     D(c)(x), with the bias d
Clip(x + y)                    =>     Clip(D(1)(x + y)), which is one kernel
Conv(x) + Pad(y)               =>     Conv(x) + D(1)(Pad(y))
x * gate[N, C, 1, 1]           =>     x * Resize(gate)
ReduceMean(x, [2, 3])          =>     GlobalAveragePool(x)
"""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, affine, attribute, dims, images, operand, producer
from nnconv.plugins.backends.ort.forms.blocks import (
    BLOCK,
    POOLS,
    SMALL_BLOCK,
    averages_image,
    channelwise,
    is_aligned,
    runs_blocked,
)

type Blocked = set[ir.Value | None]

_FIRST_RESIZE_OPSET = 11
_BLOCKED_ACTIVATIONS = ("Gelu", "HardSigmoid", "HardSwish", "Relu", "Sigmoid", "Tanh")
_BLOCKED_ONLY_WHEN_FUSED = ("Clip", "LeakyRelu")


def keep_nchwc(context: Context) -> int:
    blocked: Blocked = set()
    changes = 0
    for node in api.walk(context.op):
        if node.op_type not in ("Conv", "PRelu", *POOLS) and blocked.isdisjoint(node.inputs):
            continue
        image = operand(node, 0) if node.op_type == "ReduceMean" else node.outputs[0]
        rules = _RULES.get(node.op_type, ()) if is_aligned(image) else ()
        changes += any(rule(context, node, blocked) for rule in rules)
        if node.graph is not None and _is_blocked(node, blocked):
            blocked.add(node.outputs[0])
    return changes


def _is_blocked(node: ir.Node, blocked: Blocked) -> bool:
    """Whether the runtime will compute a node's result in the blocked layout."""
    x, result = api.optional_operand(node, 0), node.outputs[0]
    if x is None:
        return False
    match node.op_type:
        case "Conv":
            return runs_blocked(node)
        case "Add" | "Mul" | "Sum":
            return blocked.issuperset(node.inputs) and all(
                dims(y) == dims(result) for y in node.inputs
            )
        case "Concat":
            aligned = all(
                y in blocked and images.image_channels(y) % BLOCK == 0 for y in node.inputs
            )
            return aligned and attribute(node, "axis") == 1
        case name if name in POOLS:
            return images.image_channels(x) >= BLOCK and images.image_channels(x) % BLOCK == 0
        case name if name in _BLOCKED_ONLY_WHEN_FUSED:
            return x in blocked and _is_fused(x)
    return x in blocked and node.op_type in ("BatchNormalization", "Resize", *_BLOCKED_ACTIVATIONS)


def _is_fused(x: ir.Value) -> bool:
    """Whether the one node that reads `x` can become part of the convolution that writes it."""
    return producer(x, "Conv") is not None and api.sole_user(x) is not None


def _wanted(context: Context, construct: str) -> bool:
    return context.choose(construct, ["plain", "blocked"]) == "blocked"


def _prelu(context: Context, node: ir.Node, blocked: Blocked) -> bool:
    op, x = context.op, operand(node, 0)
    slope = affine.per_channel(operand(node, 1), x)
    # An infinite slope would meet a 0.
    if slope is None or not np.isfinite(slope).all():
        return False
    if x not in blocked and math.prod(api.static_shape(x) or [api.SMALL]) < api.SMALL:
        return False
    if not _wanted(context, "channel_prelu"):
        return False
    below = op.Relu(channelwise(op, x, -1))
    x = x if x in blocked else channelwise(op, x, 1)
    if context.may_change.tails and context.may_change.nan:
        result = op.Add(channelwise(op, below, 1 - slope), x)
    else:
        result = op.Add(channelwise(op, below, -slope), op.Relu(x))
    api.replace(op, node, [result])
    blocked.add(result)
    return True


def _scale_and_shift(context: Context, node: ir.Node, blocked: Blocked) -> bool:
    run = affine.run_from(node) if context.may_change.rounding else None
    last = run and run.result.producer()
    if run is None or last is None or not _wanted(context, "channel_scale"):
        return False
    api.replace(context.op, last, [result := channelwise(context.op, run.x, run.scale, run.shift)])
    blocked.add(result)
    return True


def _activation(context: Context, node: ir.Node, blocked: Blocked) -> bool:
    x = operand(node, 0)
    bounds_known = all(y is None or api.is_constant(y) for y in node.inputs[1:])
    if not context.may_change.signed_zeros or _is_fused(x) or not bounds_known:
        return False
    return _wanted(context, "lone_activation") and _block_operand(context, node, x, blocked)


def _residual(context: Context, node: ir.Node, blocked: Blocked) -> bool:
    """One plain operand would keep this sum, and every later one on its trunk, from fusing."""
    for branch, trunk in api.either_way(node):
        if trunk in blocked or api.is_constant(trunk) or not api.same_shape(branch, trunk):
            continue
        if _is_fused(branch) and not node.outputs[0].is_graph_output():
            return _wanted(context, "residual") and _block_operand(context, node, trunk, blocked)
    return False


def _block_operand(context: Context, node: ir.Node, x: ir.Value, blocked: Blocked) -> bool:
    api.set_operand(node, node.inputs.index(x), copy := channelwise(context.op, x, 1))
    blocked.add(copy)
    return True


def _gate(context: Context, node: ir.Node, blocked: Blocked) -> bool:
    """Mul stays blocked only if its operands have one shape."""
    op = context.op
    for x, gate in api.either_way(node):
        sizes = dims(x) or ()
        if x not in blocked or api.is_constant(gate) or dims(gate) != (*sizes[:2], 1, 1):
            continue
        known = sizes[0] is not None and all(isinstance(size, int) for size in sizes[2:])
        can_block = gate in blocked or context.may_change.signed_zeros
        if not known or sizes[2:] == (1, 1) or not can_block:
            continue
        if op.opset < _FIRST_RESIZE_OPSET or not _wanted(context, "channel_gate"):
            continue
        source = gate if gate in blocked else channelwise(op, gate, 1)
        spread = images.repeat_pixels(op, source, op.const([1, 1, *sizes[2:]], api.FLOAT32))
        spread.shape = x.shape
        api.set_operand(node, node.inputs.index(gate), spread)
        blocked.add(spread)
        return True
    return False


def _global_mean(context: Context, node: ir.Node, blocked: Blocked) -> bool:
    op, x = context.op, operand(node, 0)
    fits = averages_image(node) and images.image_channels(x) % SMALL_BLOCK == 0
    if not (fits and _wanted(context, "global_mean")):
        return False
    blocked.add(mean := op.GlobalAveragePool(x))
    api.replace(op, node, [mean if attribute(node, "keepdims", 1) else op.Flatten(mean)])
    return True


_RULES: dict[str, list[Callable[[Context, ir.Node, Blocked], bool]]] = {
    **{name: [_scale_and_shift] for name in affine.OPERATORS},
    **{name: [_activation] for name in _BLOCKED_ONLY_WHEN_FUSED},
    "Add": [_scale_and_shift, _residual],
    "Mul": [_scale_and_shift, _gate],
    "PRelu": [_prelu],
    "ReduceMean": [_global_mean],
}
