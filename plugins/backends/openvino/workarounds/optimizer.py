"""Ways around the faults in how OpenVINO rewrites a graph, and shares memory between its nodes."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.graph.datatypes import FLOATS, INT8, INT32, INT64, NIBBLES, NUMBERS
from nnconv.converter.passes.fitting import decompositions
from nnconv.converter.passes.fitting.nodes import again, operands, reduced_axes
from nnconv.converter.passes.fitting.profile import INTEGERS, PROFILED, Workaround
from nnconv.converter.passes.fitting.ranks import RESHAPES
from nnconv.converter.passes.framework import Context, attribute, constant_of, use_count
from nnconv.converter.passes.layout.transposes import moves_no_data, permutation_of
from nnconv.converter.passes.matching import (
    dims,
    either_way,
    is_constant,
    producer,
    rank,
    small_constant,
    sole_user,
    static_shape,
)

_SUMS_OF_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_LOSES_AXES = "the optimiser loses the extra axes of a single number that it moves or fuses"


def _sum_before_scaling(context: Context, node: ir.Node) -> Value | None:
    """Keeps `(x + a) * b` from becoming `x * b + a * b`, with a Max that changes nothing."""
    variables = [x for x in operands(node) if not _is_fixed(x)]
    if context.may_change.rounding or len(variables) != 1 or not _is_scaled(node.outputs[0]):
        return None
    if producer(variables[0], *_SUMS_OF_PRODUCTS):  # whose own rounding is already as large
        return None
    context.note(
        f"{node.op_type} gains a Max to meet WebNN's accuracy; "
        "--fast-math would let OpenVINO merge it with the product that follows"
    )
    (total,) = again(context.op, node, *node.inputs)
    return context.op.Max(total, total)


def _is_scaled(x: Value) -> bool:
    user = sole_user(x, "BatchNormalization", "Div", "Mul", "Neg")
    return user is not None and all(y is x or _is_fixed(y) for y in user.inputs)


def _is_fixed(x: Value | None, depth: int = 4) -> bool:
    """A constant, or what the runtime will fold to one, as it must in a model not optimised."""
    if x is None or (node := x.producer()) is None:
        return x is None or is_constant(x)
    return depth > 0 and all(_is_fixed(y, depth - 1) for y in node.inputs)


def _raise_rank_first(context: Context, node: ir.Node) -> list[Value] | None:
    """Arithmetic with one number that has more axes than the other operand."""
    op = context.op
    for x, number in either_way(node):
        data, own = small_constant(number, 1), rank(x)
        if data is not None and own is not None and data.ndim > own:
            raised = op.Unsqueeze(x, [*range(data.ndim - own)])
            return again(op, node, *(raised if y is x else y for y in node.inputs))
    return None


def _dequantize_a_scalar(context: Context, node: ir.Node) -> Value | None:
    """One constant level with a computed scale, which is arithmetic of the kind above."""
    op, (x, scale, *zero_point) = context.op, operands(node)
    data = small_constant(x, 1)
    if data is None or not data.ndim or data.size != 1 or rank(scale) != 0 or is_constant(scale):
        return None
    (number,) = again(op, node, op.const(data.reshape(())), scale, *zero_point)
    return op.reshape(number, data.shape)


def _gather_from_two_copies(context: Context, node: ir.Node) -> list[Value] | None:
    """Joined to itself, a tensor has the same elements counting from either end."""
    op, (x, indices) = context.op, operands(node)
    if producer(x, "Slice") is None:
        return None
    return again(op, node, op.Concat(x, x, axis=attribute(node, "axis", 0)), indices)


def _absolute_apart(context: Context, node: ir.Node) -> Value | None:
    (x,) = operands(node)
    is_shared = use_count(x) > 1 or x.is_graph_output()
    if is_shared and rank(x) == 1 and producer(x, "Concat"):
        return decompositions.absolute(context, node)
    return None


def _mean_square_with_axes(context: Context, node: ir.Node) -> Value | None:
    """Seen in 2026.5.1. With a Squeeze after the mean, nothing is fused."""
    if attribute(node, "keepdims", 1) or not producer(node.inputs[0], "Mul", "Pow"):
        return None
    if not (sole_user(node.outputs[0], "Add") and (axes := reduced_axes(node))):
        return None
    (kept,) = again(context.op, node, *node.inputs, keepdims=1)
    return context.op.Squeeze(kept, axes)


def recur_over_a_copy(context: Context, node: ir.Node) -> list[Value] | None:
    x, *others = operands(node)
    if not any(user.op_type == "Transpose" for user, _ in x.uses()):
        return None
    return again(context.op, node, context.op.Max(x, x), *others)


def transpose_a_copy(context: Context, node: ir.Node) -> list[Value] | None:
    """A Transpose may become only a view, of memory that may then be moved."""
    (x,) = operands(node)
    if is_constant(x) or use_count(x) == 1 or not _is_computed_in_place(x, apart_from=node):
        return None
    return again(context.op, node, context.op.Max(x, x))


def _is_computed_in_place(x: Value, apart_from: ir.Node) -> bool:
    """Whether `x`, or a view of it, is a block of a Concat, or a view of it is an output."""
    pending = [x]
    while pending:
        for user, position in pending.pop().uses():
            result = user.outputs[0]
            if user.op_type == "Concat":
                leading = (dims(result) or ())[: attribute(user, "axis")]
                if not any(isinstance(size, int) and size > 1 for size in leading):
                    return True
            elif user is not apart_from and position == 0 and _is_view(user):
                if result.is_graph_output():
                    return True
                pending.append(result)
    return False


def _is_view(node: ir.Node) -> bool:
    if node.op_type == "Transpose":
        order = permutation_of(node)
        return order is not None and moves_no_data(dims(node.inputs[0]), order)
    return node.op_type in RESHAPES


def transpose_shared_weights(context: Context, node: ir.Node) -> list[Value] | None:
    """Gives a Gemm or Transpose its own, transposed, copy of a square matrix that others read."""
    op, is_gemm = context.op, node.op_type == "Gemm"
    weights = operands(node)[is_gemm]
    shape = static_shape(weights) or ()
    is_square = len(shape) == 2 and shape[0] == shape[1]
    if not is_square or use_count(weights) == 1:
        return None
    transposes = attribute(node, "transB") if is_gemm else attribute(node, "perm", [1])[0]
    if not transposes or (data := constant_of(weights)) is None:
        return None
    own = op.const(data.T.copy())
    return again(op, node, node.inputs[0], own, *node.inputs[2:], transB=0) if is_gemm else [own]


OF_THE_OPTIMISER = (
    Workaround(
        "Add Div Max Min Mul Pow Sub",
        NUMBERS,
        _raise_rank_first,
        _LOSES_AXES,
    ),
    Workaround("DequantizeLinear", (*INTEGERS, *NIBBLES), _dequantize_a_scalar, _LOSES_AXES),
    Workaround(
        "Abs",
        (*FLOATS, INT32, INT64, INT8),
        _absolute_apart,
        "the optimiser moves it into a Concat of vectors, whose other users then see it too",
    ),
    Workaround(
        "ReduceMean",
        FLOATS,
        _mean_square_with_axes,
        "the optimiser fuses an RMS normalization as if keepdims were set",
    ),
    Workaround(
        "GatherElements",
        PROFILED,
        _gather_from_two_copies,
        "the optimiser drops a Slice in front, which negative indices and its other users need",
    ),
)
"""Every plugin shares this optimiser."""

SCALED_SUM = Workaround(
    "Add Sub",
    FLOATS,
    _sum_before_scaling,
    "the optimiser multiplies out (x + a) * b, which cancels where x is near -a",
)
"""For the plugins that compute precisely enough for this to matter."""
