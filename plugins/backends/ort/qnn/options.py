"""Ways around the options, ranks and computed operands that the provider refuses or misreads."""

import numpy as np

from nnconv.plugins.api import (
    FLOATS,
    INT32,
    Context,
    Node,
    UnsupportedError,
    Value,
    again,
    attribute,
    ints,
    is_fixed,
    operands,
    optional_operand,
    rank,
    sizes_of,
    small_constant,
    static_shape,
)
from nnconv.plugins.backend import (
    PROFILED,
    decompositions,
    movement,
    recurrent,
    resampling,
    windows,
)
from nnconv.plugins.backends.ort.qnn.version import fault
from nnconv.plugins.backends.ort.workarounds.barriers import barrier

_NEAREST_AS_ONNX = {
    ("asymmetric", "floor"),
    ("half_pixel", "round_prefer_ceil"),
    ("half_pixel", "round_prefer_floor"),
}
_INTERPOLATED_AS_ONNX = ("align_corners", "asymmetric", "half_pixel")
_PEEPHOLES = 7
_TINY_EPSILON = 1e-30


@fault("Sum", FLOATS, "a single operand is refused")
def copy_by_max(context: Context, node: Node) -> Value | None:
    x, *others = operands(node)
    return None if others else barrier(context.op, x)


@fault("Gemm", FLOATS, "alpha, beta, and a C that is not a row are refused")
def gemm_without_factors(context: Context, node: Node) -> Value | None:
    addend, columns = optional_operand(node, 2), (static_shape(node.outputs[0]) or (0,))[-1]
    is_bias = addend is None or static_shape(addend) in ((columns,), (1, columns))
    is_plain = attribute(node, "alpha", 1.0) == attribute(node, "beta", 1.0) == 1
    return None if is_bias and is_plain else decompositions.gemm(context, node)


@fault("BatchNormalization", FLOATS, "its parameters must be constants")
def normalize_by_computed_statistics(context: Context, node: Node) -> Value | None:
    if all(map(is_fixed, node.inputs[1:])):
        return None
    return decompositions.batch_normalization(context, node)


@fault("InstanceNormalization", FLOATS, "an epsilon of 0 is refused")
def normalize_with_an_epsilon(context: Context, node: Node) -> list[Value] | None:
    if attribute(node, "epsilon", 1e-5) > 0:
        return None
    return again(context.op, node, *node.inputs, epsilon=_TINY_EPSILON)


@fault("Compress NonMaxSuppression NonZero Unique", PROFILED, "every size has to be known")
def refuse_computed_size(context: Context, node: Node) -> None:
    if any(static_shape(y) is None for y in node.outputs):
        cause = f"has no {node.op_type} whose size depends on the data"
        raise UnsupportedError(f"{cause}: end the model in front of it, with --outputs")


@fault(
    "AveragePool LpPool MaxPool",
    FLOATS,
    "dilations and some 3-D pools are refused, and ceil_mode gives wrong averages",
)
def pool_as_given(context: Context, node: Node) -> Value | None:
    is_dilated = max(attribute(node, "dilations", [1])) > 1
    is_max = node.op_type == "MaxPool" and static_shape(node.outputs[0]) is not None
    is_deep = rank(node.inputs[0]) == 5 and node.op_type != "AveragePool"
    is_wrong = is_dilated or is_deep or (attribute(node, "ceil_mode") and not is_max)
    return windows.pool_by_gathering(context, node) if is_wrong else None


@fault("Pad", FLOATS, "edge gives wrong values; wrap and axes are refused")
def pad_as_given(context: Context, node: Node) -> Value | None:
    is_right = attribute(node, "mode", "constant") in ("constant", "reflect")
    if is_right and optional_operand(node, 3) is None and is_fixed(optional_operand(node, 2)):
        return None
    return movement.pad_by_gathering(context, node)


@fault("GRU LSTM", FLOATS, "only constant weights and the default activations are taken")
def recur_as_given(context: Context, node: Node) -> list[Value] | None:
    if optional_operand(node, _PEEPHOLES) or not all(map(is_fixed, node.inputs[1:4])):
        return recurrent.unroll(context, node)
    return recurrent.with_default_activations(context, node)


@fault(
    "Resize",
    PROFILED,
    "most kinds of nearest pick the wrong pixel, and several options are refused",
)
def resize_as_given(context: Context, node: Node) -> Value | None:
    if static_shape(node.outputs[0]) is None or _is_resized_rightly(node):
        return None
    return resampling.resize_by_gathering(context, node)


def _is_resized_rightly(node: Node) -> bool:
    before, after = sizes_of(operands(node)[0]), sizes_of(node.outputs[0])
    if len(before) != 4 or before[:2] != after[:2] or "axes" in node.attributes:
        return False
    # The provider reads the sizes alone, and works out the scales from them.
    scales = small_constant(resampling.scales_and_sizes(node)[0])
    if scales is not None and (scales * before != after).any():
        return False
    kind, mode = resampling.transformation(node), attribute(node, "mode", "nearest")
    if mode == "nearest":
        is_whole = all(new % old == 0 for old, new in zip(before, after, strict=True))
        rounding = attribute(node, "nearest_mode", "round_prefer_floor")
        return is_whole and (kind, rounding) in _NEAREST_AS_ONNX
    is_known = kind in _INTERPOLATED_AS_ONNX or (
        kind == "pytorch_half_pixel" and 1 not in after[2:]
    )
    is_plain = not any(attribute(node, name) for name in ("antialias", "exclude_outside"))
    return is_known and is_plain and attribute(node, "cubic_coeff_a", -0.75) == -0.75


@fault("CumSum", PROFILED, "exclusive and reverse are refused")
def sum_forwards(context: Context, node: Node) -> Value | None:
    """A CumSum that is neither reversed nor exclusive, between two Gathers."""
    op, (x, along) = context.op, operands(node)
    shape, axes = static_shape(x), ints(node, "axis", 1)
    is_exclusive, is_reversed = attribute(node, "exclusive"), attribute(node, "reverse")
    if shape is None or not axes or not (is_exclusive or is_reversed):
        return None
    axis = axes[0] % len(shape)
    order = op.const(np.arange(shape[axis])[:: -1 if is_reversed else 1], INT32)
    if is_reversed:
        x = op.Gather(x, order, axis=axis)
    if is_exclusive:  # a zero in front, and one sum too many, which the last Gather leaves out
        x = op.Pad(x, [int(i == axis) for i in range(2 * len(shape))])
    return op.Gather(op.CumSum(x, along), order, axis=axis)


@fault("ArgMax ArgMin", PROFILED, "select_last_index is refused")
def first_index_of_reversed(context: Context, node: Node) -> Value | None:
    """An ArgMax or ArgMin without `select_last_index`."""
    op, (x,), shape = context.op, operands(node), static_shape(node.inputs[0])
    if shape is None or not attribute(node, "select_last_index"):
        return None
    axis = attribute(node, "axis", 0)
    backwards = op.Gather(x, op.const(np.arange(shape[axis])[::-1], INT32), axis=axis)
    return op.Sub(shape[axis] - 1, again(op, node, backwards, select_last_index=None)[0])
