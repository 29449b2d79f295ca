"""Operators and options that opsets 14 to 21 added, written with what opset 13 has."""

import math

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, INT8, INT64, NIBBLES
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import known
from nnconv.converter.passes.constants import derive
from nnconv.converter.passes.fitting.decompositions import DECOMPOSITIONS
from nnconv.converter.passes.framework import Context, Result, Rule, again
from nnconv.converter.passes.matching import (
    attribute,
    is_constant,
    operand,
    optional_operand,
    small_constant,
)


def widened(op: Emitter, x: Value) -> Value:
    """One float16 operator rounds once. Written in pieces, it would round and overflow in each."""
    return op.cast(x, FLOAT32) if x.dtype == FLOAT16 else x


def hard_swish(context: Context, node: ir.Node) -> Value:
    op, x = context.op, operand(node, 0)
    return op.Mul(x, op.HardSigmoid(x, alpha=1 / 6, beta=0.5))


def mish(context: Context, node: ir.Node) -> Value:
    op, x = context.op, operand(node, 0)
    return op.Mul(x, op.Tanh(op.Softplus(x)))


def gelu(context: Context, node: ir.Node) -> Value:
    op, given = context.op, operand(node, 0)
    x = widened(op, given)
    if attribute(node, "approximate") == "tanh":
        cubic = op.Add(x, op.Mul(op.Mul(op.Mul(x, x), x), 0.044715))
        step = op.Tanh(op.Mul(cubic, math.sqrt(2 / math.pi)))
    else:
        step = op.Erf(op.Div(x, math.sqrt(2)))
    return op.cast(op.Mul(op.Mul(x, 0.5), op.Add(step, 1.0)), op.dtype(given))


def layer_normalization(context: Context, node: ir.Node) -> list[Value]:
    op, given = context.op, operand(node, 0)
    rank = len(op.shape(given))
    axes = list(range(attribute(node, "axis", -1) % rank, rank))
    x = widened(op, given)
    mean = op.ReduceMean(x, axes)
    centered = op.Sub(x, mean)
    variance = op.ReduceMean(op.Mul(centered, centered), axes)
    deviation = op.Sqrt(op.Add(variance, attribute(node, "epsilon", 1e-5)))
    y = op.Mul(op.Div(centered, deviation), widened(op, operand(node, 1)))
    if (bias := optional_operand(node, 2)) is not None:
        y = op.Add(y, widened(op, bias))
    results = [op.cast(y, op.dtype(given))]
    if len(node.outputs) > 1:
        results += [op.cast(z, FLOAT32) for z in (mean, op.Reciprocal(deviation))]
    return results


def cast_like(context: Context, node: ir.Node) -> Value:
    return context.op.Cast(operand(node, 0), to=context.op.dtype(operand(node, 1)))


def part_of_shape(context: Context, node: ir.Node) -> Value | None:
    if not node.attributes:
        return None
    start, end = attribute(node, "start", 0), attribute(node, "end", INT64.max)
    return context.op.Slice(context.op.Shape(operand(node, 0)), [start], [end])


def reshape_to_zero(context: Context, node: ir.Node) -> Value | None:
    """A size of 0 copies the input's, so an empty input is first given 0 on every axis."""
    op, x, sizes = context.op, operand(node, 0), operand(node, 1)
    if not attribute(node, "allowzero"):
        return None
    if (data := small_constant(sizes)) is not None and data.all():
        return op.Reshape(x, sizes)
    rank = len(op.shape(node.outputs[0]))
    column = op.Reshape(x, [-1, *[1] * (rank - 1)])
    return op.Reshape(op.Slice(column, [0] * rank, op.Expand(op.Size(x), [rank])), sizes)


def _is_dilated(node: ir.Node) -> bool:
    return any(dilation > 1 for dilation in attribute(node, "dilations", ()))


def dilated_average(context: Context, node: ir.Node) -> Value | None:
    """Each window's sum over its count, both by a depthwise convolution with ones."""
    if not _is_dilated(node) or attribute(node, "ceil_mode"):
        return None
    op, x = context.op, widened(context.op, operand(node, 0))
    (_, channels, *sizes), window = op.shape(x), attribute(node, "kernel_shape")
    shared = {
        k: v for k, v in node.attributes.items() if k not in ("ceil_mode", "count_include_pad")
    }

    def sums(image: Value, groups: int) -> Value:
        return op.Conv(
            image, op.const(np.ones((groups, 1, *window)), x.dtype), group=groups, **shared
        )

    count: Value | int = math.prod(window)
    if not attribute(node, "count_include_pad"):
        plane = Desc(op.dtype(x), (1, 1, *sizes))
        count = sums(op.describe(op.Expand(op.const(1, x.dtype), op.sizes(plane.shape)), plane), 1)
    total = sums(x, known(channels, "for a dilated average, the number of channels"))
    return op.cast(op.Div(total, count), op.dtype(operand(node, 0)))


def newer_lp_pool(context: Context, node: ir.Node) -> Result:
    is_newer = _is_dilated(node) or attribute(node, "ceil_mode")
    return DECOMPOSITIONS[node.op_type](context, node) if is_newer else None


def pad_on_every_axis(context: Context, node: ir.Node) -> list[Value] | None:
    pads, axes = small_constant(operand(node, 1)), small_constant(optional_operand(node, 3))
    if pads is None or axes is None:
        return None
    op, x = context.op, operand(node, 0)
    spread = np.zeros((2, len(op.shape(x))), np.int64)
    spread[:, axes] = pads.reshape(2, -1)
    return again(op, node, x, spread.ravel(), node.inputs[2])


def resize_on_every_axis(context: Context, node: ir.Node) -> list[Value] | None:
    axes, sizes = attribute(node, "axes"), optional_operand(node, 3)
    crops = attribute(node, "coordinate_transformation_mode") == "tf_crop_and_resize"
    if axes is None or crops:
        return None
    op, x = context.op, operand(node, 0)
    rank = len(op.shape(x))
    places = op.const([axis % rank for axis in axes], INT64)
    if sizes is not None:
        spread = [None, op.ScatterElements(op.Shape(x), places, sizes)]
    elif (given := small_constant(operand(node, 2))) is not None:
        scales = np.ones(rank, np.float32)
        scales[list(axes)] = given
        spread = [op.const(scales)]
    else:
        return None
    return again(op, node, x, None, *spread, axes=None)


def uneven_split(context: Context, node: ir.Node) -> list[Value] | None:
    """With no sizes, the older Split needs the axis to divide evenly."""
    op, x, count = context.op, operand(node, 0), len(node.outputs)
    if "num_outputs" not in node.attributes:
        return None
    size = op.shape(x)[attribute(node, "axis", 0)]
    if size % count == 0:
        return None
    part = (size + count - 1) // count
    sizes = op.sizes([*[part] * (count - 1), size - part * (count - 1)])
    return again(op, node, x, sizes, num_outputs=None)


def constants_in_bytes(context: Context, node: ir.Node) -> list[Value] | None:
    """4-bit weights as int8, which holds all their values."""
    narrow = [x for x in node.inputs if x is not None and x.dtype in NIBBLES]
    if not narrow or not all(map(is_constant, narrow)):
        return None
    wide = {x: derive(context.op, np.asarray, [x], dtype=INT8) for x in narrow}
    return again(context.op, node, *(x and wide.get(x, x) for x in node.inputs))


def blocked_quantization(context: Context, node: ir.Node) -> Result:
    return DECOMPOSITIONS[node.op_type](context, node) if attribute(node, "block_size") else None


def float16_quantization(context: Context, node: ir.Node) -> Result:
    if operand(node, 1).dtype != FLOAT16:
        return None
    op = context.op
    (y,) = again(op, node, *(x and widened(op, x) for x in node.inputs))
    return op.cast(y, op.dtype(node.outputs[0]))


FORMS: list[tuple[int, str, Rule]] = [
    (14, "HardSwish", hard_swish),
    (14, "Reshape", reshape_to_zero),
    (15, "CastLike", cast_like),
    (17, "LayerNormalization", layer_normalization),
    (18, "LpPool", newer_lp_pool),
    (18, "Mish", mish),
    (18, "Pad", pad_on_every_axis),
    (18, "Resize", resize_on_every_axis),
    (18, "Split", uneven_split),
    (19, "AveragePool", dilated_average),
    (20, "Gelu", gelu),
    (21, "Cast DequantizeLinear", constants_in_bytes),
    (21, "DequantizeLinear QuantizeLinear", blocked_quantization),
    (19, "DequantizeLinear QuantizeLinear", float16_quantization),
]
"""The opset from which a form is no longer needed, its operators, and its rule."""
