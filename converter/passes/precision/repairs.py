"""The rewrites that need no data. Each keeps the float32 result, but for its rounding.

No policy holds them back: a device that computes in float16 has no float32 rounding to keep.
"""

from collections.abc import Callable

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.precision.cancellation import centre_first
from nnconv.converter.passes.precision.epsilons import repair_batch_norms, repair_epsilons
from nnconv.converter.passes.precision.exponentials import repair_exponentials
from nnconv.converter.passes.precision.masks import repair_masks
from nnconv.converter.passes.precision.nodes import OLDEST_OPSET, remove_unused
from nnconv.converter.passes.precision.norms import repair_norms
from nnconv.converter.passes.precision.products import repair_powers, repair_products

# Each takes what it can before a more general one after it sees the same nodes.
REPAIRS: dict[str, Callable[[Emitter], int]] = {
    "mask": repair_masks,
    "late subtraction": centre_first,
    "norm": repair_norms,
    "batch norm": repair_batch_norms,
    "exponential sum": repair_exponentials,
    "power": repair_powers,
    "product": repair_products,
    "epsilon": repair_epsilons,
}


def repair(context: Context) -> int:
    op = context.op
    if op.opset < OLDEST_OPSET:
        return 0
    counts = {}
    for kind, rewrite in REPAIRS.items():
        size = _size(op)
        counts[kind] = rewrite(op)
        if counts[kind] or _size(op) != size:
            remove_unused(op.model)
    if made := [f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count]:
        context.note(f"repaired for float16: {', '.join(made)}")
    return sum(counts.values())


def _size(op: Emitter) -> int:
    return sum(len(graph) + len(graph.initializers) for graph in op.model.graphs())
