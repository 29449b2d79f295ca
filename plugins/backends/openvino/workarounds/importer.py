"""Ways around what OpenVINO's ONNX importer, which every plugin shares, misreads or refuses."""

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api, backend
from nnconv.plugins.api import Context, again, attribute, dims, operands, rank
from nnconv.plugins.backend import PROFILED, Faults, movement, opset_forms, quantization, recurrent
from nnconv.plugins.backends.openvino.workarounds.windows import REALS

_LARGEST_FLOAT8: dict[ir.DataType | None, float] = {
    ir.DataType.FLOAT8E4M3FN: 448.0,
    ir.DataType.FLOAT8E5M2: 57344.0,
}
_PLAIN_ACTIVATIONS = {"Relu", "Sigmoid", "Tanh"}

fault = Faults(seen_in="OpenVINO 2026.5.1")


def _norm(op: api.Emitter, x: Value, p: int, axes: list[int]) -> Value:
    if p in (1, 2):
        return op.emit(f"ReduceL{p}", x, axes)
    return op.Pow(op.ReduceSum(op.Pow(op.Abs(x), float(p)), axes), 1 / p)


@fault("LpNormalization", REALS, "an epsilon swamps small norms")
def _normalize_exactly(context: Context, node: ir.Node) -> Value:
    op, (given,) = context.op, operands(node)
    x = opset_forms.widened(op, given)
    norm = _norm(op, x, attribute(node, "p", 2), [attribute(node, "axis", -1)])
    return op.cast(op.Div(x, op.Where(op.Equal(norm, 0.0), 1.0, norm)), op.dtype(given))


@fault("GlobalLpPool", REALS, "named dimensions are refused")
def _pool_as_a_norm(context: Context, node: ir.Node) -> Value | None:
    op, (x,) = context.op, operands(node)
    if api.static_shape(x) is not None or not (count := rank(x)):
        return None
    norm = _norm(op, opset_forms.widened(op, x), attribute(node, "p", 2), [*range(2, count)])
    return op.cast(norm, op.dtype(x))


@fault("LayerNormalization", REALS, "the scale and bias do not broadcast")
def _normalize_in_pieces(context: Context, node: ir.Node) -> list[Value] | None:
    x, *parameters = node.inputs
    if (sizes := dims(x)) is None:
        return None
    normalized = sizes[attribute(node, "axis", -1) :]
    if all(y is None or dims(y) in (None, normalized) for y in parameters):
        return None
    return opset_forms.layer_normalization(context, node)


@fault("Split", PROFILED, "num_outputs has to divide the axis")
def _split_by_sizes(context: Context, node: ir.Node) -> list[Value] | None:
    return None if rank(node.inputs[0]) is None else opset_forms.uneven_split(context, node)


@fault(
    "Pad",
    PROFILED,
    "mode=wrap is refused",
    upstream="https://github.com/openvinotoolkit/openvino/issues/37772",
)
def _wrap_by_gathering(context: Context, node: ir.Node) -> Value | None:
    return movement.pad_by_gathering(context, node) if attribute(node, "mode") == "wrap" else None


@fault("GatherElements", PROFILED, "the data may not outsize the indices")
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
    ends = op.Gather(op.Shape(indices), op.const(axes, api.INT64))
    return again(op, node, op.Slice(x, [0] * len(axes), ends, axes), indices)


@fault("ReduceMax ReduceMin", api.FLOATS, "the result for no elements is finite")
def _extreme_of_nothing(context: Context, node: ir.Node) -> Value | None:
    if 0 not in (dims(node.inputs[0]) or ()):
        return None
    op, (wrong,) = context.op, again(context.op, node, *node.inputs)
    infinity = -np.inf if node.op_type == "ReduceMax" else np.inf
    return op.Expand(op.const(infinity, wrong.dtype), op.Shape(wrong))


@fault(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare",
    (*api.NUMBERS, *REALS),
    "noop_with_empty_axes also skips what is done to each element",
)
def _reduce_over_no_axes(context: Context, node: ir.Node) -> Value | None:
    if not attribute(node, "noop_with_empty_axes") or api.ints(node, "axes", 1, ()) != []:
        return None
    op, x = context.op, operands(node)[0]
    if node.op_type == "ReduceSumSquare":
        return op.Mul(x, x)
    return op.emit(
        {"ReduceLogSum": "Log", "ReduceLogSumExp": "Identity"}.get(node.op_type, "Abs"), x
    )


@fault(
    "QLinearConv QLinearMatMul",
    (api.INT8, api.UINT8),
    "a scale for each channel is refused, and so is a product with a vector",
)
def _quantize_around_vectors(context: Context, node: ir.Node) -> Value | None:
    has_vector = 1 in (rank(node.inputs[i]) for i in (0, 3, 4))
    return quantization.quantize_around(context, node) if has_vector else None


@fault("Cast CastLike", REALS, "float8 results do not saturate")
def _saturate_first(context: Context, node: ir.Node) -> list[Value] | None:
    """Comparisons let NaN through, which Clip may not."""
    op, (x, *others) = context.op, node.inputs
    largest = _LARGEST_FLOAT8.get(node.outputs[0].dtype)
    if largest is None or not attribute(node, "saturate", 1):
        return None
    x = op.Where(op.Less(largest, x), largest, x)
    return again(op, node, op.Where(op.Less(x, -largest), -largest, x), *others)


@fault(
    "GRU LSTM RNN",
    api.FLOATS,
    "peepholes, input_forget, the second direction's activations and, if a dimension is a "
    "name, sequence_lens are ignored; only Relu, Sigmoid and Tanh are accepted",
)
def _recur_as_given(context: Context, node: ir.Node) -> list[Value] | None:
    directions, lengths = (
        backend.recurrent_cells.activations_of(node),
        api.optional_operand(node, 4),
    )
    is_right = (
        directions[0] == directions[-1]
        and {activation.name for activation in directions[0]} <= _PLAIN_ACTIVATIONS
        and api.optional_operand(node, 7) is None
        and not attribute(node, "input_forget")
        and (lengths is None or api.static_shape(node.inputs[0]) is not None)
    )
    return None if is_right else recurrent.write_out(context, node)
