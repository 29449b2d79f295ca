"""Resize, written with Gather and arithmetic, one axis at a time. Any size may be computed.

Coordinates are worked out in float32 and in the CPU oracle's order, since nearest neighbours
depend on their last bit.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.datatypes import FLOAT32, INT64
from nnconv.converter.passes.fitting.decompositions import refined_quotient
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.matching import (
    attribute,
    dims,
    is_constant,
    operands,
    optional_operand,
    rank,
    small_constant,
)

# The CPU oracle takes a coordinate this near to halfway for a tie.
_TIE = 1e-6


class _Axis(NamedTuple):
    """One axis of a Resize. The values are float32 scalars."""

    position: int
    before: Value
    after: Value
    scale: Value
    region: tuple[Value, ...]
    divide: Callable[[Value, Value], Value]
    """Exact: constants are folded so, and other quotients have to be refined."""


def scales_and_sizes(node: ir.Node) -> tuple[Value | None, Value | None]:
    """The one that is given, and None. Before opset 11, the scales were the second operand."""
    sizes = optional_operand(node, 3)
    if sizes is not None and dims(sizes) != (0,):
        return None, sizes
    return node.inputs[1:3][-1] if node.inputs[1:] else None, None


def resized_axes(node: ir.Node) -> dict[int, int]:
    """Each axis that may change, with its place among the scales or sizes."""
    before, after = dims(node.inputs[0]) or (), dims(node.outputs[0])
    scales = small_constant(scales_and_sizes(node)[0])
    places = {}
    for i, axis in enumerate(attribute(node, "axes") or range(len(before))):
        if scales is not None:
            is_kept = scales[i] == 1
        else:
            is_kept = after is not None and before[axis] is not None and before[axis] == after[axis]
        if not is_kept or crops(node) or keeps_aspect_ratio(node):
            places[axis % len(before)] = i
    return places


def keeps_aspect_ratio(node: ir.Node) -> bool:
    policy = attribute(node, "keep_aspect_ratio_policy", "stretch")
    return policy != "stretch" and scales_and_sizes(node)[1] is not None


def transformation(node: ir.Node) -> str:
    return str(attribute(node, "coordinate_transformation_mode", "half_pixel"))


def resize_by_gathering(context: Context, node: ir.Node) -> Value:
    op, source = context.op, operands(node)[0]
    is_nearest = attribute(node, "mode", "nearest") == "nearest"
    if rank(source) is None or not (is_nearest or op.dtype(source).is_floating_point()):
        raise UnsupportedError("has no such Resize for integers, or for an unknown rank")
    x = source if is_nearest else op.cast(source, FLOAT32)
    count, outside = len(op.shape(x)), []
    for axis in _axes(op, node):
        trailing = [*range(1, count - axis.position)]
        at = _coordinates(op, node, axis)
        if is_nearest:
            x = _gather(op, x, axis, _nearest(op, node, at))
        else:
            taps, weights = _filter(op, node, axis, at)
            weights = op.Unsqueeze(weights, [i + 1 for i in trailing]) if trailing else weights
            terms = op.Mul(_gather(op, x, axis, taps), weights)
            x = op.ReduceSum(terms, [axis.position + 1], keepdims=0)
        if crops(node):
            beyond = op.Or(op.Less(at, 0.0), op.Greater(at, op.Sub(axis.before, 1.0)))
            outside.append(op.Unsqueeze(beyond, trailing) if trailing else beyond)
    for beyond in outside:
        x = op.Where(beyond, op.const(attribute(node, "extrapolation_value", 0), x.dtype), x)
    return op.cast(x, op.dtype(source))


def crops(node: ir.Node) -> bool:
    return transformation(node) == "tf_crop_and_resize"


def _axes(op: Emitter, node: ir.Node) -> list[_Axis]:
    x, (scales, sizes) = operands(node)[0], scales_and_sizes(node)
    places, shape = resized_axes(node), op.Shape(x)
    count = len(attribute(node, "axes") or op.shape(x))

    def entry(vector: Value | None, i: int) -> Value:
        data = small_constant(vector)
        if data is not None:
            return op.const(data[i], FLOAT32)
        return op.cast(op.Gather(vector, op.const(i, INT64)), FLOAT32)

    axes = []
    for position, i in places.items():
        size = op.shape(x)[position]
        before = op.const(size, FLOAT32) if isinstance(size, int) else entry(shape, position)
        is_fixed = isinstance(size, int) and is_constant(sizes or scales)
        divide = op.Div if is_fixed else partial(refined_quotient, op)
        if sizes is None:
            scale = entry(scales, i)
            after = op.Floor(op.Mul(before, scale))
        else:
            after = entry(sizes, i)
            scale = divide(after, before)
        region = tuple(entry(node.inputs[1], k) for k in (i, count + i) if crops(node))
        axes.append(_Axis(position, before, after, scale, region, divide))
    if not keeps_aspect_ratio(node):
        return axes
    extreme = "Min" if attribute(node, "keep_aspect_ratio_policy") == "not_larger" else "Max"
    scale = op.emit(extreme, *(axis.scale for axis in axes))
    return [
        axis._replace(scale=scale, after=op.Floor(op.Add(op.Mul(axis.before, scale), 0.5)))
        for axis in axes
    ]


def _counting(op: Emitter, start: Value, stop: Value) -> Value:
    """The whole numbers from `start` up to `stop`, as float32."""
    return op.Cast(op.Range(op.Cast(start, to=INT64), op.Cast(stop, to=INT64), 1), to=FLOAT32)


def _coordinates(op: Emitter, node: ir.Node, axis: _Axis) -> Value:
    """Where in the input each element of the output lies."""
    kind, steps = transformation(node), _counting(op, op.const(0, FLOAT32), axis.after)
    last, is_single = op.Sub(axis.before, 1.0), op.Cast(op.Less(axis.after, 2.0), to=FLOAT32)
    intervals = op.Max(op.Sub(axis.after, 1.0), 1.0)
    if kind == "asymmetric":
        return axis.divide(steps, axis.scale)
    if kind == "align_corners":
        return axis.divide(op.Mul(steps, last), intervals)
    if kind == "tf_crop_and_resize":
        start, end = axis.region
        spread = op.Div(op.Mul(op.Mul(steps, op.Sub(end, start)), last), intervals)
        first = op.Add(start, op.Mul(op.Mul(op.Sub(end, start), 0.5), is_single))
        return op.Add(op.Mul(first, last), spread)
    centres = op.Sub(axis.divide(op.Add(steps, 0.5), axis.scale), 0.5)
    if kind == "pytorch_half_pixel":
        return op.Mul(centres, op.Sub(1.0, is_single))
    if kind == "half_pixel_symmetric":
        covered = op.Div(axis.after, op.Mul(axis.scale, axis.before))
        return op.Add(op.Mul(op.Mul(axis.before, 0.5), op.Sub(1.0, covered)), centres)
    return centres


def _nearest(op: Emitter, node: ir.Node, at: Value) -> Value:
    rounding = attribute(node, "nearest_mode", "round_prefer_floor")
    if rounding in ("floor", "ceil"):
        return op.emit(rounding.title(), at)
    below = op.Floor(at)
    halfway = 0.5 + _TIE if rounding == "round_prefer_floor" else 0.5 - _TIE
    return op.Add(below, op.Cast(op.Less(halfway, op.Sub(at, below)), to=FLOAT32))


def _filter(op: Emitter, node: ir.Node, axis: _Axis, at: Value) -> tuple[Value, Value]:
    """For each coordinate, a row of the positions around it, and a row of their weights."""
    is_cubic = attribute(node, "mode") == "cubic"
    # Antialiasing stretches the filter by as much as the axis shrinks.
    density = op.Min(axis.scale, 1.0) if attribute(node, "antialias") else op.const(1, FLOAT32)
    reach = op.Ceil(op.Div(2.0 if is_cubic else 1.0, density))
    column = op.Unsqueeze(at, [1])
    taps = op.Add(op.Floor(column), _counting(op, op.Sub(1.0, reach), op.Add(reach, 1.0)))
    distance = op.Mul(op.Abs(op.Sub(taps, column)), density)
    if is_cubic:
        weights = _cubic(op, distance, attribute(node, "cubic_coeff_a", -0.75))
    else:
        weights = op.Relu(op.Sub(1.0, distance))
    if attribute(node, "exclude_outside"):
        is_inside = op.And(op.Less(-1.0, taps), op.Less(taps, axis.before))
        weights = op.Where(is_inside, weights, 0.0)
    return taps, op.Div(weights, op.ReduceSum(weights, [1]))


def _cubic(op: Emitter, distance: Value, a: float) -> Value:
    """Keys' kernel, which is 0 at a distance of 1 and from 2 on."""
    d = op.Min(distance, 2.0)
    near = op.Add(op.Mul(op.Sub(op.Mul(d, a + 2), a + 3), op.Mul(d, d)), 1.0)
    rest = op.Sub(d, 2.0)
    far = op.Mul(op.Mul(op.Sub(d, 1.0), op.Mul(rest, rest)), np.float32(a))
    return op.Where(op.Less(d, 1.0), near, far)


def _gather(op: Emitter, x: Value, axis: _Axis, positions: Value) -> Value:
    inside = op.Max(op.Min(positions, op.Sub(axis.before, 1.0)), 0.0)
    return op.Gather(x, op.Cast(inside, to=INT64), axis=axis.position)
