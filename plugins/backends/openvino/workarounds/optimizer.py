"""Ways around the faults of the graph transformations that every plugin shares."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, attribute, operands, producer, rank
from nnconv.plugins.backend import PROFILED, Faults, decompositions

_LOSES_AXES = "the optimiser loses the extra axes of a single number that it moves or fuses"

fault = Faults(seen_in="OpenVINO 2026.5.1")


@fault(" ".join(sorted(api.traits.ARITHMETIC)), api.NUMBERS, _LOSES_AXES)
def _raise_rank_first(context: Context, node: ir.Node) -> list[Value] | None:
    """Arithmetic with one number that has more axes than the other operand."""
    op = context.op
    for x, number in api.either_way(node):
        data, own = api.small_constant(number, 1), rank(x)
        if data is not None and own is not None and data.ndim > own:
            raised = op.Unsqueeze(x, [*range(data.ndim - own)])
            return again(op, node, *(raised if y is x else y for y in node.inputs))
    return None


@fault("DequantizeLinear", (*api.INTEGERS, *api.NIBBLES), _LOSES_AXES)
def _dequantize_a_scalar(context: Context, node: ir.Node) -> Value | None:
    """One constant level with a computed scale, which is arithmetic of the kind above."""
    op, (x, scale, *zero_point) = context.op, operands(node)
    data = api.small_constant(x, 1)
    is_computed = rank(scale) == 0 and not api.is_constant(scale)
    if data is None or not data.ndim or data.size != 1 or not is_computed:
        return None
    (number,) = again(op, node, op.const(data.reshape(())), scale, *zero_point)
    return op.reshape(number, data.shape)


@fault(
    "GatherElements",
    PROFILED,
    "the optimiser drops a Slice in front, which negative indices and its other users need",
)
def _gather_from_two_copies(context: Context, node: ir.Node) -> list[Value] | None:
    """Joined to itself, a tensor has the same elements counting from either end."""
    op, (x, indices) = context.op, operands(node)
    if producer(x, "Slice") is None:
        return None
    return again(op, node, op.Concat(x, x, axis=attribute(node, "axis", 0)), indices)


@fault(
    "Abs",
    (*api.FLOATS, api.INT32, api.INT64, api.INT8),
    "the optimiser moves it into a Concat of vectors, whose other users then see it too",
)
def _absolute_apart(context: Context, node: ir.Node) -> Value | None:
    (x,) = operands(node)
    is_shared = api.use_count(x) > 1 or x.is_graph_output()
    if is_shared and rank(x) == 1 and producer(x, "Concat"):
        return decompositions.absolute(context, node)
    return None


@fault("ReduceMean", api.FLOATS, "the optimiser fuses a normalization as if keepdims were set")
def _mean_with_axes(context: Context, node: ir.Node) -> Value | None:
    """With a Squeeze after the mean, nothing is fused."""
    is_in_norm = any(user.op_type in ("Add", "Sqrt", "Sub") for user, _ in node.outputs[0].uses())
    if attribute(node, "keepdims", 1) or not (is_in_norm and (axes := api.reduced_axes(node))):
        return None
    (kept,) = again(context.op, node, *node.inputs, keepdims=1)
    return context.op.Squeeze(kept, axes)


@fault(
    "MatMul", api.FLOATS, "the optimiser scales a vector in place of its product, and adds an axis"
)
def _product_with_a_column(context: Context, node: ir.Node) -> Value | None:
    op, (x, vector), uses = context.op, operands(node), node.outputs[0].uses()
    if rank(vector) != 1 or not any(y.op_type in ("Div", "Mul", "Neg", "Sub") for y, _ in uses):
        return None
    return op.Squeeze(op.MatMul(x, op.Unsqueeze(vector, [1])), [-1])
