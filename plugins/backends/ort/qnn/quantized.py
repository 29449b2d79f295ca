"""Keeps the quantization that the provider turns into integer kernels, and writes out the rest.

    DequantizeLinear -> operator -> QuantizeLinear        one integer kernel: a group

Outside a group, a QuantizeLinear and its DequantizeLinear are dropped, with their saturation.
"""

from collections.abc import Sequence
from functools import wraps

from nnconv.plugins.api import (
    FLOAT32,
    FLOATS,
    INT8,
    INT32,
    Context,
    Emitter,
    Node,
    Rule,
    Value,
    attribute,
    constant_of,
    is_constant,
    operands,
    optional_operand,
    producer,
    sole_user,
    static_shape,
)
from nnconv.plugins.backend import PROFILED, quantization
from nnconv.plugins.backends.ort.qnn.version import fault

_IS_A_CAST = "nnconv.is_a_cast"
_ONLY_GROUPS = "away from an integer kernel it is refused, or dropped with its saturation"


def as_a_cast(op: Emitter, op_type: str, x: Value) -> Value:
    """QuantizeLinear or DequantizeLinear by a scale of 1: nothing else writes or reads int8."""
    y = op.emit(op_type, x, op.const(1, FLOAT32), op.const(0, INT8))
    y.meta[_IS_A_CAST] = True
    return y


def unless_grouped(rule: Rule) -> Rule:
    """A rule for a float kernel, which a group does not use."""

    @wraps(rule)
    def for_floats(context: Context, node: Node) -> Value | Sequence[Value] | None:
        return None if _is_group(node) else rule(context, node)

    return for_floats


@fault("QuantizeLinear", FLOATS, _ONLY_GROUPS)
def quantize_outside_groups(context: Context, node: Node) -> Value | None:
    (y,), source = node.outputs, operands(node)[0].producer()
    readers = [user for dequantize, _ in y.uses() for user, _ in dequantize.outputs[0].uses()]
    if _IS_A_CAST in y.meta or _is_kept(context, node, [source, *readers]):
        return None
    return quantization.quantize(context, node)


@fault("DequantizeLinear", PROFILED, _ONLY_GROUPS)
def dequantize_outside_groups(context: Context, node: Node) -> Value | None:
    (y,), x = node.outputs, operands(node)[0]
    # The provider dequantizes weights as it loads them, but not a bias.
    are_weights = is_constant(x) and x.dtype != INT32 and y.dtype == FLOAT32 and y.uses()
    if _IS_A_CAST in y.meta or (are_weights and _has_plain_scale(context, node)):
        return None
    if _IS_A_CAST in x.meta:  # The two would be dropped as a pair.
        return quantization.dequantize(context, node)
    if producer(x, "QuantizeLinear") or _is_kept(context, node, [user for user, _ in y.uses()]):
        return None if _has_plain_scale(context, node) else quantization.dequantize(context, node)
    return quantization.dequantize(context, node)


def _is_kept(context: Context, node: Node, neighbours: list[Node | None]) -> bool:
    return _has_plain_scale(context, node) and any(x and _is_group(x) for x in neighbours)


def _has_plain_scale(context: Context, node: Node) -> bool:
    """Integer kernels miss WebNN's budgets, so no scale will do there."""
    x, scale, *zero_point = operands(node)
    offsets = constant_of(optional_operand(node, 2))
    is_symmetric = offsets is None or not offsets.any()
    return (
        context.may_change.rounding
        and not attribute(node, "block_size")
        and all(map(is_constant, [scale, *filter(None, zero_point)]))
        and ((is_constant(x) and is_symmetric) or static_shape(scale) in ((), (1,)))
    )


def _is_group(node: Node) -> bool:
    """Whether it reads and writes only quantized floats, all of one type but for its weights."""
    floats = [x for x in node.inputs if x and x.dtype and x.dtype.is_floating_point()]
    sources = [producer(x, "DequantizeLinear") for x in floats if not is_constant(x)]
    sink = sole_user(node.outputs[0], "QuantizeLinear")
    if sink is None or not sources or not all(sources):
        return False
    levels = [operands(source)[0] for source in sources if source]
    types = {x.dtype for x in (*levels, *sink.outputs) if not is_constant(x)}
    return len(types) == 1 and all(dtype and dtype.bitwidth in (8, 16) for dtype in types)
