"""Keeps a residual sum apart from the layer norm that reads it.

The runtime fuses Add and a layer norm into SkipLayerNormalization, whose CPU kernel takes several
times as long as the two. It leaves Sum alone.
"""

import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, operands


@api.for_each("Add", first_opset=8)
def sum_before_norms(context: Context, node: ir.Node) -> ir.Value | None:
    result = node.outputs[0]
    if result.dtype != api.FLOAT32 or any(api.rank(x) != 3 for x in operands(node)):
        return None
    # Before opset 17 a norm is written out, and starts with its mean.
    if not any(user.op_type in ("LayerNormalization", "ReduceMean") for user in result.consumers()):
        return None
    is_fused = context.choose("residual_norm", ["fused", "apart"]) == "fused"
    return None if is_fused else context.op.Sum(*node.inputs)
