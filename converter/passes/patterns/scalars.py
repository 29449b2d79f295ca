"""Reads the arithmetic with scalar constants that surrounds an activation's core.

Exporters order and group these factors in every possible way, so patterns compare the numbers
that result, and not the nodes.
"""

import math
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT16
from nnconv.converter.passes.matching import either_way, operand, producer, scalar, sole_user

_LONGEST_RUN = 6


def close(a: float, b: float, x: ir.Value) -> bool:
    """Whether `a` is the constant `b`, as people write it down in the type of `x`."""
    return math.isclose(a, b, rel_tol=1e-3 if x.dtype == FLOAT16 else 2e-5)


def scaled(op: Emitter, x: ir.Value, factor: float) -> ir.Value:
    """`factor * x`, with no node if the factor is 1 but for the rounding of its parts."""
    rounding = 1e-3 if x.dtype == FLOAT16 else 1e-6
    return x if math.isclose(factor, 1, rel_tol=rounding) else op.Mul(x, factor)


class Linear(NamedTuple):
    """`scale * x + shift`."""

    x: ir.Value
    scale: float = 1.0
    shift: float = 0.0


def linear_step(node: ir.Node | None) -> Linear | None:
    """A node that is a linear function of one operand."""
    if node is None or node.domain or node.op_type not in ("Add", "Div", "Mul", "Neg", "Sub"):
        return None
    if node.op_type == "Neg":
        return Linear(operand(node, 0), -1.0)
    for swapped, (x, other) in enumerate(either_way(node)):
        match node.op_type, scalar(other, x):
            case "Add", float(number):
                return Linear(x, 1.0, number)
            case "Sub", float(number):
                return Linear(x, -1.0, number) if swapped else Linear(x, 1.0, -number)
            case "Mul", float(number) if number:
                return Linear(x, number)
            case "Div", float(number) if number and not swapped:
                return Linear(x, 1 / number)
    return None


def sources(value: ir.Value) -> list[Linear]:
    """`value` as a linear function of itself, and of each earlier value that it is one of."""
    found = [Linear(value)]
    while len(found) < _LONGEST_RUN and (step := linear_step(found[-1].x.producer())):
        _, scale, shift = found[-1]
        found.append(Linear(step.x, scale * step.scale, scale * step.shift + shift))
    return found


def onwards(x: ir.Value, shifts: bool = True) -> tuple[ir.Value, float, float]:
    """The last value that is `scale * x + shift`, with nothing else reading those in between."""
    scale, shift = 1.0, 0.0
    for _ in range(_LONGEST_RUN):
        node = sole_user(x)
        step = linear_step(node)
        if node is None or step is None or (step.shift and not shifts):
            break
        x, scale, shift = node.outputs[0], step.scale * scale, step.scale * shift + step.shift
    return x, scale, shift


def gated(gate: ir.Value) -> list[tuple[ir.Value, ir.Value, float]]:
    """Each `(result, x, factor)` for which the gate's only use is `result = factor * x * gate`."""
    product = sole_user(gate, "Mul")
    if product is None:
        return []
    result, factor, _ = onwards(product.outputs[0], shifts=False)
    other = operand(product, 1 if product.inputs[0] is gate else 0)
    return [(result, x, factor * scale) for x, scale, shift in sources(other) if not shift]


def polynomial(
    value: ir.Value, x: ir.Value, depth: int = _LONGEST_RUN
) -> NDArray[np.float64] | None:
    """The coefficients of `value` as a polynomial in `x`, lowest first."""
    if value is x:
        return np.array([0.0, 1.0])
    if (number := scalar(value, x)) is not None:
        return np.array([number])
    node = producer(value, "Add", "Div", "Mul", "Neg", "Pow", "Sub")
    if node is None or not depth or (a := polynomial(operand(node, 0), x, depth - 1)) is None:
        return None
    if node.op_type == "Neg":
        return -a
    if (b := polynomial(operand(node, 1), x, depth - 1)) is None:
        return None
    match node.op_type:
        case "Add" | "Sub":
            size = max(len(a), len(b))
            a, b = np.pad(a, (0, size - len(a))), np.pad(b, (0, size - len(b)))
            return a + b if node.op_type == "Add" else a - b
        case "Mul":
            return np.convolve(a, b)
        case "Div" if len(b) == 1 and b[0]:
            return a / float(b[0])
        case "Pow" if b.tolist() in ([2], [3]):
            return np.convolve(a, a) if b[0] == 2 else np.convolve(np.convolve(a, a), a)
    return None
