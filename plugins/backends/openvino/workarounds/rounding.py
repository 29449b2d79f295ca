"""Keeps roundings that the optimiser would move or drop, on plugins that compute in float32."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, operands, producer, traits
from nnconv.plugins.backend import Faults, half

fault = Faults(seen_in="OpenVINO 2026.5.1")


@fault(
    "Add Sub",
    api.FLOATS,
    "the optimiser multiplies out (x + a) * b, which cancels where x is near -a",
)
def sum_before_scaling(context: Context, node: ir.Node) -> Value | None:
    """Keeps `(x + a) * b` from becoming `x * b + a * b`, with a Max that changes nothing."""
    variables = [x for x in operands(node) if not _is_fixed(x)]
    if context.may_change.rounding or len(variables) != 1 or not _is_scaled(node.outputs[0]):
        return None
    if producer(variables[0], *traits.PRODUCTS):  # whose own rounding is already as large
        return None
    context.note(
        f"{node.op_type} gains a Max to meet WebNN's accuracy; "
        "--fast-math would let OpenVINO merge it with the product that follows"
    )
    (total,) = again(context.op, node, *node.inputs)
    return context.op.Max(total, total)


def _is_scaled(x: Value) -> bool:
    user = api.sole_user(x, "BatchNormalization", "Div", "Mul", "Neg")
    return user is not None and all(y is x or _is_fixed(y) for y in user.inputs)


def _is_fixed(x: Value | None, depth: int = 4) -> bool:
    """A constant, or what the runtime will fold to one, as it must in a model not optimised."""
    if x is None or (node := x.producer()) is None:
        return x is None or api.is_constant(x)
    return depth > 0 and all(_is_fixed(y, depth - 1) for y in node.inputs)


round_before_casting = fault(
    "Cast CastLike", (api.FLOAT32, api.INT32, api.INT64), "a cast to float16 is dropped"
)(half.round_before_casting)
