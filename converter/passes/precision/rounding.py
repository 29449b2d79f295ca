"""Rewrites a model so that a runtime that computes in float32 simulates float16.

    x -> Exp -> y     =>     x -> Cast(float16) -> Cast(float32) -> Exp -> Cast -> Cast -> y

Each operator is taken to be one kernel. What it reads and writes is rounded to IEEE float16, with
subnormals and infinities. Its inner steps, such as the sums of a MatMul or the squares of a
LayerNormalization, are in float32. The runtime's optimiser has to be off.
"""

from collections.abc import Container

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.traits import SELECTING, SHAPE_READERS
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32
from nnconv.converter.passes.matching import operand
from nnconv.converter.passes.precision.nodes import (
    PARAMETERS,
    known_in_advance,
    move_to,
    remove_unused,
    rename_outputs,
)
from nnconv.converter.passes.precision.retyping import Copies, widen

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


def round_values(op: Emitter, chosen: Container[str | None] | None = None) -> None:
    """Round the named float32 values. By default, all but those that a compiler computes."""
    model, rounded, exact = op.model, rounder(op), set[Value | None]()
    known = known_in_advance(model.graph) if chosen is None else set()

    def as_held(x: Value) -> Value:
        is_chosen = x.dtype == FLOAT32 and (chosen is None or x.name in chosen)
        return rounded(x) if is_chosen and x not in exact else x

    for node in [node for node in model.graph.all_nodes() if node.outputs[0] not in known]:
        move_to(op, node)
        for index in data_positions(node):
            node.replace_input_with(index, as_held(operand(node, index)))
        if node.op_type in _EXACT and not node.domain:
            exact.update(node.outputs)
    op.graph = model.graph
    rename_outputs(op, as_held)
    remove_unused(model)


def simulate(op: Emitter, *, everything: bool) -> None:
    """Round the values that are declared float16, or else every float."""
    declared = widen(op)
    round_values(op, None if everything else declared)
