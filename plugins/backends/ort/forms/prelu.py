"""Writes PReLU with vectorised operators, for a runtime whose kernel branches on each element.

PRelu(x, a)     =>     Relu(x) + a * Min(x, 0)

That is how WebNN defines it.
"""

import math

import numpy as np
import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, dims, operand

# Min broadcasts from this opset on.
_FIRST_OPSET = 8
# Mul is vectorised along the last axes, as far as they share one slope.
_LEAST_RUN = 64


@api.for_each("PRelu", first_opset=_FIRST_OPSET)
def expand_prelu(context: Context, node: ir.Node) -> ir.Value | None:
    op, x, slope = context.op, operand(node, 0), api.small_constant(node.inputs[1])
    sizes = dims(x)
    # An infinite slope would meet a 0.
    if x.dtype != api.FLOAT32 or not sizes or slope is None or not np.isfinite(slope).all():
        return None
    shared = 0
    while shared < len(sizes) and (shared >= slope.ndim or slope.shape[-1 - shared] == 1):
        shared += 1
    run = math.prod(size if isinstance(size, int) else _LEAST_RUN for size in sizes[::-1][:shared])
    if run < _LEAST_RUN or context.choose("prelu", ["native", "pieces"]) == "native":
        return None
    return op.Add(op.Relu(x), op.Mul(op.Min(x, 0.0), node.inputs[1]))
