"""Moves the guard that exporters put after an attention's softmax onto its smaller result.

Where(IsNaN(p), 0, p) @ v     =>     Where(IsNaN(p[..., :1]), 0, p @ v)

The guard gives zeros for a row that is wholly masked. A softmax's row is NaN throughout or nowhere.
"""

import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, Op, attribute, dims

_GUARDED = Op("MatMul", Op("Where", Op("IsNaN", "p"), 0, "p", used_once=True), "v")


@api.for_each("MatMul", first_opset=13, changes="nan")
def guard_after_product(context: Context, node: ir.Node) -> ir.Value | None:
    op = context.op
    for found in _GUARDED.matches(node.outputs[0]):
        p, v = found["p"], found["v"]
        softmax, count = api.producer(p, "Softmax"), api.rank(p) or 0
        if not softmax or p.dtype != api.FLOAT32 or min(count, api.rank(v) or 0) < 2:
            continue
        *_, keys, width = dims(v) or ()
        is_smaller = not (isinstance(keys, int) and isinstance(width, int) and keys <= width)
        if not is_smaller or attribute(softmax, "axis", -1) not in (-1, count - 1):
            continue
        if context.choose("nan_guard", ["before", "after"]) == "after":
            return op.Where(op.IsNaN(op.Slice(p, [0], [1], [-1])), 0.0, op.MatMul(p, v))
    return None
