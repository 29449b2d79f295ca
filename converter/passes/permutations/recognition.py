"""Recognises permutations of channels in any spelling, and writes each as one Gather.

    Reshape -> Transpose -> Reshape, all within one axis   =>   Gather
    tensors stacked on a new axis, then interleaved        =>   Concat -> Gather
    Conv with a one-hot 1x1 filter                         =>   Gather
    MatMul of integers with a one-hot matrix               =>   Gather

Transposes can move through a Gather, and `route_channels` gives it its final form.
"""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from nnconv.converter.passes.framework import Context, Match, for_each
from nnconv.converter.passes.permutations import one_hot, regroupings
from nnconv.converter.passes.permutations.selection import Selection

_MATCHERS: dict[str, Callable[[ir.Node], Selection | None]] = {
    "Transpose": regroupings.transposed_groups,
    "Concat": regroupings.stacked_groups,
    "Gather": regroupings.unstacked_group,
    "Conv": one_hot.one_hot_convolution,
    "MatMul": one_hot.one_hot_product,
}


@for_each(*_MATCHERS)
def recognise_permutations(context: Context, node: ir.Node) -> Match | None:
    op, found = context.op, _MATCHERS[node.op_type](node)
    # ONNX has no Gather for types narrower than a byte.
    if found is None or op.dtype(found.source).bitwidth < 8:
        return None
    source, result, axis, channels, others = found
    picks = channels.astype(np.int64)
    return Match(result, lambda: op.Gather(op.concat([source, *others], axis), picks, axis=axis))
