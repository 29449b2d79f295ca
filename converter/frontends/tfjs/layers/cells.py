"""Recurrent cells: what each does in one step, and which WebNN operator does all steps at once."""

from collections.abc import Sequence
from typing import Any

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping, windows
from nnconv.converter.frontends.tfjs.keras import Layer
from nnconv.converter.frontends.tfjs.layers.activations import Activation, activation_of
from nnconv.converter.frontends.tfjs.layers.convolution import window_of
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import Shape
from nnconv.converter.graph.graph import Operand

_NATIVE_ACTIVATIONS = {
    "relu": "relu",
    "sigmoid": "sigmoid",
    "tanh": "tanh",
    "hardsigmoid": "hardSigmoid",
}


class Cell:
    """A SimpleRNN's cell, and what the others share with it. The first state is the output."""

    states = 1

    def __init__(self, b: Builder, layer: Layer) -> None:
        self.b, self.layer = b, layer
        self.kernel, self.recurrent = layer.weight("kernel"), layer.weight("recurrent_kernel")
        self.bias = layer.bias()
        self.units = self.recurrent.shape[-2]
        self.activation = activation_of(layer, "activation", "tanh")
        self.gate_activation = activation_of(layer, "recurrent_activation", "hard_sigmoid")

    def project(self, x: Operand) -> Operand:
        """The inputs' share of all steps, which needs no loop. Both are [steps, batch, ...]."""
        return arithmetic.matmul(self.b, x, self.kernel, self.bias)

    def state_shape(self, x: Operand) -> Shape:
        return (x.shape[1], self.units)

    def step(self, projected: Operand, states: Sequence[Operand]) -> list[Operand]:
        return [self.squash(self.b.add(projected, self.feed_back(states[0])))]

    def native(
        self, x: Operand, states: Sequence[Operand], sequences: bool
    ) -> list[Operand] | None:
        """The last states, then the sequence if it is wanted, where one operator can do it."""
        return None

    def feed_back(self, hidden: Operand) -> Operand:
        return arithmetic.matmul(self.b, hidden, self.recurrent)

    def squash(self, x: Operand) -> Operand:
        return self.activation.apply(self.b, x)

    def gate(self, x: Operand) -> Operand:
        return self.gate_activation.apply(self.b, x)

    def _call(
        self, name: str, x: Operand, activations: Sequence[Activation], options: dict[str, Any]
    ) -> list[Operand] | None:
        if not _NATIVE_ACTIVATIONS.keys() >= {activation.name for activation in activations}:
            return None
        b, steps = self.b, x.shape[0]
        weights = (shaping.unsqueeze(b, b.transpose(w), 0) for w in (self.kernel, self.recurrent))
        results = b.multi(
            name,
            arithmetic.floats(b, x),
            *weights,
            steps if isinstance(steps, int) else str(steps),
            self.units,
            activations=[_NATIVE_ACTIVATIONS[activation.name] for activation in activations],
            **{
                k: shaping.unsqueeze(b, v, 0) if isinstance(v, Operand) else v
                for k, v in options.items()
            },
        )
        return [shaping.squeeze(b, y, [-3]) for y in results]


class Gru(Cell):
    def __init__(self, b: Builder, layer: Layer) -> None:
        super().__init__(b, layer)
        self.resets_after = layer.get("reset_after", False)
        self.recurrent_bias = None
        if self.bias and self.resets_after:
            self.bias, self.recurrent_bias = indexing.unstack(b, self.bias, 0)

    def step(self, projected: Operand, states: Sequence[Operand]) -> list[Operand]:
        b, (hidden,) = self.b, states
        update, reset, new = indexing.split(b, projected, 3, -1)
        fed = arithmetic.add_bias(b, self.feed_back(hidden), self.recurrent_bias)
        fed_update, fed_reset, fed_new = indexing.split(b, fed, 3, -1)
        update, reset = self.gate(b.add(update, fed_update)), self.gate(b.add(reset, fed_reset))
        if self.resets_after:
            fed_new = b.mul(reset, fed_new)
        else:
            kernel = indexing.window(b, self.recurrent, 1, 2 * self.units, self.units)
            fed_new = arithmetic.matmul(b, b.mul(reset, hidden), kernel)
        candidate = self.squash(b.add(new, fed_new))
        return [b.add(b.mul(update, hidden), b.mul(b.sub(1, update), candidate))]

    def native(
        self, x: Operand, states: Sequence[Operand], sequences: bool
    ) -> list[Operand] | None:
        options = {
            "bias": self.bias,
            "recurrentBias": self.recurrent_bias,
            "initialHiddenState": states[0] if states else None,
            "resetAfter": self.resets_after,
            "returnSequence": sequences,
        }
        return self._call("gru", x, [self.gate_activation, self.activation], options)


class Lstm(Cell):
    states = 2

    def step(self, projected: Operand, states: Sequence[Operand]) -> list[Operand]:
        b, (hidden, memory) = self.b, states
        enter, keep, new, leave = indexing.split(b, b.add(projected, self.feed_back(hidden)), 4, -1)
        memory = b.add(b.mul(self.gate(keep), memory), b.mul(self.gate(enter), self.squash(new)))
        return [b.mul(self.gate(leave), self.squash(memory)), memory]

    def native(
        self, x: Operand, states: Sequence[Operand], sequences: bool
    ) -> list[Operand] | None:
        options = {
            "bias": self.bias,
            "layout": "ifgo",
            "returnSequence": sequences,
            **dict(zip(("initialHiddenState", "initialCellState"), states, strict=False)),
        }
        return self._call("lstm", x, [self.gate_activation, *[self.activation] * 2], options)


class ConvLstm(Lstm):
    def __init__(self, b: Builder, layer: Layer) -> None:
        super().__init__(b, layer)
        self.window = window_of(layer, self.kernel.rank - 2)
        layer.read.add("data_format")  # the layer around it moves the channels

    def state_shape(self, x: Operand) -> Shape:
        return (*self.project(x).shape[1:-1], self.units)

    def project(self, x: Operand) -> Operand:
        b, (steps, batch, *image) = self.b, x.shape
        frames = shaping.reshape(b, x, (steps * batch, *image))
        y = windows.convolve(b, frames, self.kernel, self.window, self.bias)
        return shaping.reshape(b, y, (steps, batch, *y.shape[1:]))

    def feed_back(self, hidden: Operand) -> Operand:
        ones = [1] * (hidden.rank - 2)
        return windows.convolve(self.b, hidden, self.recurrent, windows.Window(ones, ones, "same"))

    def native(self, x: Operand, states: Sequence[Operand], sequences: bool) -> None:
        return None


CELLS: dict[str, type[Cell]] = {
    "GRU": Gru,
    "LSTM": Lstm,
    "SimpleRNN": Cell,
    **{f"ConvLSTM{rank}D": ConvLstm for rank in (1, 2, 3)},
}


def cells_of(b: Builder, layer: Layer) -> list[Cell]:
    """The cell of a recurrent layer, or its stack of cells."""
    if layer.kind in ("RNN", "ConvRNN2D"):
        stack = [layer.inner(layer.get("cell"))]
    elif layer.kind == "StackedRNNCells":
        stack = [layer.inner(entry, f"RNNCell_{at}") for at, entry in enumerate(layer.get("cells"))]
    elif (kind := layer.kind.removesuffix("Cell")) in CELLS:
        return [CELLS[kind](b, layer)]
    else:
        raise InputError(f"the cell {quoted(layer.kind)} is not supported")
    cells = [cell for inner in stack for cell in cells_of(b, inner)]
    for inner in stack:
        layer.read.update(inner.config)  # tfjs repeats a cell's settings in its layer
        inner.refuse_unread()
    return cells
