"""Ways around the CPU plugin's faults in ranks, layouts and the memory that nodes share."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, attribute, dims, operands, rank, traits
from nnconv.plugins.backend import PROFILED, Faults, recurrent

_OTHER_RANK = "above rank 6, if a dimension is a name, a kernel for another rank may be used"

_MOST_AXES_WITH_NAMES = 6

fault = Faults(seen_in="OpenVINO 2026.5.1")


@fault(" ".join([*sorted(traits.ELEMENTWISE), "Expand"]), PROFILED, _OTHER_RANK)
def flatten_deep_operands(context: Context, node: ir.Node) -> Value | None:
    """An element-wise operator on many axes, some of them named, as one on a single axis."""
    op, result = context.op, node.outputs[0]
    if not _is_deep(result) or node.op_type == "Cast":  # whose kernel is of another kind
        return None
    tensors = [x for x in node.inputs if x and rank(x)]
    may_broadcast = len(tensors) > 1 or node.op_type == "Expand"
    if may_broadcast and not all(api.same_shape(x, result) for x in tensors):
        cause = f"cannot broadcast named dimensions over more than {_MOST_AXES_WITH_NAMES} axes"
        raise api.UnsupportedError(cause)
    (flat,) = again(op, node, *(op.Reshape(x, [-1]) if x in tensors else x for x in node.inputs))
    return op.Reshape(flat, op.Shape(tensors[0]))


@fault(
    "BatchNormalization LayerNormalization ReduceLogSum ReduceLogSumExp ReduceSumSquare",
    api.FLOATS,
    _OTHER_RANK,
)
def refuse_deep_operand(context: Context, node: ir.Node) -> None:
    """For an operator that the runtime itself writes out with element-wise ones."""
    if _is_deep(operands(node)[0]):
        limit = f"named dimensions on more than {_MOST_AXES_WITH_NAMES} axes"
        raise api.UnsupportedError(f"has no {node.op_type} for {limit}")


def _is_deep(x: Value) -> bool:
    return (rank(x) or 0) > _MOST_AXES_WITH_NAMES and api.static_shape(x) is None


@fault("GRU LSTM", api.FLOATS, "arithmetic on a last state of one number can gain an axis")
def unroll_one_unit(context: Context, node: ir.Node) -> Sequence[Value] | None:
    states = [y for y in node.outputs[1:] if api.static_shape(y) == (1, 1, 1)]
    is_computed_on = any(
        user.op_type not in traits.RESHAPES for y in states for user, _ in y.uses()
    )
    return recurrent.unroll(context, node) if is_computed_on else None


@fault(
    "Tile", api.NUMBERS, "a single channel is repeated in the wrong layout if a dimension is a name"
)
def repeat_channel_first(context: Context, node: ir.Node) -> Value | None:
    """A Tile of a single channel, as a Gather of that and a Tile of the other axes."""
    op, x, repeats = context.op, operands(node)[0], api.ints(node, "repeats", 1)
    sizes = dims(x) or ()
    if repeats is None or len(sizes) not in (4, 5) or sizes[1] != 1 or repeats[1] < 2:
        return None
    if api.static_shape(x) is not None:
        return None
    channels = op.Gather(x, op.const(np.zeros(repeats[1], np.int64)), axis=1)
    return op.Tile(channels, [repeats[0], 1, *repeats[2:]])


@fault("Tile", api.NUMBERS, "computed repeats of four axes or more leave the result unwritten")
def tile_axis_by_axis(context: Context, node: ir.Node) -> Value | None:
    op, (x, repeats) = context.op, operands(node)[:2]
    if api.is_constant(repeats) or (count := rank(x) or 0) < 4:
        return None
    for chosen in np.eye(count, dtype=np.int64):
        x = op.Tile(x, op.Add(op.Mul(repeats, chosen), 1 - chosen))
    return x


@fault(
    "GRU LSTM",
    api.FLOATS,
    "a Transpose of the same sequence is merged with the layer's own, and then dropped",
)
def recur_over_a_copy(context: Context, node: ir.Node) -> list[Value] | None:
    x, *others = operands(node)
    if not any(user.op_type == "Transpose" for user, _ in x.uses()):
        return None
    return again(context.op, node, context.op.Max(x, x), *others)


@fault(
    "Transpose",
    api.FLOATS,
    "its user reads stale memory if its operand is also joined or reshaped in place",
)
def transpose_a_copy(context: Context, node: ir.Node) -> list[Value] | None:
    """A Transpose may become only a view, of memory that may then be moved."""
    (x,) = operands(node)
    if api.is_constant(x) or api.use_count(x) == 1 or not _is_computed_in_place(x, apart_from=node):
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
            elif user is not apart_from and position == 0 and api.is_view(user):
                if result.is_graph_output():
                    return True
                pending.append(result)
    return False


@fault(
    "Gemm Transpose",
    api.FLOATS,
    "square weights that are read both plain and transposed are packed only once",
)
def transpose_shared_weights(context: Context, node: ir.Node) -> list[Value] | None:
    """Gives a Gemm or Transpose its own, transposed, copy of a square matrix that others read."""
    op, is_gemm = context.op, node.op_type == "Gemm"
    weights = operands(node)[is_gemm]
    shape = api.static_shape(weights) or ()
    is_square = len(shape) == 2 and shape[0] == shape[1]
    if not is_square or api.use_count(weights) == 1:
        return None
    transposes = attribute(node, "transB") if is_gemm else attribute(node, "perm", [1])[0]
    if not transposes or (data := api.constant_of(weights)) is None:
        return None
    own = op.const(data.T.copy())
    return again(op, node, node.inputs[0], own, *node.inputs[2:], transB=0) if is_gemm else [own]
