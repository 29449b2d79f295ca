"""Rewrites a model so that a runtime that computes in float32 simulates float16.

    x -> Exp -> y     =>     x -> Cast(float16) -> Cast(float32) -> Exp -> Cast -> Cast -> y

Each operator is taken to be one kernel. What it reads and writes is rounded to IEEE float16, with
subnormals and infinities. Its inner steps, such as the sums of a MatMul or the squares of a
LayerNormalization, are in float32. The runtime's optimiser has to be off.
"""

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.traits import SELECTING, SHAPE_READERS
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32
from nnconv.converter.passes.framework import again, replace
from nnconv.converter.passes.matching import operand
from nnconv.converter.passes.precision.nodes import (
    PARAMETERS,
    known_in_advance,
    maker,
    move_to,
    remove_unused,
    rename_outputs,
)
from nnconv.converter.passes.precision.retyping import Copies, set_result_type, slots

# These cannot make a number that float16 lacks from numbers that it has.
_EXACT = SELECTING - {"Clip", "Pad", "ScatterElements", "ScatterND"} | {"Abs", "Neg"}


def rounder(op: Emitter) -> Copies:
    """Gives float32 values as float16 holds them."""
    return Copies(
        op,
        FLOAT32,
        lambda x: op.Cast(op.Cast(x, to=FLOAT16), to=FLOAT32),
        lambda data: data.astype(np.float16),
    )


def data_positions(node: ir.Node) -> list[int]:
    """The operands that a float16 device rounds."""
    skipped = (0,) if node.op_type in SHAPE_READERS else PARAMETERS.get(node.op_type, ())
    return [i for i, x in enumerate(node.inputs) if x and x.dtype == FLOAT32 and i not in skipped]


def round_float32(op: Emitter) -> None:
    """For a device that computes float32 operators in float16."""
    model, rounded, exact = op.model, rounder(op), set[Value | None]()
    known = known_in_advance(model.graph)
    for node in [node for node in model.graph.all_nodes() if node.outputs[0] not in known]:
        move_to(op, node)
        for index in data_positions(node):
            if node.inputs[index] not in exact:
                node.replace_input_with(index, rounded(operand(node, index)))
        if node.op_type in _EXACT and not node.domain:
            exact.update(node.outputs)
    op.graph = model.graph
    rename_outputs(op, lambda x: rounded(x) if x.dtype == FLOAT32 and x not in exact else x)
    remove_unused(model)


def round_float16(op: Emitter) -> None:
    """Makes each float16 operator round its result, which a runtime's own widening may skip."""
    widened = Copies(op, FLOAT32)
    for node in [node for node in op.model.graph.all_nodes() if node.op_type != "Cast"]:
        positions, results = slots(node, op.opset, FLOAT16, FLOAT32) or ([], [])
        if not (positions or results):
            continue
        move_to(op, node)
        operands = [widened(x) if x and i in positions else x for i, x in enumerate(node.inputs)]
        wide = again(op, node, *operands)
        pairs = [*zip(node.outputs, wide, strict=True)]
        set_result_type(maker(wide[0]), [new for old, new in pairs if old in results], FLOAT32)
        replace(
            op, node, [op.Cast(new, to=FLOAT16) if old in results else new for old, new in pairs]
        )
    op.graph, op.anchor = op.model.graph, None
    remove_unused(op.model)
