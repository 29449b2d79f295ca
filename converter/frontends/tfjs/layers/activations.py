"""Activations: as layers, and as a setting of other layers."""

from collections.abc import Callable
from typing import NamedTuple

from nnconv.converter.errors import InputError, did_you_mean, quoted
from nnconv.converter.frontends.tfjs.blocks import arithmetic
from nnconv.converter.frontends.tfjs.keras import OPERATION, Layer, package_of
from nnconv.converter.frontends.tfjs.layers import op_elementwise, op_reductions
from nnconv.converter.frontends.tfjs.layers._common import Table
from nnconv.converter.frontends.tfjs.layers.operations import FUNCTIONS
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import UINT8
from nnconv.converter.graph.graph import Operand


class Activation(NamedTuple):
    name: str
    """The function's, or "" for a layer."""
    apply: Callable[[Builder, Operand], Operand]


def activation_of(layer: Layer, key: str, default: str) -> Activation:
    setting, package = layer.get(key, default), ""
    if isinstance(setting, dict) and isinstance(setting["config"], str):  # a serialised function
        package, setting = package_of(setting), setting["config"]
    elif isinstance(setting, dict):
        inner = layer.inner(setting)
        layer.framework.tfjs_fails_if(inner.kind == "PReLU")
        return Activation("", lambda b, x: layer.apply(b, inner, [x])[0])
    name = arithmetic.activation_key(setting.removesuffix("_v2"))
    if name == "hardsigmoid" and layer.is_keras3:
        name = "hardsigmoid6"
    if name == "gelu" and package == OPERATION:
        name = "gelunew"  # unlike the activation, keras.ops.gelu approximates
    if name not in FUNCTIONS or package not in ("", OPERATION):
        hint = "use one of Keras's own" if package else did_you_mean(name, [*FUNCTIONS])
        raise InputError(f"unknown activation {quoted(package + setting)}", hint)
    return Activation(name, FUNCTIONS[name])


def activate(b: Builder, layer: Layer, x: Operand) -> Operand:
    return activation_of(layer, "activation", "linear").apply(b, x)


def relu(b: Builder, layer: Layer, x: Operand) -> Operand:
    slope, threshold = layer.get("negative_slope", 0), layer.get("threshold", 0)
    if layer.is_tfjs:  # which knows neither
        slope = threshold = 0
    return op_elementwise.relu(b, x, slope, layer.get("max_value", None), threshold)


def masked_softmax(
    b: Builder, x: Operand, axes: list[int], mask: Operand | None, zeroes: bool
) -> Operand:
    """A row that is all masked gives equal shares, or else zeros."""
    if mask is None:
        return op_reductions.softmax(b, x, axes)
    mask = arithmetic.cast(b, mask, UINT8)
    y = op_reductions.softmax(b, b.where(mask, x, -1e9), axes)
    return b.where(mask, y, 0) if zeroes else y


def softmax(b: Builder, layer: Layer, x: Operand) -> Operand:
    mask, axes = layer.mask, layer.per_axis("axis", 1, -1)
    layer.framework.tfjs_fails_if(len(axes) == 1 and axes[0] not in (-1, x.rank - 1))
    layer.read.add("robust_masking")  # either way, a masked score is -1e9
    if mask and layer.is_tfjs and mask.shape != x.shape:
        layer.framework.tfjs_fails_if(True)
        mask = None
    return masked_softmax(b, x, axes, mask, layer.keras >= (3, 10))


LAYERS: Table = {
    "Activation": activate,
    "ELU": lambda b, layer, x: b.elu(x, alpha=layer.get("alpha", 1)),
    "LeakyReLU": lambda b, layer, x: b.leakyRelu(
        x, alpha=layer.get("negative_slope", layer.get("alpha", 0.3))
    ),
    "PReLU": lambda b, layer, x: b.prelu(x, layer.weight("alpha")),
    "ReLU": relu,
    "Softmax": softmax,
    "ThresholdedReLU": lambda b, layer, x: op_elementwise.threshold(b, x, layer.get("theta", 1), 0),
}
