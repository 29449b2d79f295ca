"""Turns a float32 model into a float16 one with the same inputs and outputs.

Weights are converted one at a time as the model is saved, so no copy of the model is held.
"""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.traits import SHAPE_READERS
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, Array
from nnconv.converter.passes.matching import SMALL
from nnconv.converter.passes.precision.limits import LARGEST
from nnconv.converter.passes.precision.nodes import (
    known_in_advance,
    move_to,
    remove_unused,
    rename_outputs,
)
from nnconv.converter.passes.precision.retyping import Copies, set_result_type, slots

_READ_ANY_TYPE = SHAPE_READERS | {"Cast"}


def narrow(op: Emitter, kept: Collection[str | None] = ()) -> int:
    """`kept` names the nodes that stay in float32. Returns the number of those that do not."""
    model, narrowed = op.model, set[ir.Value]()
    known, changes = known_in_advance(model.graph), 0
    to_half, to_single = Copies(op, FLOAT16, of_array=_finite_half), Copies(op, FLOAT32)
    for node in [*model.graph.all_nodes()]:
        move_to(op, node)
        stays = node.name in kept or (node.outputs[0] in known and _is_small(node, narrowed))
        found = None if stays else slots(node, op.opset, FLOAT32, FLOAT16)
        positions, results = found or ([], [])
        for index, x in enumerate(node.inputs):
            if x and node.op_type not in _READ_ANY_TYPE and (index in positions) != (x in narrowed):
                node.replace_input_with(index, (to_half if index in positions else to_single)(x))
        set_result_type(node, results, FLOAT16)
        narrowed.update(results)
        changes += bool(positions or results)
    for op.graph in [*model.graphs()]:
        rename_outputs(op, lambda x: op.Cast(x, to=FLOAT32) if x in narrowed else x)
    op.graph = model.graph
    remove_unused(model)
    return changes


def _is_small(node: ir.Node, narrowed: set[ir.Value]) -> bool:
    """Arithmetic on shapes and positions needs float32's digits, and costs nothing to keep."""
    return not any(
        x in narrowed or (x.const_value is not None and x.const_value.size > SMALL)
        for x in node.inputs
        if x is not None and (x.dtype == FLOAT32 or x in narrowed)
    )


def _finite_half(data: Array) -> Array:
    """A fill or a bound that is too large stays finite, so that it makes no NaN."""
    half = np.array(data, np.float16)
    if (overflows := np.isinf(half)).any():
        half = np.where(overflows & np.isfinite(data), np.sign(half) * LARGEST, half)
    return half
