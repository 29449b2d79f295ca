"""Ways around the faults of ONNX Runtime's optimiser in moving and fusing a Transpose."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, attribute, dims, operands, rank
from nnconv.plugins.backend import Faults
from nnconv.plugins.backends.ort.workarounds.barriers import FUSED_TYPES

_STOP_TRANSPOSES = api.traits.PRODUCTS | {"AveragePool", "GlobalAveragePool"}
_MOST_NODES_SEARCHED = 64

fault = Faults(seen_in="ONNX Runtime 1.32")


@fault(
    "Resize", api.FLOATS, "the optimiser moves a linear Resize onto axes that its kernel refuses"
)
def resize_untransposed(context: Context, node: ir.Node) -> Value | None:
    """A linear Resize in five dimensions, where no Transpose is pushed through it."""
    op, x = context.op, operands(node)[0]
    if attribute(node, "mode") != "linear" or rank(x) != 4 or "axes" in node.attributes:
        return None
    # A lone Transpose from channels-last is handled well.
    is_safe = _orders(_upstream(x)) in ([], [api.CHANNELS_FIRST])
    if is_safe or api.optional_operand(node, 1) is not None:
        return None
    scales, sizes = (_with_leading_one(op, api.optional_operand(node, i)) for i in (2, 3))
    (resized,) = again(op, node, op.Unsqueeze(x, [0]), None, scales, sizes)
    return op.Squeeze(resized, [0])


def _with_leading_one(op: api.Emitter, x: Value | None) -> Value | None:
    data = api.small_constant(x)
    if data is None:
        return x and op.Concat(op.const([1], x.dtype), x, axis=0)
    return op.const(np.insert(data, 0, 1)) if data.size else None


@fault(
    "MatMul",
    FUSED_TYPES,
    "the optimiser loses a Transpose in a product with a vector, "
    "and crashes on a Transpose, a Cast, and a product of unlike ranks",
)
def product_at_one_rank(context: Context, node: ir.Node) -> Value | None:
    op, (a, b) = context.op, operands(node)
    rank_a, rank_b = rank(a), rank(b)
    if not rank_a or not rank_b or rank_a == rank_b:
        return None
    is_misread = rank_b == 1 and _orders(_upstream(a))
    if not (is_misread or _may_be_transposed_then_cast(a) or _may_be_transposed_then_cast(b)):
        return None
    # A vector is a row on the left, and a column on the right. That axis is not in the result.
    added = [*range(abs(rank_a - rank_b))]
    if rank_a < rank_b:
        product = op.MatMul(op.Unsqueeze(a, added), b)
        return op.Squeeze(product, [-2]) if rank_a == 1 else product
    if rank_b == 1:
        return op.Squeeze(op.MatMul(a, op.Unsqueeze(b, [*added[:-1], -1])), [-1])
    return op.MatMul(a, op.Unsqueeze(b, added))


def _may_be_transposed_then_cast(x: Value) -> bool:
    if (rank(x) or 0) < 3:
        return False
    nodes = _upstream(x, stops=_regroups_axes)
    is_cast = x.dtype == api.FLOAT16 or any(node.op_type == "Cast" for node in nodes)
    return is_cast and bool(_orders(nodes))


def _regroups_axes(node: ir.Node) -> bool:
    """A Reshape that does more than add, drop or move axes of size 1."""
    if node.op_type != "Reshape":
        return False
    before, after = dims(node.inputs[0]), dims(node.outputs[0])
    if before is None or after is None:
        return False
    return len(before) - before.count(1) != len(after) - after.count(1)


def _upstream(x: Value, stops: Callable[[ir.Node], bool] = lambda _: False) -> list[ir.Node]:
    """The nodes near `x` through which a Transpose can sink to it, and those Transposes."""
    pending = [x.producer()]
    found: list[ir.Node] = []
    while pending and len(found) < _MOST_NODES_SEARCHED:
        node = pending.pop()
        if node is None or node in found or node.op_type in _STOP_TRANSPOSES or stops(node):
            continue
        found.append(node)
        pending += [operand.producer() for operand in node.inputs if operand]
    return found


def _orders(nodes: list[ir.Node]) -> list[tuple[int, ...]]:
    return [tuple(attribute(x, "perm", ())) for x in nodes if x.op_type == "Transpose"]
