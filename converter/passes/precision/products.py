"""Reorders products and sums whose result can be in range while a step is not.

tanh(c * (x + 0.044715 x^3))    =>    the same of x clamped to 16, where tanh is 1 already
(q @ k) / 8                     =>    (q / 8) @ k
sum(x) / n                      =>    mean(x)
x * n / (n - 1)                 =>    x * (n / (n - 1))
x / 1e6                         =>    x * 1e-3 * 1e-3
"""

import math
from itertools import islice

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.framework import again, replace, set_operand
from nnconv.converter.passes.matching import is_constant, operand, producer, scalar, sole_user
from nnconv.converter.passes.patterns.scalars import linear_step, polynomial, scaled
from nnconv.converter.passes.precision.bounds import Bounds
from nnconv.converter.passes.precision.fills import is_mask
from nnconv.converter.passes.precision.limits import LARGEST, SMALLEST_NORMAL
from nnconv.converter.passes.precision.nodes import (
    epsilon,
    float32_nodes,
    maker,
    reduction,
)

# From these magnitudes on, float32's result is the function's limit.
_SATURATES = {"Erf": 8.0, "Sigmoid": 110.0, "Tanh": 16.0}
_POLYNOMIAL = ("Add", "Div", "Mul", "Neg", "Pow", "Sub")
_LONGEST_POLYNOMIAL = 12
_SHRINKS = 0.25


def repair_powers(op: Emitter) -> int:
    bounds, changes = Bounds(), 0
    for node in float32_nodes(op, *_SATURATES):
        argument = operand(node, 0)
        if (found := _as_polynomial(argument)) is None:
            continue
        x, terms = found
        degree, limit = len(terms) - 1, _SATURATES[node.op_type]
        shifted = (terms + np.eye(1, degree + 1)[0] * end for end in (-limit, limit))
        reach = max(np.abs(np.roots(each[::-1])).max() for each in shifted)
        clamp = 2.0 ** math.ceil(math.log2(reach))
        if clamp**degree <= LARGEST and bounds(x).peak > LARGEST ** (1 / degree):
            clamped = op.Min(op.Max(x, -clamp), clamp)
            set_operand(node, 0, _substituted(op, argument, {x: clamped}))
            changes += 1
    return changes


def _as_polynomial(value: Value) -> tuple[Value, Array] | None:
    """The nearest value that `value` is a polynomial of, with a square at least, and its terms."""
    candidates = [value]
    for x in islice(candidates, 2 * _LONGEST_POLYNOMIAL):
        terms = None if is_constant(x) else polynomial(value, x, _LONGEST_POLYNOMIAL)
        if terms is not None and terms[2:].any():
            return x, np.trim_zeros(terms, "b")
        if node := producer(x, *_POLYNOMIAL):
            candidates += [y for y in node.inputs if y and y not in candidates]
    return None


def _substituted(op: Emitter, value: Value, done: dict[Value, Value]) -> Value:
    if value not in done and not is_constant(value):
        node = maker(value)
        (done[value],) = again(op, node, *(_substituted(op, x, done) for x in node.inputs if x))
    return done.get(value, value)


def repair_products(op: Emitter) -> int:
    bounds, changes = Bounds(), 0
    for node in float32_nodes(op, "Div", "Mul"):
        if _is_scaling(node) and _is_scaling(sole_user(node.outputs[0])):
            continue
        rewrite = _rescaled if _is_scaling(node) else _masked_mean
        if (result := rewrite(op, node, bounds)) is not None:
            replace(op, node, [result])
            changes += 1
    return changes


def _is_scaling(node: ir.Node | None) -> bool:
    return node is not None and node.op_type in ("Div", "Mul") and linear_step(node) is not None


def _rescaled(op: Emitter, last: ir.Node, bounds: Bounds) -> Value | None:
    """For the last of a run of multiplications by numbers."""
    x, factor, numbers, rests = last.outputs[0], 1.0, [], []
    while _is_scaling(node := x.producer()) and (node is last or sole_user(x)):
        step = linear_step(node)
        assert node is not None and step is not None
        numbers.append(abs(step.scale) ** (1 if node.op_type == "Mul" else -1))
        rests.append(abs(factor))
        x, factor = step.x, factor * step.scale
    size = abs(factor)
    if is_constant(x) or size > LARGEST or size * min(bounds(x).peak, LARGEST) < SMALLEST_NORMAL:
        return None
    if size <= _SHRINKS and sole_user(x) and (early := _scaled_early(op, x, factor, bounds)):
        return early
    steps = [size / rest for rest in rests]
    swells = max(steps) > 2 * max(size, 1) and bounds(x).peak * max(steps) > LARGEST
    if not (swells or min(steps) < min(size, 1) / 1024 or not all(map(_fits, numbers))):
        return None
    if size >= SMALLEST_NORMAL:
        return op.Mul(x, factor)
    root = 2.0 ** round(math.log2(size) / 2)
    return op.Mul(op.Mul(x, root), factor / root)


def _fits(number: float) -> bool:
    return number <= LARGEST and math.isclose(float(np.float16(number)), number, rel_tol=2**-10)


def _scaled_early(op: Emitter, x: Value, factor: float, bounds: Bounds) -> Value | None:
    """`factor * x`, with the factor applied before the step that makes `x` large."""
    if (over := reduction(x, "ReduceSum")) and (count := over.length):
        if bounds(over.x).peak * count <= LARGEST or abs(factor) * count < SMALLEST_NORMAL:
            return None
        return scaled(op, over.of(op, "ReduceMean", over.x), factor * count)
    node = producer(x, "Einsum", "MatMul", "Mul", "Pow")
    if node is None or len(node.inputs) != 2:
        return None
    a, b, size = operand(node, 0), operand(node, 1), abs(factor)
    if min(bounds(y).peak for y in ([a] if node.op_type == "Pow" else [a, b])) ** 2 <= LARGEST:
        return None
    if node.op_type == "Pow":
        if (power := scalar(b, a) or 0) <= 1:
            return None
        return scaled(op, op.Pow(op.Mul(a, size ** (1 / power)), b), factor / size)
    # Weights would lose their small elements, and a quantized product would fall apart.
    if any(is_constant(y) or producer(y, "DequantizeLinear") for y in (a, b)):
        return None
    if size >= 2**-6:
        return again(op, node, op.Mul(a, factor), b)[0]
    root = math.sqrt(size)
    return again(op, node, op.Mul(a, factor / root), op.Mul(b, root))[0]


def _masked_mean(op: Emitter, node: ir.Node, bounds: Bounds) -> Value | None:
    """`sum(x * mask) / max(sum(mask), e)`, with means for both sums."""
    if node.op_type != "Div":
        return None
    floor = epsilon(operand(node, 1))
    top = reduction(node.inputs[0], "ReduceSum")
    bottom = reduction(floor.x if floor else node.inputs[1], "ReduceSum")
    if not (top and bottom) or (count := top.length) is None or count != bottom.length:
        return None
    can_overflow = count > 1 and bounds(top.x).peak * count > LARGEST
    if not can_overflow or count > 1 / SMALLEST_NORMAL or not is_mask(bottom.x):
        return None
    share = bottom.of(op, "ReduceMean", bottom.x)
    share = op.emit(floor.op_type, share, floor.size / count) if floor else share
    return op.Div(top.of(op, "ReduceMean", top.x), share)
