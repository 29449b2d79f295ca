"""Ways around what Qualcomm's graph compiler fuses wrongly, fails on, or dies of."""

import math

from nnconv.plugins.api import (
    FLOATS,
    INT64,
    Context,
    Node,
    Pass,
    UnsupportedError,
    Value,
    either_way,
    is_fixed,
    operands,
    quoted,
    rank,
    static_shape,
    traits,
)
from nnconv.plugins.backend import PROFILED, ranks
from nnconv.plugins.backends.ort.qnn.version import fault
from nnconv.plugins.backends.ort.workarounds.barriers import barrier, behind_barrier, source_of

_MOST_SHIFTS_MISREAD = 32
_LOWERED = " ".join(sorted(ranks.LOWERINGS.keys() - traits.RESHAPES))


@fault(_LOWERED, PROFILED, "at rank 5, many kernels are missing, and MatMul broadcasts wrongly")
def at_rank_four(context: Context, node: Node) -> list[Value] | None:
    return ranks.lower_rank(context.op, node, 4) if ranks.rank_of(node) > 4 else None


@fault("Mul", FLOATS, "(x + constants) * number adds the first constant to everything")
def scale_apart_from_shift(context: Context, node: Node) -> Value | None:
    """(x + constants) * number, with a Max between them."""
    for x, factor in either_way(node):
        shifts = [_constant_size(y) for _, y in either_way(source_of(x, "Add"))]
        if _constant_size(factor) == 1 and any(1 < n <= _MOST_SHIFTS_MISREAD for n in shifts):
            return context.op.Mul(barrier(context.op, x), factor)
    return None


@fault(
    "Reshape Squeeze Unsqueeze",
    FLOATS,
    "a product with a number that is then given rank 5 does not compile",
)
def reshape_apart_from_scale(context: Context, node: Node) -> list[Value] | None:
    x = operands(node)[0]
    is_scaled = any(_constant_size(y) == 1 for _, y in either_way(source_of(x, "Mul")))
    if not is_scaled or rank(node.outputs[0]) != 5:
        return None
    return behind_barrier(context, node)


def _constant_size(x: Value) -> int:
    """0 for what is not a constant."""
    shape = static_shape(x)
    return math.prod(shape) if shape is not None and is_fixed(x) else 0


def _refuse_deep_int64(context: Context) -> int:
    """They cannot be compiled, and an output kills the process."""
    for side, values in (("input", context.graph.inputs), ("output", context.graph.outputs)):
        for x in values:
            if x.dtype == INT64 and rank(x) == 5:
                cause = f"{side} {quoted(x.name)}: {context.device} has no int64 at rank 5"
                raise UnsupportedError(cause, "use int32")
    return 0


REFUSE_DEEP_INT64 = Pass("refuse-deep-int64", _refuse_deep_int64)
