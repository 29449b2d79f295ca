"""lstm and lstmCell."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value
from nnconv.plugins.operators import _recurrence as recurrence
from nnconv.plugins.operators._checks import check_operand
from nnconv.plugins.operators._lowering import or_filled
from nnconv.plugins.operators._numbers import Positive
from nnconv.plugins.operators._recurrence import ACTIVATIONS, Activation, Direction

_PEEPHOLES = "iof"


class LstmCell(Options, kw_only=True):
    hidden_size: Positive
    layout: Literal["iofg", "ifgo"] = "iofg"
    activations: tuple[Activation, Activation, Activation] = ("sigmoid", "tanh", "tanh")


class Lstm(LstmCell, kw_only=True):
    steps: api.Unsigned | str
    """The input's first dimension: a number, or its name."""
    return_sequence: bool = False
    direction: Direction = "forward"


def infer_lstm(
    o: Lstm,
    input: Desc,
    weight: Desc,
    recurrent_weight: Desc,
    bias: Desc | None = None,
    recurrent_bias: Desc | None = None,
    peephole_weight: Desc | None = None,
    initial_hidden_state: Desc | None = None,
    initial_cell_state: Desc | None = None,
) -> list[Desc]:
    weights = (weight, recurrent_weight, bias, recurrent_bias)
    states = {"initialHiddenState": initial_hidden_state, "initialCellState": initial_cell_state}
    peepholes = (len(recurrence.passes(o.direction)), 3 * o.hidden_size)
    check_operand("peepholeWeight", peephole_weight, input.dtype, peepholes)
    return recurrence.layer_results(o, input, weights, **states)


def lower_lstm(op: Emitter, o: Lstm, x: Value, *operands: Value | None) -> list[Value]:
    *weights, peephole, hidden, cell = operands
    if peephole is not None and _peeps_at_output(o, peephole):
        return _unrolled(op, o, x, [*weights, peephole], [hidden, cell])
    sequence, *states = recurrence.emit_layer(op, "LSTM", o, [x, *weights, hidden, cell, peephole])
    return [*states, sequence] if o.return_sequence else states


def lstm(o: Lstm, x: Array, *operands: Array | None) -> list[Array]:
    weights, states = operands[:-2], operands[-2:]
    results = recurrence.run(partial(_step, o), o.direction, x, states, weights, o.hidden_size)
    return results if o.return_sequence else results[:2]


def infer_cell(
    o: LstmCell,
    input: Desc,
    weight: Desc,
    recurrent_weight: Desc,
    hidden_state: Desc,
    cell_state: Desc,
    bias: Desc | None = None,
    recurrent_bias: Desc | None = None,
    peephole_weight: Desc | None = None,
) -> list[Desc]:
    check_operand("peepholeWeight", peephole_weight, input.dtype, (3 * o.hidden_size,))
    weights = (weight, recurrent_weight, bias, recurrent_bias)
    states = {"hiddenState": hidden_state, "cellState": cell_state}
    return recurrence.cell_results(o, input, weights, **states)


def lower_cell(op: Emitter, o: LstmCell, x: Value, *operands: Value | None) -> list[Value]:
    weight, recurrent, hidden, cell, bias, recurrent_bias, peephole = operands
    weights, states = [weight, recurrent, bias, recurrent_bias], [hidden, cell]
    if peephole is not None and _peeps_at_output(o, peephole):
        return _emit_step(op, o, x, states, [*weights, peephole])
    one_step = recurrence.with_leading_axis(op, x, *weights, *states, peephole)
    return [op.Squeeze(y, [0]) for y in recurrence.emit_layer(op, "LSTM", o, one_step)[1:]]


def cell(o: LstmCell, x: Array, weight: Array, recurrent: Array, *others: Any) -> list[Array]:
    hidden, memory, *optional = others
    return _step(o, x, [hidden, memory], weight, recurrent, *optional)


def _peeps_at_output(o: LstmCell, peephole: Value) -> bool:
    """WebNN's output gate sees the old cell state and ONNX's the new, so LSTM would be wrong."""
    weights = api.constant_of(peephole)
    return weights is None or bool(weights[..., o.hidden_size : 2 * o.hidden_size].any())


def _unrolled(
    op: Emitter, o: Lstm, x: Value, weights: Sequence[Value | None], first: Sequence[Value | None]
) -> list[Value]:
    steps, batch, _ = op.shape(x)
    count = api.known(steps, "with peepholeWeight, the number of steps")
    runs = []
    for i, is_backward in enumerate(recurrence.passes(o.direction)):
        own = [weight and op.Gather(weight, i) for weight in weights]
        states = [
            or_filled(op, state and op.Gather(state, i), 0, op.dtype(x), (batch, o.hidden_size))
            for state in first
        ]
        history = {}
        for step in range(count)[:: -1 if is_backward else 1]:
            states = _emit_step(op, o, op.Gather(x, step), states, own)
            history[step] = states[0]
        results = [op.Unsqueeze(state, [0]) for state in states]
        if o.return_sequence:
            rows = [op.Unsqueeze(history[step], [0, 1]) for step in range(count)]
            results.append(op.Concat(*rows, axis=0))
        runs.append(results)
    return [op.Concat(*parts, axis=-3) for parts in zip(*runs, strict=True)]


def _emit_step(
    op: Emitter,
    o: LstmCell,
    x: Value,
    states: Sequence[Value | None],
    weights: Sequence[Value | None],
) -> list[Value]:
    (hidden, memory), (weight, recurrent, bias, recurrent_bias, peephole) = states, weights
    gate, candidate, squash = (
        partial(op.emit, recurrence.onnx_name(name)) for name in o.activations
    )
    seen = op.Gemm(x, weight, bias, transB=True)
    total = op.Add(seen, op.Gemm(hidden, recurrent, recurrent_bias, transB=True))
    sums = dict(zip(o.layout, op.multi("Split", 4, total, axis=1, num_outputs=4), strict=True))
    peepholes = op.multi("Split", 3, peephole, num_outputs=3)
    admit, reveal, retain = (
        gate(op.Add(sums[name], op.Mul(memory, weights)))
        for name, weights in zip(_PEEPHOLES, peepholes, strict=True)
    )
    memory = op.Add(op.Mul(retain, memory), op.Mul(admit, candidate(sums["g"])))
    return [op.Mul(reveal, squash(memory)), memory]


def _step(
    o: LstmCell,
    x: Array,
    states: Sequence[Array],
    weight: Array,
    recurrent: Array,
    bias: Array | None,
    recurrent_bias: Array | None,
    peephole: Array | None,
) -> list[Array]:
    hidden, memory = states
    gate, candidate, squash = (ACTIVATIONS[name] for name in o.activations)
    seen = recurrence.by_gate(o.layout, x, weight, bias)
    recalled = recurrence.by_gate(o.layout, hidden, recurrent, recurrent_bias)
    sums = {name: seen[name] + recalled[name] for name in o.layout}
    if peephole is not None:
        for name, weights in zip(_PEEPHOLES, np.split(peephole, 3), strict=True):
            sums[name] += memory * weights
    memory = gate(sums["f"]) * memory + gate(sums["i"]) * candidate(sums["g"])
    return [gate(sums["o"]) * squash(memory), memory]


OPERATORS = [
    Operator(
        "lstm",
        Lstm,
        infer_lstm,
        lower_lstm,
        lstm,
        ranks={
            "input": 3,
            **recurrence.WEIGHT_RANKS,
            "peepholeWeight": 2,
            "initialHiddenState": 3,
            "initialCellState": 3,
        },
        budget=lambda o, input, *_: recurrence.budget(3, o.activations, input.shape[0]),
        multiple=True,
        positional=("steps", "hiddenSize"),
    ),
    Operator(
        "lstmCell",
        LstmCell,
        infer_cell,
        lower_cell,
        cell,
        ranks={
            "input": 2,
            **recurrence.CELL_WEIGHT_RANKS,
            "hiddenState": 2,
            "cellState": 2,
            "peepholeWeight": 1,
        },
        budget=lambda o, *_: recurrence.budget(1, o.activations),
        multiple=True,
        positional=("hiddenSize",),
    ),
]
