"""What GRU and LSTM have in common: their operands, and how they run along a sequence."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, InputError, Value
from nnconv.plugins.operators._checks import check_operand
from nnconv.plugins.operators._lowering import or_filled

type Activation = Literal["relu", "sigmoid", "tanh", "hardSigmoid"]
"""hardSigmoid is not WebNN's: it is the default of TensorFlow.js layers."""
type Direction = Literal["forward", "backward", "both"]

WEIGHT_RANKS = {"weight": 3, "recurrentWeight": 3, "bias": 2, "recurrentBias": 2}
CELL_WEIGHT_RANKS = {name: rank - 1 for name, rank in WEIGHT_RANKS.items()}
ACTIVATIONS: dict[Activation, Callable[[Array], Array]] = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "hardSigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
}

_ONNX_DIRECTIONS = {"forward": "forward", "backward": "reverse", "both": "bidirectional"}
_ACTIVATION_BUDGETS = {"relu": 0, "sigmoid": 34, "tanh": 16, "hardSigmoid": 2}


def passes(direction: Direction) -> list[bool]:
    """For each run along the sequence, whether it goes backwards."""
    return [False, True] if direction == "both" else [direction == "backward"]


def layer_results(
    o: Any, x: Desc, weights: Sequence[Desc | None], **states: Desc | None
) -> list[Desc]:
    """Checks a layer's operands. It gives the last of each state, then perhaps the sequence."""
    if isinstance(o.steps, int) and api.differ(o.steps, x.shape[0]):
        raise InputError(f"steps is {o.steps}, but the input is {x}")
    last = cell_results(o, x, weights, len(passes(o.direction)), **states)
    return [*last, x.with_shape((x.shape[0], *last[0].shape))] if o.return_sequence else last


def cell_results(
    o: Any, x: Desc, weights: Sequence[Desc | None], *directions: int, **states: Desc | None
) -> list[Desc]:
    """`weights` are in the order of WEIGHT_RANKS. A cell has no axis for its directions."""
    rows = (*directions, len(o.layout) * o.hidden_size)
    shapes = ((*rows, x.shape[-1]), (*rows, o.hidden_size), rows, rows)
    for name, weight, shape in zip(WEIGHT_RANKS, weights, shapes, strict=True):
        check_operand(name, weight, x.dtype, shape)
    state = x.with_shape((*directions, x.shape[-2], o.hidden_size))
    for name, given in states.items():
        check_operand(name, given, x.dtype, state.shape)
    return [state] * len(states)


def budget(wpt: int, activations: Sequence[Activation], steps: api.Dim = 1) -> int:
    """WPT measures these layers with relu alone. Other activations add their own budgets."""
    each_step = sum(_ACTIVATION_BUDGETS[name] for name in activations)
    return wpt + each_step * api.known(steps, "the number of steps")


def _onnx_weights(
    op: Emitter, stored: str, wanted: str, hidden: int, weights: Sequence[Value | None]
) -> list[Value | None]:
    """W, R and B: the weights with their gates in ONNX's order, and the two biases as one."""
    if stored != wanted:
        blocks = np.arange(len(stored) * hidden).reshape(-1, hidden)
        rows = op.const(blocks[[stored.index(gate) for gate in wanted]].ravel(), api.INT64)
        weights = [x and op.Gather(x, rows, axis=1) for x in weights]
    weight, recurrent, *biases = weights
    assert weight is not None
    if not any(biases):
        return [weight, recurrent, None]
    filled = [or_filled(op, x, 0, op.dtype(weight), op.shape(weight)[:2]) for x in biases]
    return [weight, recurrent, op.Concat(*filled, axis=1)]


def onnx_name(activation: Activation) -> str:
    return activation[0].upper() + activation[1:]


def emit_layer(
    op: Emitter, op_type: str, o: Any, operands: Sequence[Value | None], **attributes: object
) -> list[Value]:
    """A GRU or LSTM. `operands` are the input, the four weights, then the states and the rest."""
    gates, results = {"GRU": ("zrn", 2), "LSTM": ("iofg", 3)}[op_type]
    weights = _onnx_weights(op, o.layout, gates, o.hidden_size, operands[1:5])
    direction: Direction = getattr(o, "direction", "forward")  # a cell has none
    names = list(map(onnx_name, o.activations)) * len(passes(direction))
    hard = names.count("HardSigmoid")  # ONNX Runtime's defaults for it are 0, not ONNX's
    attributes |= {
        "hidden_size": o.hidden_size,
        "direction": _ONNX_DIRECTIONS[direction],
        "activations": names,
        "activation_alpha": [0.2] * hard or None,
        "activation_beta": [0.5] * hard or None,
    }
    return op.multi(op_type, results, operands[0], *weights, None, *operands[5:], **attributes)


def with_leading_axis(op: Emitter, *operands: Value | None) -> list[Value | None]:
    """A cell's operands, as those of a layer with one step and one direction."""
    return [x and op.Unsqueeze(x, [0]) for x in operands]


def run(
    cell: Callable[..., Sequence[Array]],
    direction: Direction,
    x: Array,
    states: Sequence[Array | None],
    weights: Sequence[Array | None],
    hidden: int,
) -> list[Array]:
    """For the references: the last of each state, then the first state at every step.

    `cell(x, states, *weights)` returns the next states.
    """
    backwards = passes(direction)
    shape = (len(backwards), x.shape[1], hidden)
    last = [np.zeros(shape) if state is None else state.copy() for state in states]
    sequence = np.empty((len(x), *shape))
    for i, is_backward in enumerate(backwards):
        own = [None if weight is None else weight[i] for weight in weights]
        for step in range(len(x))[:: -1 if is_backward else 1]:
            following = cell(x[step], [state[i] for state in last], *own)
            for state, value in zip(last, following, strict=True):
                state[i] = value
            sequence[step, i] = last[0][i]
    return [*last, sequence]


def by_gate(layout: str, x: Array, weight: Array, bias: Array | None) -> dict[str, Array]:
    """For the references: `x` through a dense layer, as each gate's part."""
    y = x @ weight.T if bias is None else x @ weight.T + bias
    return dict(zip(layout, np.split(y, len(layout), axis=1), strict=True))
