"""GRU, LSTM and RNN, written out: unrolled over a sequence of known length, or as a Loop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.datatypes import FLOAT32, INT64
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dim
from nnconv.converter.passes.fitting.recurrent_cells import Cell, cell_of, default_activations, pick
from nnconv.converter.passes.framework import Context, again
from nnconv.converter.passes.matching import attribute, dims, operands, optional_operand

_LONGEST_UNROLLED = 1024
_SEQUENCE_LENGTHS, _STATES = 4, 5

type _Step = Callable[[Value, Sequence[Value]], tuple[Value, list[Value]]]
"""From a position in the sequence and the states, to the output there and the next states."""


def unroll(context: Context, node: ir.Node) -> list[Value] | None:
    return write_out(context, node) if _can_unroll(node) else None


def write_out(context: Context, node: ir.Node) -> list[Value]:
    """float16 layers are computed in float32, as their kernels do."""
    op, x, hidden = context.op, operands(node)[0], attribute(node, "hidden_size")
    if x.shape is None or not hidden or attribute(node, "layout"):
        cause = f"has this {node.op_type} only with layout=0, a hidden_size and a known rank"
        raise UnsupportedError(cause)
    direction, (steps, batch, _) = attribute(node, "direction", "forward"), op.shape(x)
    backwards = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    state = Desc(FLOAT32, (batch, hidden))
    sequences, last_states = [], []
    for i, is_backward in enumerate(backwards):
        states = [
            pick(op, node, _STATES + k, i) or _zeros(op, state)
            for k in range(2 if node.op_type == "LSTM" else 1)
        ]
        repeat = _unrolled if _can_unroll(node) else partial(_looped, state=state)
        sequence, states = repeat(
            op, _step(op, node, cell_of(op, node, i)), steps, is_backward, states
        )
        sequences.append(op.reshape(sequence, (steps, 1, batch, hidden)))
        last_states.append([op.Unsqueeze(y, [0]) for y in states])
    lasts = (op.concat(parts, 0) for parts in zip(*last_states, strict=True))
    return [op.cast(y, op.dtype(x)) for y in (op.concat(sequences, 1), *lasts)]


def with_default_activations(context: Context, node: ir.Node) -> list[Value] | None:
    """A layer that names no activations: the same one if it can be, or else unrolled."""
    names, defaults = attribute(node, "activations"), default_activations(node)
    if names is None:
        return None
    if [*names] in (defaults, defaults * 2):
        return again(context.op, node, *node.inputs, activations=None)
    return unroll(context, node)


def unroll_hard_sigmoid(context: Context, node: ir.Node) -> list[Value] | None:
    if "HardSigmoid" not in attribute(node, "activations", ()):
        return None
    if (results := unroll(context, node)) is None:
        cause = f"has no {node.op_type} with HardSigmoid unless its shape is fixed"
        raise UnsupportedError(f"{cause}: pin the inputs with --shape")
    return results


def _can_unroll(node: ir.Node) -> bool:
    """Unrolled, the masks of sequence_lens can crash a runtime's code generator."""
    if optional_operand(node, _SEQUENCE_LENGTHS):
        return False
    steps = (dims(node.inputs[0]) or [None])[0]
    return isinstance(steps, int) and 0 < steps <= _LONGEST_UNROLLED


def _zeros(op: Emitter, state: Desc) -> Value:
    if all(isinstance(size, int) for size in state.shape):
        return op.const(np.zeros(cast(tuple[int, ...], state.shape), np.float32))
    return op.describe(op.Expand(op.const(0, FLOAT32), op.sizes(state.shape)), state)


def _step(op: Emitter, node: ir.Node, cell: Cell) -> _Step:
    """Past the end of its own sequence, a row keeps its states and gives zeros."""
    x, lengths = operands(node)[0], optional_operand(node, _SEQUENCE_LENGTHS)
    ends = lengths and op.Unsqueeze(op.Cast(lengths, to=INT64), [1])

    def step(position: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
        following = cell(op.cast(op.Gather(x, position), FLOAT32), *states)
        if ends is None:
            return following[0], following
        is_running = op.Less(position, ends)
        kept = [op.Where(is_running, *pair) for pair in zip(following, states, strict=True)]
        return op.Mul(kept[0], op.Cast(is_running, to=FLOAT32)), kept

    return step


def _unrolled(
    op: Emitter, step: _Step, steps: Any, is_backward: bool, states: list[Value]
) -> tuple[Value, list[Value]]:
    order, outputs = -1 if is_backward else 1, []
    for position in range(steps)[::order]:
        y, states = step(op.const(position, INT64), states)
        outputs.append(y)
    return op.concat(outputs[::order], 0), states


def _looped(
    op: Emitter, step: _Step, steps: Dim, is_backward: bool, states: list[Value], state: Desc
) -> tuple[Value, list[Value]]:
    count = op.Squeeze(op.sizes([steps]), [0])
    descs = [Desc(INT64, ()), Desc(ir.DataType.BOOL, ()), *(state for _ in states)]
    parameters = [Value(name=op.fresh_name("variable")) for _ in descs]
    with op.subgraph(parameters) as body:
        turn, goes_on, *variables = map(op.describe, parameters, descs, strict=False)
        y, variables = step(op.Sub(op.Sub(count, 1), turn) if is_backward else turn, variables)
        body.outputs.extend(map(op.Identity, (goes_on, *variables, y)))
    *states, sequence = op.multi(
        "Loop", len(states) + 1, count, op.const(True), *states, body=ir.AttrGraph("body", body)
    )
    op.describe(sequence, Desc(FLOAT32, (steps, *state.shape)))
    if is_backward:
        sequence = op.Slice(sequence, [-1], [INT64.min], [0], [-1])
    return sequence, [op.describe(y, state) for y in states]
