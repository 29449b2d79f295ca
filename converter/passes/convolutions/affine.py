"""Reads runs of operators that scale and shift each channel (axis 1) by constants."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.matching import (
    attribute,
    dims,
    either_way,
    operand,
    producer,
    small_constant,
    sole_user,
)

OPERATORS = ("Add", "BatchNormalization", "Div", "Mul", "Neg", "Sub", "Sum")
_MOST_CHANNELS = 1 << 16
_LONGEST_RUN = 16
# Beyond this, a folded weight could overflow where the separate steps did not.
_LARGEST_FACTOR = 1e12


class Affine(NamedTuple):
    """`result = x * scale + shift`, with one float64 scale and shift for each channel."""

    x: ir.Value
    result: ir.Value
    scale: Array
    shift: Array
    steps: int = 1

    @property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())

    def then(self, later: Affine) -> Affine:
        scale, shift = self.scale * later.scale, self.shift * later.scale + later.shift
        return Affine(self.x, later.result, scale, shift, self.steps + later.steps)

    def is_tame(self) -> bool:
        return bool(np.abs([self.scale, self.shift]).max() < _LARGEST_FACTOR)


def channels_of(x: ir.Value | None) -> int | None:
    sizes = dims(x) or ()
    return sizes[1] if len(sizes) > 2 and isinstance(sizes[1], int) and sizes[1] else None


def per_channel(constant: ir.Value, x: ir.Value) -> Array | None:
    """The number that a constant holds for each channel of `x`, if it varies along nothing else."""
    count, sizes = channels_of(x), dims(x) or ()
    data = small_constant(constant, min(count or 0, _MOST_CHANNELS))
    if count is None or data is None or not data.size or data.ndim > len(sizes):
        return None
    if data.size > 1 and data.shape[1 - len(sizes) :] != (count, *[1] * (len(sizes) - 2)):
        return None
    return np.full(count, data.ravel(), np.float64)


def step_of(node: ir.Node | None) -> Affine | None:
    if node is None or node.domain or node.op_type not in OPERATORS:
        return None
    result = node.outputs[0]
    if result.dtype is None or not result.dtype.is_floating_point():
        return None
    with np.errstate(all="ignore"):
        step = _normalization(node) if node.op_type == "BatchNormalization" else _arithmetic(node)
    return step if step is not None and step.is_tame() else None


def run_after(x: ir.Value, longest: int = _LONGEST_RUN) -> Affine | None:
    """The steps that follow `x`, as long as nothing else reads it or what lies between them."""
    return run_from(sole_user(x), longest)


def run_from(node: ir.Node | None, longest: int = _LONGEST_RUN) -> Affine | None:
    run = step_of(node)
    while run is not None and run.steps < longest:
        step = step_of(sole_user(run.result))
        if step is None or not (longer := run.then(step)).is_tame():
            break
        run = longer
    return run


def run_before(result: ir.Value) -> Affine | None:
    """The steps that lead to `result`, with nothing else reading what lies between them."""
    run = step_of(producer(result, *OPERATORS))
    while run is not None and run.steps < _LONGEST_RUN and sole_user(run.x):
        step = step_of(run.x.producer())
        if step is None or not (longer := step.then(run)).is_tame():
            break
        run = longer
    return run


def _arithmetic(node: ir.Node) -> Affine | None:
    result = node.outputs[0]
    if node.op_type == "Neg":
        x = operand(node, 0)
        count = channels_of(x)
        return None if count is None else Affine(x, result, -np.ones(count), np.zeros(count))
    for swapped, (x, other) in enumerate(either_way(node)):
        if other.const_value is None or (numbers := per_channel(other, x)) is None:
            continue
        one, zero = np.ones_like(numbers), np.zeros_like(numbers)
        match node.op_type, swapped:
            case "Add" | "Sum", _:
                return Affine(x, result, one, numbers)
            case "Sub", _:
                return Affine(x, result, *((-one, numbers) if swapped else (one, -numbers)))
            case "Mul", _:
                return Affine(x, result, numbers, zero)
            case "Div", 0:
                return Affine(x, result, 1 / numbers, zero)
    return None


def _normalization(node: ir.Node) -> Affine | None:
    x = operand(node, 0)
    found = [small_constant(value, _MOST_CHANNELS) for value in node.inputs[1:]]
    parameters = [data for data in found if data is not None and data.shape == (channels_of(x),)]
    if len(parameters) < 4 or len(node.outputs) > 1 or attribute(node, "training_mode"):
        return None
    gamma, beta, mean, variance = (data.astype(np.float64) for data in parameters)
    scale = gamma / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
    return Affine(x, node.outputs[0], scale, beta - mean * scale)
