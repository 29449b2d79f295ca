"""gru and gruCell."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value
from nnconv.plugins.operators import _recurrence as recurrence
from nnconv.plugins.operators._numbers import Positive
from nnconv.plugins.operators._recurrence import ACTIVATIONS, Activation, Direction


class GruCell(Options, kw_only=True):
    hidden_size: Positive
    reset_after: bool = True
    layout: Literal["zrn", "rzn"] = "zrn"
    activations: tuple[Activation, Activation] = ("sigmoid", "tanh")


class Gru(GruCell, kw_only=True):
    steps: api.Unsigned | str
    """The input's first dimension: a number, or its name."""
    return_sequence: bool = False
    direction: Direction = "forward"


def infer_gru(
    o: Gru,
    input: Desc,
    weight: Desc,
    recurrent_weight: Desc,
    bias: Desc | None = None,
    recurrent_bias: Desc | None = None,
    initial_hidden_state: Desc | None = None,
) -> list[Desc]:
    weights = (weight, recurrent_weight, bias, recurrent_bias)
    return recurrence.layer_results(o, input, weights, initialHiddenState=initial_hidden_state)


def lower_gru(op: Emitter, o: Gru, x: Value, *operands: Value | None) -> list[Value]:
    sequence, hidden = _emit(op, o, x, *operands)
    return [hidden, sequence] if o.return_sequence else [hidden]


def gru(o: Gru, x: Array, *operands: Array | None) -> list[Array]:
    *weights, hidden = operands
    results = recurrence.run(partial(_step, o), o.direction, x, [hidden], weights, o.hidden_size)
    return results if o.return_sequence else results[:1]


def infer_cell(
    o: GruCell,
    input: Desc,
    weight: Desc,
    recurrent_weight: Desc,
    hidden_state: Desc,
    bias: Desc | None = None,
    recurrent_bias: Desc | None = None,
) -> Desc:
    weights = (weight, recurrent_weight, bias, recurrent_bias)
    return recurrence.cell_results(o, input, weights, hiddenState=hidden_state)[0]


def lower_cell(op: Emitter, o: GruCell, *operands: Value | None) -> Value:
    x, weight, recurrent, hidden, *biases = recurrence.with_leading_axis(op, *operands)
    return op.Squeeze(_emit(op, o, x, weight, recurrent, *biases, hidden)[1], [0])


def cell(
    o: GruCell, x: Array, weight: Array, recurrent: Array, hidden: Array, *biases: Array | None
) -> Array:
    return _step(o, x, [hidden], weight, recurrent, *biases)[0]


def _emit(op: Emitter, o: GruCell, *operands: Value | None) -> list[Value]:
    return recurrence.emit_layer(op, "GRU", o, operands, linear_before_reset=o.reset_after)


def _step(
    o: GruCell,
    x: Array,
    states: Sequence[Array],
    weight: Array,
    recurrent: Array,
    bias: Array | None,
    recurrent_bias: Array | None,
) -> list[Array]:
    (hidden,) = states
    gate, candidate = (ACTIVATIONS[name] for name in o.activations)
    seen = recurrence.by_gate(o.layout, x, weight, bias)
    recalled = recurrence.by_gate(o.layout, hidden, recurrent, recurrent_bias)
    update, reset = (gate(seen[name] + recalled[name]) for name in "zr")
    if o.reset_after:
        kept = reset * recalled["n"]
    else:
        kept = recurrence.by_gate(o.layout, reset * hidden, recurrent, recurrent_bias)["n"]
    return [update * hidden + (1 - update) * candidate(seen["n"] + kept)]


OPERATORS = [
    Operator(
        "gru",
        Gru,
        infer_gru,
        lower_gru,
        gru,
        ranks={"input": 3, **recurrence.WEIGHT_RANKS, "initialHiddenState": 3},
        budget=lambda o, input, *_: recurrence.budget(6, o.activations, input.shape[0]),
        multiple=True,
        positional=("steps", "hiddenSize"),
    ),
    Operator(
        "gruCell",
        GruCell,
        infer_cell,
        lower_cell,
        cell,
        ranks={"input": 2, **recurrence.CELL_WEIGHT_RANKS, "hiddenState": 2},
        budget=lambda o, *_: recurrence.budget(3, o.activations),
        positional=("hiddenSize",),
    ),
]
