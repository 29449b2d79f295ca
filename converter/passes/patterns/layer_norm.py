"""Recognises layer normalisation over the last axes.

d = x - mean(x);   d / sqrt(mean(d^2) + epsilon) * gamma + beta
r = gamma / sqrt(mean(d^2) + epsilon);   x * r + (beta - mean(x) * r)
=>   LayerNormalization(x, gamma, beta)
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import FLOATS
from nnconv.converter.passes.constants import can_derive, derive
from nnconv.converter.passes.framework import Context, Match, for_each
from nnconv.converter.passes.matching import (
    attribute,
    dims,
    either_way,
    fits_into,
    ints,
    operand,
    producer,
    rank,
    scalar,
    sole_user,
    static_shape,
)
from nnconv.converter.passes.patterns.matcher import Op

_SQUARES = Op("Mul", "difference", "difference"), Op("Pow", "difference", 2)
_SHIFTED = Op("Add", "product", Op("Sub", "beta", "mean_product"))


@dataclass(frozen=True)
class _Moments:
    x: ir.Value
    mean: ir.Value
    shape: tuple[int, ...]
    """The sizes of the normalised axes."""
    epsilon: float

    def is_centred(self, value: ir.Value) -> bool:
        return any(Op("Sub", "x", "mean").matches(value, x=self.x, mean=self.mean))

    def parameter(self, value: ir.Value, op_type: str) -> tuple[ir.Value, ir.Value | None]:
        """The result of scaling or shifting `value` by a constant, and that constant."""
        node = sole_user(value, op_type)
        for first, other in either_way(node):
            if node is not None and first is value and self.fits(other):
                return node.outputs[0], other
        return value, None

    def fits(self, constant: ir.Value) -> bool:
        sizes = static_shape(constant) or ()
        outer = (1,) * ((rank(self.x) or 0) - len(self.shape))
        return can_derive(constant) and fits_into(sizes, outer + self.shape)


@for_each("Pow", "Sqrt", first_opset=17, changes="rounding")
def recognise_layer_norm(context: Context, node: ir.Node) -> Match | None:
    variance, root = operand(node, 0), node.outputs[0]
    power = 0.5 if node.op_type == "Sqrt" else scalar(node.inputs[1], variance)
    if root.dtype not in FLOATS or power not in (0.5, -0.5) or not (moments := _moments(variance)):
        return None
    user = sole_user(root, "Div", "Reciprocal")
    if power > 0 and user is not None and user.inputs[-1] is root:
        if moments.is_centred(operand(user, 0)):
            return _scale_and_shift(context, moments, user.outputs[0])
        if user.op_type == "Reciprocal" or scalar(user.inputs[0], root) == 1:
            return _multiplied(context, moments, user.outputs[0])
    return _multiplied(context, moments, root) if power < 0 else None


def _moments(padded_variance: ir.Value) -> _Moments | None:
    for terms in Op("Add", "variance", "epsilon").matches(padded_variance):
        variance = terms["variance"]
        epsilon, averaged = scalar(terms["epsilon"], variance), _trailing_mean(variance)
        if epsilon is None or epsilon < 0 or averaged is None:
            continue
        for square in (found for pattern in _SQUARES for found in pattern.matches(averaged[0])):
            for x, mean in either_way(producer(square["difference"], "Sub")):
                if _trailing_mean(mean) == (x, averaged[1]):
                    return _Moments(x, mean, averaged[1], epsilon)
    return None


def _trailing_mean(value: ir.Value) -> tuple[ir.Value, tuple[int, ...]] | None:
    """What `value` is the mean of, over its last axes, and the sizes of those."""
    node = producer(value, "ReduceMean")
    if node is None or not attribute(node, "keepdims", 1):
        return None
    sizes, axes = dims(node.inputs[0]), ints(node, "axes", 1)
    if not sizes or not axes:
        return None
    shape = tuple(size for size in sizes[-len(axes) :] if isinstance(size, int) and size)
    trailing = sorted(axis % len(sizes) - len(sizes) for axis in axes) == [*range(-len(shape), 0)]
    return (operand(node, 0), shape) if trailing else None


def _multiplied(context: Context, moments: _Moments, inverse: ir.Value) -> Match | None:
    """Follows the inverse of the deviation, which gamma may be multiplied into first."""
    factor, gamma = moments.parameter(inverse, "Mul")
    products = {
        other: node.outputs[0]
        for node in factor.consumers()
        if producer(node.outputs[0], "Mul") and node.graph is context.graph
        for first, other in either_way(node)
        if first is factor
    }
    for other, product in products.items():
        if moments.is_centred(other):
            return _scale_and_shift(context, moments, product, gamma)
    if moments.x not in products or moments.mean not in products:
        return None
    if (total := sole_user(products[moments.x], "Add")) is not None:
        for found in _SHIFTED.matches(total.outputs[0], mean_product=products[moments.mean]):
            if moments.fits(beta := found["beta"]):
                return Match(total.outputs[0], partial(_emit, context, moments, gamma, beta))
    return None


def _scale_and_shift(
    context: Context, moments: _Moments, value: ir.Value, gamma: ir.Value | None = None
) -> Match:
    if gamma is None:
        value, gamma = moments.parameter(value, "Mul")
    value, beta = moments.parameter(value, "Add")
    return Match(value, partial(_emit, context, moments, gamma, beta))


def _emit(
    context: Context, moments: _Moments, gamma: ir.Value | None, beta: ir.Value | None
) -> ir.Value | None:
    if context.choose("layer_norm", ["native", "pieces"]) == "pieces":
        return None
    op, shape = context.op, moments.shape

    def stretched(constant: ir.Value) -> ir.Value:
        return derive(
            op,
            lambda data: np.broadcast_to(data.reshape(data.shape[-len(shape) :]), shape),
            [constant],
            shape,
        )

    scale = stretched(op.const(1, moments.x.dtype) if gamma is None else gamma)
    return op.LayerNormalization(
        moments.x, scale, beta and stretched(beta), axis=-len(shape), epsilon=moments.epsilon
    )
