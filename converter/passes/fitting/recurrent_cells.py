"""One step of a GRU, LSTM or RNN in one direction, as float32 arithmetic."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32, INT64
from nnconv.converter.passes.matching import attribute, constant_of, optional_operand

type Cell = Callable[..., list[Value]]
"""From one step's input and the states, to the next states."""

type _Activations = Sequence[Callable[[Value], Value]]

_PEEPHOLES = 7
_GATES = {"GRU": 3, "LSTM": 4, "RNN": 1}
_DEFAULTS = {"GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"], "RNN": ["Tanh"]}
# The activations that take an alpha, or a beta too, with their defaults.
_PARAMETERS = {
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "ScaledTanh": {"alpha": 1.0, "beta": 1.0},
    "ThresholdedRelu": {"alpha": 1.0},
}


class Activation(NamedTuple):
    name: str
    parameters: dict[str, float]

    def apply(self, op: Emitter, limit: float | None, x: Value) -> Value:
        x = op.Clip(x, -limit, limit) if limit else x
        alpha, beta = map(self.parameters.get, ("alpha", "beta"))
        if self.name == "Affine":
            return op.Add(op.Mul(x, alpha), beta)
        if self.name == "ScaledTanh":
            return op.Mul(op.Tanh(op.Mul(x, beta)), alpha)
        return op.emit(self.name, x, **self.parameters)


class _Gate(NamedTuple):
    """One gate's weights, in one direction."""

    weight: Value
    recurrent: Value
    bias: Value | None
    recurrent_bias: Value | None

    def of_input(self, op: Emitter, x: Value) -> Value:
        return op.Gemm(x, self.weight, self.bias, transB=1)

    def of_state(self, op: Emitter, hidden: Value) -> Value:
        return op.Gemm(hidden, self.recurrent, self.recurrent_bias, transB=1)

    def total(self, op: Emitter, x: Value, hidden: Value) -> Value:
        return op.Add(self.of_input(op, x), self.of_state(op, hidden))


def default_activations(node: ir.Node) -> list[str]:
    return _DEFAULTS[node.op_type]


def activations_of(node: ir.Node) -> list[list[Activation]]:
    """For each direction. An activation that takes an alpha or a beta uses up the next one."""
    count = len(default_activations(node))
    directions = 2 if attribute(node, "direction") == "bidirectional" else 1
    given = {key: iter(attribute(node, f"activation_{key}", ())) for key in ("alpha", "beta")}
    listed = [
        Activation(name, {k: next(given[k], v) for k, v in _PARAMETERS.get(name, {}).items()})
        for name in attribute(node, "activations") or default_activations(node) * directions
    ]
    return [listed[i * count : (i + 1) * count] for i in range(directions)]


def cell_of(op: Emitter, node: ir.Node, direction: int) -> Cell:
    count, own = _GATES[node.op_type], activations_of(node)[direction]
    weights, recurrents = (_parts(op, pick(op, node, k, direction), count) for k in (1, 2))
    biases = _parts(op, pick(op, node, 3, direction), 2 * count)
    gates = list(map(_Gate, weights, recurrents, biases[:count], biases[count:], strict=False))
    # An LSTM's third activation is of its memory, which is not clipped.
    limits = [attribute(node, "clip")] * 2 + [None]
    activate = [partial(each.apply, op, limit) for each, limit in zip(own, limits, strict=False)]
    if node.op_type == "RNN":
        return lambda x, h: [activate[0](gates[0].total(op, x, h))]
    if node.op_type == "GRU":
        return partial(_gru, op, gates, activate, attribute(node, "linear_before_reset"))
    peepholes = _parts(op, pick(op, node, _PEEPHOLES, direction), 3)
    return partial(_lstm, op, gates, activate, peepholes, attribute(node, "input_forget"))


def _gru(
    op: Emitter, gates: list[_Gate], activate: _Activations, reset_after: bool, x: Value, h: Value
) -> list[Value]:
    update, reset = (activate[0](gate.total(op, x, h)) for gate in gates[:2])
    if reset_after:
        remembered = op.Mul(reset, gates[2].of_state(op, h))
    else:
        remembered = gates[2].of_state(op, op.Mul(reset, h))
    candidate = activate[1](op.Add(gates[2].of_input(op, x), remembered))
    return [op.Add(op.Mul(op.Sub(1.0, update), candidate), op.Mul(update, h))]


def _lstm(
    op: Emitter,
    gates: list[_Gate],
    activate: _Activations,
    peepholes: Sequence[Value | None],
    is_coupled: bool,
    x: Value,
    h: Value,
    memory: Value,
) -> list[Value]:
    def gate(k: int, seen: Value) -> Value:
        total = gates[k].total(op, x, h)
        return activate[0](op.Add(total, op.Mul(seen, peepholes[k])) if peepholes[k] else total)

    candidate = activate[1](gates[3].total(op, x, h))
    admitted = gate(0, memory)
    kept = op.Sub(1.0, admitted) if is_coupled else gate(2, memory)
    memory = op.Add(op.Mul(kept, memory), op.Mul(admitted, candidate))
    return [op.Mul(gate(1, memory), activate[2](memory)), memory]


def pick(op: Emitter, node: ir.Node, position: int, index: int) -> Any:
    """One entry on the first axis of an operand, as float32, or None if it is left out."""
    x = optional_operand(node, position)
    if x is None:
        return None
    if (data := constant_of(x)) is not None:
        return op.const(data[index], FLOAT32)
    return op.cast(op.Gather(x, op.const(index, INT64)), FLOAT32)


def _parts(op: Emitter, x: Value | None, count: int) -> list[Any]:
    if x is None:
        return [None] * count
    if (data := constant_of(x)) is not None:
        return [op.const(part) for part in np.split(data, count)]
    return op.multi("Split", count, x, num_outputs=count)
