"""Keeps ONNX Runtime from fusing what only looks like a layer norm."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, attribute, dims, operand, operands, producer, rank
from nnconv.plugins.backend import Faults
from nnconv.plugins.backends.ort.workarounds.barriers import (
    FUSED_TYPES,
    barrier,
    behind_barrier,
    source_of,
)

fault = Faults(seen_in="ONNX Runtime 1.32")


@fault(
    "LayerNormalization",
    FUSED_TYPES,
    "the optimiser fuses it with an Add in front, whatever its axis and its scale's shape",
    upstream="https://github.com/microsoft/onnxruntime/issues/27455",
)
def _norm_apart_from_sum(context: Context, node: ir.Node) -> list[Value] | None:
    x, *parameters = operands(node)
    if rank(x) not in (3, None) or source_of(x, "Add") is None:
        return None
    fits = all(rank(y) == 1 and not _may_stretch(y, _last_size(x)) for y in parameters if y)
    if fits and attribute(node, "axis", -1) in (-1, 2) and len(node.outputs) == 1:
        return None
    return behind_barrier(context, node)


@fault(
    "Sqrt",
    FUSED_TYPES,
    "the optimiser takes other powers, shapes and orders for a written-out layer norm",
    upstream="https://github.com/microsoft/onnxruntime/issues/31147",
)
def _deviation_apart(context: Context, node: ir.Node) -> Value | None:
    """Hides the root of a mean of powers, unless the kernel would compute the same."""
    for variance, epsilon in api.either_way(source_of(operand(node, 0), "Add")):
        mean = source_of(variance, "ReduceMean")
        power = mean and source_of(operand(mean, 0), "Pow")
        if mean and power and not _is_norm(power, mean, epsilon, node):
            return barrier(context.op, context.op.Sqrt(operand(node, 0)))
    return None


def _is_norm(power: ir.Node, mean: ir.Node, epsilon: Value, root: ir.Node) -> bool:
    """For keepdims, see https://github.com/microsoft/onnxruntime/pull/31144."""
    x, exponent = operand(power, 0), api.small_constant(power.inputs[1], 1)
    if exponent is None or exponent.ndim or exponent != 2 or rank(x) == 1:
        return False
    is_number = api.small_constant(epsilon, 1) is not None and not rank(epsilon)
    if not (is_number and attribute(mean, "keepdims", 1)):
        return False
    if (centring := source_of(x, "Sub")) is not None:
        first, second = (producer(y, "ReduceMean") for y in centring.inputs)
        if first or (second and not attribute(second, "keepdims", 1)):
            return False
    quotient = api.sole_user(root.outputs[0], "Div")
    if quotient is None:
        return True
    is_divisor = quotient.inputs[1] is root.outputs[0]
    return is_divisor and _has_whole_parameters(quotient.outputs[0], _last_size(x))


def _has_whole_parameters(y: Value, size: api.Sizes) -> bool:
    """Whether any vector that scales or shifts `y` has this size."""
    while (user := api.sole_user(y, "Add", "Cast", "Mul")) is not None:
        if any(rank(x) == 1 and _may_stretch(x, size) for x in operands(user)):
            return False
        if user.op_type == "Add":
            break
        y = user.outputs[0]
    return True


def _may_stretch(vector: Value, size: api.Sizes) -> bool:
    return (1,) in (dims(vector), size) and dims(vector) != size


def _last_size(x: Value) -> api.Sizes:
    return (dims(x) or ())[-1:]
