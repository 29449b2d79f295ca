"""Keeps the meaning of small and large constants that float16 cannot hold.

    x / (d + 1e-9)        =>    x / Where(d + 1e-9 == 0, 6e-5, d + 1e-9)
    log(d + 1e-9)         =>    Where(d + 1e-9 == 0, -20.7, log(d + 1e-9))

In float32 the condition never holds. In float16 the epsilon is 0, and it holds where `d` is 0.
"""

import math

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.passes.constants import can_derive, derive
from nnconv.converter.passes.framework import again, replace
from nnconv.converter.passes.matching import attribute, operand, producer, scalar
from nnconv.converter.passes.precision.bounds import extremes
from nnconv.converter.passes.precision.limits import LARGEST, SMALLEST_NORMAL, VANISHES
from nnconv.converter.passes.precision.nodes import REARRANGING, epsilon, float32_nodes, is_zero


def repair_epsilons(op: Emitter) -> int:
    changes = 0
    for node in float32_nodes(op, "Div", "Log", "Pow", "Reciprocal"):
        index = int(node.op_type == "Div")
        x = operand(node, index)
        least = _vanished_floor(x)
        if least is None or (node.op_type == "Pow" and (scalar(node.inputs[1], x) or 0) >= 0):
            continue
        vanished, operands = is_zero(op, x), [*node.inputs]
        operands[index] = op.Where(vanished, max(least, SMALLEST_NORMAL), x)
        (result,) = again(op, node, *operands)
        if node.op_type == "Log":
            result = op.Where(vanished, math.log(least), result)
        replace(op, node, [result])
        changes += 1
    return changes


def _vanished_floor(x: Value) -> float | None:
    """The least that `x` is in float32, if it owes that to an epsilon that is 0 in float16."""
    power = 1.0
    while node := producer(x, *REARRANGING, "Sqrt"):
        x, power = operand(node, 0), power / 2 if node.op_type == "Sqrt" else power
    floor = epsilon(x)
    return floor.size**power if floor and 0 < floor.size <= VANISHES else None


def repair_batch_norms(op: Emitter) -> int:
    """A variance is a square, so it can leave the range while the scale that it makes is in it."""
    changes = 0
    for node in float32_nodes(op, "BatchNormalization"):
        if not node.outputs[1:] and (result := _with_unit_variance(op, node)) is not None:
            replace(op, node, [result])
            changes += 1
    return changes


def _with_unit_variance(op: Emitter, node: ir.Node) -> Value | None:
    x, scale, bias, mean, variance = (operand(node, index) for index in range(5))
    small = attribute(node, "epsilon", 1e-5)
    if not can_derive(scale, variance):
        return None
    low, high = extremes(variance)
    if high <= LARGEST and low + small >= SMALLEST_NORMAL / 16:
        return None
    gain = derive(op, lambda g, v: g / np.sqrt(v.astype(np.float64) + small), [scale, variance])
    half = derive(op, lambda v: np.full_like(v, 0.5), [variance])
    return again(op, node, x, gain, bias, mean, half, epsilon=0.5)[0]
