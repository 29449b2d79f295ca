"""Writes Relu and Clip with the operators whose kernels are vectorised.

Alone, Relu and Clip branch on each element, and are slower than Max. Fused into a
convolution they use WebAssembly's slow, NaN-checking maximum, which LeakyRelu does without.

Relu(x)                 =>     Max(x, 0)
Clip(x, a, b)           =>     Min(Max(x, a), b)
Clip(Conv, 0, b)        =>     Min(LeakyRelu(Conv, alpha=0), b)
"""

import math

import onnx_ir as ir

from nnconv.plugins.api import (
    FLOAT32,
    Context,
    dims,
    for_each,
    operand,
    optional_operand,
    producer,
    small_constant,
    sole_user,
)

_FIRST_OPSET = 11
_FEWEST_ELEMENTS = 1024


@for_each("Relu", "Clip", first_opset=_FIRST_OPSET)
def vectorise_activations(context: Context, node: ir.Node) -> ir.Value | None:
    op, x, limits = context.op, operand(node, 0), bounds(node)
    sizes = [size if isinstance(size, int) else 32 for size in dims(x) or [_FEWEST_ELEMENTS]]
    if x.dtype != FLOAT32 or limits is None or math.prod(sizes) < _FEWEST_ELEMENTS:
        return None
    if any(user.op_type == "QuantizeLinear" for user, _ in node.outputs[0].uses()):
        return None  # the runtime merges the two, and then finds its integer kernels
    low, high = limits
    reshape = producer(x, "Reshape") if sole_user(x) else None
    source = operand(reshape, 0) if reshape else x
    # LeakyRelu gives -0.0, and NaN for -infinity.
    may_leak = context.may_change.signed_zeros and context.may_change.nan
    can_leak = low == 0 and may_leak and _is_fusable(source)
    if not can_leak and _is_fusable(x):
        return None
    if context.choose("activation", ["vectorised", "native"], fused=can_leak) == "native":
        return None
    if can_leak:
        x = op.LeakyRelu(source, alpha=0.0)
        x = op.Reshape(x, reshape.inputs[1], **reshape.attributes) if reshape else x
    elif low > -math.inf:
        x = op.Max(x, low)
    return op.Min(x, high) if high < math.inf else x


def bounds(node: ir.Node) -> tuple[float, float] | None:
    """The constant range that a Relu or a Clip keeps, from opset 11 on."""
    if node.op_type == "Relu":
        return 0, math.inf
    limits = [-math.inf, math.inf]
    for index in (0, 1):
        if (x := optional_operand(node, index + 1)) is not None:
            data = small_constant(x, 1)
            limits[index] = math.nan if data is None else data.item()
    return (limits[0], limits[1]) if limits[0] < limits[1] else None


def _is_fusable(x: ir.Value) -> bool:
    """Whether the runtime would apply an activation of `x` inside a convolution."""
    addition = producer(x, "Add")
    terms = [operand(addition, 0), operand(addition, 1)] if addition else [x]
    is_regular = sole_user(x) is not None and all(dims(term) == dims(x) for term in terms)
    return is_regular and any(producer(term, "Conv") and sole_user(term) for term in terms)
