"""Ways around what OpenVINO's ONNX importer misreads or refuses, all seen in 2026.5.1."""

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32, FLOATS, INT8, INT64, NUMBERS, UINT8
from nnconv.converter.passes import opset_forms
from nnconv.converter.passes.fitting import movement, recurrent
from nnconv.converter.passes.fitting.nodes import again, operands
from nnconv.converter.passes.fitting.profile import PROFILED, Workaround
from nnconv.converter.passes.fitting.recurrent_cells import activations_of
from nnconv.converter.passes.framework import Context, attribute
from nnconv.converter.passes.matching import (
    dims,
    ints,
    is_constant,
    optional_operand,
    rank,
    static_shape,
)
from nnconv.plugins.backends.openvino.workarounds import fourier, windows

_REALS = (*FLOATS, ir.DataType.DOUBLE)
_LARGEST_FLOAT8: dict[ir.DataType | None, float] = {
    ir.DataType.FLOAT8E4M3FN: 448.0,
    ir.DataType.FLOAT8E5M2: 57344.0,
}
_PLAIN_ACTIVATIONS = {"Relu", "Sigmoid", "Tanh"}


def _norm(op: Emitter, x: Value, p: int, axes: list[int]) -> Value:
    if p in (1, 2):
        return op.emit(f"ReduceL{p}", x, axes)
    return op.Pow(op.ReduceSum(op.Pow(op.Abs(x), float(p)), axes), 1 / p)


def _normalize_exactly(context: Context, node: ir.Node) -> Value:
    op, (given,) = context.op, operands(node)
    x = opset_forms.widened(op, given)
    norm = _norm(op, x, attribute(node, "p", 2), [attribute(node, "axis", -1)])
    return op.cast(op.Div(x, op.Where(op.Equal(norm, 0.0), 1.0, norm)), op.dtype(given))


def _pool_as_a_norm(context: Context, node: ir.Node) -> Value | None:
    op, (x,) = context.op, operands(node)
    if static_shape(x) is not None or not (count := rank(x)):
        return None
    norm = _norm(op, opset_forms.widened(op, x), attribute(node, "p", 2), [*range(2, count)])
    return op.cast(norm, op.dtype(x))


def _normalize_in_pieces(context: Context, node: ir.Node) -> list[Value] | None:
    x, *parameters = node.inputs
    if (sizes := dims(x)) is None:
        return None
    normalized = sizes[attribute(node, "axis", -1) :]
    if all(y is None or dims(y) in (None, normalized) for y in parameters):
        return None
    return opset_forms.layer_normalization(context, node)


def _split_by_sizes(context: Context, node: ir.Node) -> list[Value] | None:
    return None if rank(node.inputs[0]) is None else opset_forms.uneven_split(context, node)


def _wrap_by_gathering(context: Context, node: ir.Node) -> Value | None:
    return movement.pad_by_gathering(context, node) if attribute(node, "mode") == "wrap" else None


def _gather_from_a_corner(context: Context, node: ir.Node) -> list[Value] | None:
    """Along its other axes, GatherElements reads only as far as the indices go."""
    op, (x, indices) = context.op, operands(node)
    before, after = dims(x), dims(indices)
    if not (before and after):
        return None
    own = attribute(node, "axis", 0) % len(before)
    axes = [i for i, size in enumerate(before) if i != own and (not size or size != after[i])]
    if not axes:
        return None
    ends = op.Gather(op.Shape(indices), op.const(axes, INT64))
    return again(op, node, op.Slice(x, [0] * len(axes), ends, axes), indices)


def _extreme_of_nothing(context: Context, node: ir.Node) -> Value | None:
    if 0 not in (dims(node.inputs[0]) or ()):
        return None
    op, (wrong,) = context.op, again(context.op, node, *node.inputs)
    infinity = -np.inf if node.op_type == "ReduceMax" else np.inf
    return op.Expand(op.const(infinity, wrong.dtype), op.Shape(wrong))


def _reduce_over_no_axes(context: Context, node: ir.Node) -> Value | None:
    if not attribute(node, "noop_with_empty_axes") or ints(node, "axes", 1, ()) != []:
        return None
    op, x = context.op, operands(node)[0]
    if node.op_type == "ReduceSumSquare":
        return op.Mul(x, x)
    return op.emit(
        {"ReduceLogSum": "Log", "ReduceLogSumExp": "Identity"}.get(node.op_type, "Abs"), x
    )


def _quantize_around_vectors(context: Context, node: ir.Node) -> Value | None:
    has_vector = 1 in (rank(node.inputs[i]) for i in (0, 3, 4))
    return quantize_around(context, node) if has_vector else None


def quantize_around(context: Context, node: ir.Node) -> Value:
    """QLinearConv or QLinearMatMul, as the float operator."""
    op, given, is_conv = context.op, operands(node), node.op_type == "QLinearConv"
    x = op.DequantizeLinear(*given[:3])
    weights = op.DequantizeLinear(*given[3:6], axis=0 if is_conv else -1)
    bias = optional_operand(node, 8)
    bias = bias and op.Mul(op.Cast(bias, to=FLOAT32), op.Mul(given[1], given[4]))
    y = op.Conv(x, weights, bias, **node.attributes) if is_conv else op.MatMul(x, weights)
    return op.QuantizeLinear(y, *given[6:8])


def _saturate_first(context: Context, node: ir.Node) -> list[Value] | None:
    """Comparisons let NaN through, which Clip may not."""
    op, (x, *others) = context.op, node.inputs
    largest = _LARGEST_FLOAT8.get(node.outputs[0].dtype)
    if largest is None or not attribute(node, "saturate", 1):
        return None
    x = op.Where(op.Less(largest, x), largest, x)
    return again(op, node, op.Where(op.Less(x, -largest), -largest, x), *others)


def _recur_as_given(context: Context, node: ir.Node) -> list[Value] | None:
    directions, lengths = activations_of(node), optional_operand(node, 4)
    is_right = (
        directions[0] == directions[-1]
        and {activation.name for activation in directions[0]} <= _PLAIN_ACTIVATIONS
        and optional_operand(node, 7) is None
        and not attribute(node, "input_forget")
        and (lengths is None or static_shape(node.inputs[0]) is not None or is_constant(lengths))
    )
    return None if is_right else recurrent.write_out(context, node)


OF_THE_IMPORTER = (
    Workaround(
        "ConvTranspose",
        _REALS,
        windows.transposed_with_plain_pads,
        "output_shape and auto_pad give other padding",
    ),
    Workaround(
        "AveragePool LpPool MaxPool",
        (*_REALS, INT8, UINT8),
        windows.pool_with_plain_rounding,
        "ceil_mode with auto_pad gives other windows",
    ),
    Workaround(
        "LpPool MaxPool",
        (*_REALS, INT8, UINT8),
        windows.pool_rounding_down,
        "ceil_mode keeps a window that starts in the padding, and scales a norm that overhangs",
    ),
    Workaround(
        "MaxPool",
        (*_REALS, INT8, UINT8),
        windows.pool_transposed,
        "column-major indices are wrong",
    ),
    Workaround(
        "Resize Upsample",
        (*NUMBERS, *_REALS),
        windows.resize_as_given,
        "antialias, exclude_outside and keep_aspect_ratio_policy are ignored, two transformations "
        "are refused, and ties and fractional scales can pick other pixels",
    ),
    Workaround(
        "RoiAlign",
        _REALS,
        windows.align_regions_as_given,
        "sampling_ratio defaults to 1, not 0; mode=max is another function, and is refused",
    ),
    Workaround("LpNormalization", _REALS, _normalize_exactly, "an epsilon swamps small norms"),
    Workaround("GlobalLpPool", _REALS, _pool_as_a_norm, "named dimensions are refused"),
    Workaround(
        "LayerNormalization", _REALS, _normalize_in_pieces, "the scale and bias do not broadcast"
    ),
    Workaround(
        "GRU LSTM RNN",
        FLOATS,
        _recur_as_given,
        "peepholes, input_forget, the second direction's activations and, if a dimension is a "
        "name, sequence_lens are ignored; only Relu, Sigmoid and Tanh are accepted",
    ),
    Workaround(
        "QLinearConv QLinearMatMul",
        (INT8, UINT8),
        _quantize_around_vectors,
        "a scale for each channel is refused, and so is a product with a vector",
    ),
    Workaround(
        "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare",
        (*NUMBERS, *_REALS),
        _reduce_over_no_axes,
        "noop_with_empty_axes also skips what is done to each element",
    ),
    Workaround("Cast CastLike", _REALS, _saturate_first, "float8 results do not saturate"),
    Workaround(
        "DFT",
        _REALS,
        fourier.transform_as_given,
        "a negative axis, the axis operand, dft_length and real inverses give other results",
    ),
    Workaround("Split", PROFILED, _split_by_sizes, "num_outputs has to divide the axis"),
    Workaround("Pad", PROFILED, _wrap_by_gathering, "mode=wrap is refused"),
    Workaround(
        "GatherElements", PROFILED, _gather_from_a_corner, "the data may not outsize the indices"
    ),
    Workaround(
        "ReduceMax ReduceMin", FLOATS, _extreme_of_nothing, "the result for no elements is finite"
    ),
)
"""Every plugin shares this importer."""
