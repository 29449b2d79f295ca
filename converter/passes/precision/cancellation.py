"""Subtracts a mean before anything is multiplied, where the source subtracts two large products.

mean(x^2) - mean(x)^2              =>    mean((x - mean(x))^2)
x * f + (beta - mean(x) * f)       =>    (x - mean(x)) * f + beta
"""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.passes.framework import replace
from nnconv.converter.passes.matching import either_way, is_constant, operand, producer
from nnconv.converter.passes.patterns.scalars import linear_step
from nnconv.converter.passes.precision.nodes import float32_nodes, reduction, squared


def centre_first(op: Emitter) -> int:
    changes = 0
    for node in float32_nodes(op, "Add", "Sub"):
        if (result := (_variance if node.op_type == "Sub" else _scaling)(op, node)) is not None:
            replace(op, node, [result])
            changes += 1
    return changes


def _variance(op: Emitter, node: ir.Node) -> Value | None:
    second = reduction(node.inputs[0], "ReduceMean")
    mean = squared(operand(node, 1))
    first = reduction(mean, "ReduceMean")
    if not (first and second) or squared(second.x) is not first.x or first[1:] != second[1:]:
        return None
    centred = op.Sub(first.x, mean if first.keeps else first.of(op, "ReduceMean", first.x, True))
    return first.of(op, "ReduceMean", op.Mul(centred, centred))


def _scaling(op: Emitter, node: ir.Node) -> Value | None:
    for product, offset in either_way(node):
        for x, factor in either_way(producer(product, "Mul")):
            for term, sign, beta in [] if is_constant(factor) else _terms(offset):
                for given, other in either_way(producer(term, "Mul")):
                    step = linear_step(given.producer())
                    mean, scale, shift = step or (given, 1, 0)
                    over = reduction(mean, "ReduceMean")
                    if (
                        other is factor
                        and over
                        and over.x is x
                        and (sign * scale, shift) == (-1, 0)
                    ):
                        y = op.Mul(op.Sub(x, mean), factor)
                        return y if beta is None else op.Add(y, beta)
    return None


def _terms(offset: Value) -> list[tuple[Value, int, Value | None]]:
    """Each way to read `offset` as `sign * term + beta`."""
    if node := producer(offset, "Sub"):
        return [(operand(node, 1), -1, node.inputs[0])]
    if node := producer(offset, "Add"):
        return [(term, 1, beta) for term, beta in either_way(node)]
    if node := producer(offset, "Neg"):
        return [(operand(node, 0), -1, None)]
    return [(offset, 1, None)]
