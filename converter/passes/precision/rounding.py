"""Rewrites a model so that a runtime that computes in float32 simulates float16.

    x -> Exp -> y     =>     x -> Cast(float16) -> Cast(float32) -> Exp -> Cast -> Cast -> y

Each operator is taken to be one kernel. What it reads and writes is rounded to IEEE float16, with
subnormals and infinities. Its inner steps, such as the sums of a MatMul or the squares of a
LayerNormalization, are in float32. The runtime's optimiser has to be off.
"""

from collections.abc import Container
from functools import partial

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.traits import SELECTING, SHAPE_READERS
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32
from nnconv.converter.passes.framework import again, replace, walk
from nnconv.converter.passes.matching import operand
from nnconv.converter.passes.precision.nodes import (
    PARAMETERS,
    has_body,
    known_in_advance,
    move_to,
    remove_unused,
    rename_outputs,
)
from nnconv.converter.passes.precision.retyping import Copies, widen

# These cannot make a number that float16 lacks from numbers that it has.
_EXACT = SELECTING - {"Clip", "Pad", "ScatterElements", "ScatterND"} | {"Abs", "Neg"}


def _rounded(op: Emitter, x: Value) -> Value:
    return op.Cast(op.Cast(x, to=FLOAT16), to=FLOAT32)


def _data_positions(node: ir.Node) -> list[int]:
    """The operands that a float16 device rounds."""
    skipped = (0,) if node.op_type in SHAPE_READERS else PARAMETERS.get(node.op_type, ())
    return [i for i, x in enumerate(node.inputs) if x and x.dtype == FLOAT32 and i not in skipped]


def round_values(op: Emitter, chosen: Container[str | None] | None = None) -> None:
    """Round the named float32 values. By default, all but those that a compiler computes."""
    model, exact = op.model, set[Value | None]()
    rounded = Copies(op, FLOAT32, partial(_rounded, op), lambda data: data.astype(np.float16))
    known = known_in_advance(model.graph) if chosen is None else set()

    def as_held(x: Value) -> Value:
        is_chosen = x.dtype == FLOAT32 and (chosen is None or x.name in chosen)
        return rounded(x) if is_chosen and x not in exact else x

    for node in [node for node in model.graph.all_nodes() if node.outputs[0] not in known]:
        move_to(op, node)
        for index in _data_positions(node):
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


def round_on_demand(op: Emitter) -> tuple[str, list[str]]:
    """Give the model one more input, which says for each of some nodes whether it is rounded.

    Returns the name of that input, and those of the nodes. Each becomes an If.
    """
    switches = Value(name=op.fresh_name("switches"), type=ir.TensorType(ir.DataType.BOOL))
    switches.shape, known, names = ir.Shape([None]), known_in_advance(op.graph), list[str]()
    op.graph.inputs.append(switches)
    for node in walk(op):
        has_tensors = all(isinstance(x.type, ir.TensorType) for x in node.outputs if x.name)
        is_float = _data_positions(node) or node.outputs[0].dtype == FLOAT32
        if is_float and has_tensors and not (node.outputs[0] in known or has_body(node)):
            rounded, plain = (_branch(op, node, rounds) for rounds in (True, False))
            is_on = op.Gather(switches, np.array(len(names)))
            names.append(node.name or "")
            results = op.multi(
                "If", len(node.outputs), is_on, then_branch=rounded, else_branch=plain
            )
            replace(op, node, results)
    return switches.name or "", names


def _branch(op: Emitter, node: ir.Node, rounds: bool) -> ir.Graph:
    positions = _data_positions(node) if rounds else ()
    with op.subgraph() as branch:
        given = [_rounded(op, x) if x and i in positions else x for i, x in enumerate(node.inputs)]
        for old, new in zip(node.outputs, again(op, node, *given), strict=True):
            branch.outputs.append(_rounded(op, new) if rounds and old.dtype == FLOAT32 else new)
    return branch
