"""Writes upsampling by whole factors in the form that runtimes have fast kernels for.

Resize(axes, sizes)                 =>     Resize(four scales)
Resize(nearest, half_pixel)         =>     Resize(nearest, asymmetric, floor), the same pixels
Resize -> Conv(1x1)                 =>     Conv(1x1) -> Resize, on a fraction of the pixels
"""

import onnx_ir as ir

from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.convolutions.images import filter_shape, image_channels, repeat_pixels
from nnconv.converter.passes.framework import Context, emit_before, replace, walk
from nnconv.converter.passes.matching import (
    attribute,
    dims,
    operand,
    optional_operand,
    small_constant,
    sole_user,
)

_FIRST_OPSET = 13
_CENTRED = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
# Past this, float32 coordinates no longer tell neighbouring pixels apart with certainty.
_LARGEST_FACTOR = 256


def simplify_upsampling(context: Context) -> int:
    if context.op.opset < _FIRST_OPSET:
        return 0
    return sum(_simplify(context, node) for node in walk(context.op, "Resize"))


def _simplify(context: Context, node: ir.Node) -> bool:
    op, x, factors = context.op, operand(node, 0), _whole_factors(node)
    coordinates = attribute(node, "coordinate_transformation_mode", "half_pixel")
    repeats = _repeats_pixels(node, coordinates)
    interpolates = attribute(node, "mode") == "linear" and not attribute(node, "antialias")
    if factors is None or not (repeats or interpolates) or coordinates == "tf_crop_and_resize":
        return False
    # The weights of an interpolation add up to 1, so even the bias may come first.
    conv = _pointwise_user(node) if repeats or context.may_change.rounding else None
    unusual = (
        "axes" in node.attributes
        or optional_operand(node, 3) is not None
        or (repeats and coordinates != "asymmetric")
    )
    respell = unusual and context.choose("upsampling", ["plain", "blocked"]) == "blocked"
    if conv is None and not respell:
        return False
    emit_before(op, conv or node)
    if conv is not None:
        x = op.Conv(x, *conv.inputs[1:], **conv.attributes)
    scales = op.const([1, 1, *factors], FLOAT32)
    if repeats and respell:
        result = repeat_pixels(op, x, scales)
    else:
        result = op.Resize(x, None, scales, **{**node.attributes, "axes": None})
    replace(op, conv or node, [result])
    return True


def _whole_factors(node: ir.Node) -> list[int] | None:
    """The factors by which a float32 NCHW image grows in height and width, if they are whole."""
    x, result = operand(node, 0), node.outputs[0]
    if not image_channels(x) or attribute(node, "keep_aspect_ratio_policy", "stretch") != "stretch":
        return None
    factors: list[float] = [1] * 4
    if optional_operand(node, 3) is None:
        if (scales := small_constant(optional_operand(node, 2))) is None:
            return None
        for axis, scale in zip(attribute(node, "axes", range(4)), scales, strict=False):
            factors[axis] = float(scale)
    else:
        for axis, (old, new) in enumerate(
            zip(dims(x) or (), dims(result) or [None] * 4, strict=True)
        ):
            if old and isinstance(old, int) and isinstance(new, int):
                factors[axis] = new / old
            elif old is None or old != new:
                return None
    whole = all(factor % 1 == 0 and 1 <= factor <= _LARGEST_FACTOR for factor in factors)
    return list(map(int, factors[2:])) if whole and factors[:2] == [1, 1] else None


def _repeats_pixels(node: ir.Node, coordinates: str) -> bool:
    rounding = attribute(node, "nearest_mode", "round_prefer_floor")
    return attribute(node, "mode", "nearest") == "nearest" and (
        rounding.startswith("round")
        if coordinates in _CENTRED
        else (coordinates, rounding) == ("asymmetric", "floor")
    )


def _pointwise_user(node: ir.Node) -> ir.Node | None:
    """The convolution that alone reads the result, if it mixes channels and adds none."""
    conv = sole_user(node.outputs[0], "Conv")
    shape = None if conv is None else filter_shape(conv)
    if conv is None or shape is None or shape[2:] != (1, 1):
        return None
    moves = any(attribute(conv, "pads", ())) or max(attribute(conv, "strides", [1])) > 1
    return None if moves or shape[0] > image_channels(node.inputs[0]) else conv
