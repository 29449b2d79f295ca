"""Layers that shift and scale a tensor."""

from collections.abc import Sequence

import numpy as np

from nnconv.converter.errors import require
from nnconv.converter.frontends.tfjs.blocks import arithmetic, shaping
from nnconv.converter.frontends.tfjs.keras import Layer
from nnconv.converter.frontends.tfjs.layers import op_reductions
from nnconv.converter.frontends.tfjs.layers._common import Table
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import product
from nnconv.converter.graph.graph import Operand


def _axes(layer: Layer, x: Operand, default: int | list[int] = -1) -> list[int]:
    return sorted(shaping.axis_of(axis, x.rank) for axis in layer.per_axis("axis", 1, default))


def _along(b: Builder, values: Operand, x: Operand, axes: Sequence[int]) -> Operand:
    """Values for the given axes of `x`, with the other axes added."""
    sizes = iter(values.shape if values.rank == len(axes) else [x.shape[axis] for axis in axes])
    shape = [next(sizes) if axis in axes else 1 for axis in range(min(axes), x.rank)]
    return shaping.reshape(b, values, shape)


def _scale_and_bias(layer: Layer) -> dict[str, Operand]:
    switches = (("scale", "scale", "gamma"), ("bias", "center", "beta"))
    return {role: layer.weight(name) for role, key, name in switches if layer.get(key, True)}


def rescaling(b: Builder, layer: Layer, x: Operand) -> Operand:
    return b.add(b.mul(arithmetic.floats(b, x), layer.get("scale")), layer.get("offset", 0))


def batch_norm(b: Builder, layer: Layer, x: Operand) -> Operand:
    (axis,), affine = _axes(layer, x), _scale_and_bias(layer)
    layer.framework.tfjs_fails_if(x.rank > 4 or axis != x.rank - 1)
    moments = layer.weight("moving_mean"), layer.weight("moving_variance")
    return b.batchNormalization(
        x, *moments, axis=axis, epsilon=layer.get("epsilon", 1e-3), **affine
    )


def layer_norm(b: Builder, layer: Layer, x: Operand) -> Operand:
    axes, epsilon = _axes(layer, x), layer.get("epsilon", 1e-3)
    layer.framework.tfjs_fails_if(x.rank > 4)
    if not layer.get("rms_scaling", False):
        return b.layerNormalization(x, axes=axes, epsilon=epsilon, **_scale_and_bias(layer))
    layer.read |= {"scale", "center"}
    # Despite its name, it divides by the standard deviation.
    deviation = b.sqrt(b.add(op_reductions.variance(b, x, axes, keepdims=True), epsilon))
    return b.mul(b.div(x, deviation), _along(b, layer.weight("gamma"), x, axes))


def rms_norm(b: Builder, layer: Layer, x: Operand) -> Operand:
    axes, epsilon = _axes(layer, x), layer.get("epsilon", 1e-6)
    return op_reductions.rms_norm(b, x, layer.weight("scale"), axes, epsilon)


def group_norm(b: Builder, layer: Layer, x: Operand) -> Operand:
    require(layer.is_keras3 or not layer.mask, "a mask is not supported")
    (axis,), groups = _axes(layer, x), layer.get("groups", 32)
    ordered = shaping.move_axis(b, x, axis, 1)
    groups = x.shape[axis] if groups == -1 else groups
    size = x.shape[axis] // groups * product(ordered.shape[2:])
    rows = shaping.reshape(b, ordered, (x.shape[0], groups, size))
    y = b.layerNormalization(rows, axes=[2], epsilon=layer.get("epsilon", 1e-3))
    y = shaping.move_axis(b, shaping.reshape(b, y, ordered.shape), 1, axis)
    for role, values in _scale_and_bias(layer).items():
        y = b.call("mul" if role == "scale" else "add", y, _along(b, values, x, [axis]))
    return y


def unit_norm(b: Builder, layer: Layer, x: Operand) -> Operand:
    return op_reductions.unit_length(b, x, _axes(layer, x), 1e-24 if layer.is_keras3 else 1e-12)


def normalization(b: Builder, layer: Layer, x: Operand) -> Operand:
    axes, moments = _axes(layer, x, []), []
    for name in ("mean", "variance"):
        given = layer.get(name, None)
        moment = layer.weight(name) if given is None else b.constant(np.array(given, float))
        moments.append(moment if moment.shape in ((), (1,)) else _along(b, moment, x, axes))
    mean, deviation = moments[0], b.max(b.sqrt(moments[1]), 1e-7)
    x = arithmetic.floats(b, x)
    if layer.get("invert", False):
        return b.add(b.mul(x, deviation), mean)
    return b.div(b.sub(x, mean), deviation)


LAYERS: Table = {
    "BatchNormalization": batch_norm,
    "GroupNormalization": group_norm,
    "LayerNormalization": layer_norm,
    "Normalization": normalization,
    "RMSNormalization": rms_norm,
    "Rescaling": rescaling,
    "UnitNormalization": unit_norm,
}
