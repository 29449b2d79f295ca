"""Folds batch normalisation, and scales and biases of any spelling, into convolutions.

Conv -> BatchNormalization -> Mul(c) -> Add(c)     =>     Conv
Conv -> Add(residual) -> Add(c)                    =>     Conv -> Add(residual)
Sub(c) -> Mul(c) -> Sub(c) -> Conv                 =>     Add(c) -> Conv
Mul(number) -> Pad -> Transpose -> Add(c) -> Conv  =>     Pad -> Transpose -> Add(c) -> Conv

These round in other places than the source does. Within WPT's budgets, the one fold is that of
a bias into a convolution that has none.
"""

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32, Array
from nnconv.converter.passes.constants import can_derive, derive
from nnconv.converter.passes.convolutions.affine import Affine, channels_of, run_after, run_before
from nnconv.converter.passes.convolutions.padding import pads_with_zeros
from nnconv.converter.passes.framework import Context, replace, set_operand, walk
from nnconv.converter.passes.matching import (
    attribute,
    constant_of,
    is_constant,
    operand,
    optional_operand,
    producer,
    rank,
    sole_user,
    use_count,
)
from nnconv.converter.passes.patterns.scalars import Linear, linear_step

# In narrower types, a scaled weight may overflow or lose its digits.
_SCALABLE = (FLOAT32, ir.DataType.DOUBLE)


def fold_scale_and_bias(context: Context) -> int:
    op, changes = context.op, 0
    for conv in walk(op, "Conv", "ConvTranspose"):
        if context.may_change.rounding:
            changes += _fold_after(op, conv) + _fold_after_residual(op, conv)
        else:
            changes += _fold_first_bias(op, conv)
    # A run between two convolutions has gone into the first by now, which takes its shift too.
    for conv in walk(op, "Conv") if context.may_change.rounding else ():
        changes += _fold_before(op, conv)
    return changes


def _fold_first_bias(op: Emitter, conv: ir.Node) -> bool:
    run = run_after(conv.outputs[0], longest=1)
    if run is None or run.scales or optional_operand(conv, 2) is not None:
        return False
    return sole_user(run.x, "Add", "Sub") is not None and _absorb(op, conv, run)


def _fold_after(op: Emitter, conv: ir.Node) -> bool:
    run = run_after(conv.outputs[0])
    return run is not None and _absorb(op, conv, run)


def _fold_after_residual(op: Emitter, conv: ir.Node) -> bool:
    total = sole_user(conv.outputs[0], "Add", "Sum")
    if total is None or channels_of(total.outputs[0]) != channels_of(conv.outputs[0]):
        return False
    run = run_after(total.outputs[0], longest=1)
    if run is None or run.scales or rank(run.x) != rank(conv.outputs[0]):
        return False
    return _absorb(op, conv, run)


def _absorb(op: Emitter, conv: ir.Node, run: Affine) -> bool:
    bias, last = optional_operand(conv, 2), run.result.producer()
    if last is None or (bias is not None and not is_constant(bias)):
        return False
    if run.scales:
        if not _can_scale(conv):
            return False
        _scale_filter(op, conv, run.scale, outputs=True)
    if bias is not None or run.shift.any():
        old = constant_of(bias)
        shift = run.shift if old is None else old.astype(np.float64) * run.scale + run.shift
        set_operand(conv, 2, op.const(shift, run.x.dtype))
    replace(op, last, [run.x])
    return True


def _fold_before(op: Emitter, conv: ir.Node) -> bool:
    x, count = operand(conv, 0), channels_of(conv.inputs[0])
    if count is None or not sole_user(x) or not _can_scale(conv):
        return False
    run = run_before(x) or Affine(x, x, np.ones(count), np.zeros(count))
    earlier = _earlier_scaling(run.x)
    scale = run.scale * (1 if earlier is None else earlier[1].scale)
    if (scale == 1).all() or not scale.all():
        return False
    # The shift has to stay, since padding is not shifted.
    folded = run._replace(scale=scale, shift=run.shift / scale)
    if not folded.is_tame():
        return False
    x, shape = run.x, (-1, *[1] * ((rank(x) or 0) - 2))
    if folded.shift.any():
        x = op.Add(x, op.const(folded.shift.reshape(shape), x.dtype))
    _scale_filter(op, conv, scale, outputs=False)
    set_operand(conv, 0, x)
    if earlier is not None:
        replace(op, earlier[0], [earlier[1].x])
    return True


def _earlier_scaling(x: ir.Value) -> tuple[ir.Node, Linear] | None:
    """A multiplication by one number, of which `x` is the only result, transposed or padded."""
    moved = False
    while sole_user(x) and (node := x.producer()) is not None:
        if producer(x, "Transpose") or (producer(x, "Pad") and pads_with_zeros(node)):
            x, moved = operand(node, 0), True
        else:
            step = linear_step(node) if moved else None
            return (node, step) if step is not None and not step.shift else None
    return None


def _can_scale(conv: ir.Node) -> bool:
    """Whether the filter can change, without the model holding it twice."""
    weights = operand(conv, 1)
    return weights.dtype in _SCALABLE and can_derive(weights) and use_count(weights) == 1


def _scale_filter(op: Emitter, conv: ir.Node, scale: Array, *, outputs: bool) -> None:
    groups = attribute(conv, "group", 1)
    # With its groups apart, a filter is [group, outputs, inputs, taps]; a transposed
    # convolution's has its inputs first.
    leading = outputs == (conv.op_type == "Conv")
    factors = scale.reshape((groups, -1, 1, 1) if leading else (groups, 1, -1, 1))

    def scaled(weights: Array) -> Array:
        grouped = weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)
        return np.reshape(grouped * factors.astype(weights.dtype), weights.shape)

    set_operand(conv, 1, derive(op, scaled, [operand(conv, 1)]))
