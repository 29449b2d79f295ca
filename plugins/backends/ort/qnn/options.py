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
    sizes_of,
    static_shape,
)
from nnconv.plugins.backend import (
    PROFILED,
    decompositions,
    movement,
    recurrent,
)
from nnconv.plugins.backends.ort.qnn.quantized import unless_grouped
from nnconv.plugins.backends.ort.qnn.version import fault
from nnconv.plugins.backends.ort.workarounds.barriers import barrier

_LENGTHS, _PEEPHOLES = 4, 7
_TINY_EPSILON = 1e-30
_NEGATIVE_INDICES_OPSET = 11


@fault("Max Min Sum", FLOATS, "a single operand is refused")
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


@fault("RoiAlign", FLOATS, "before opset 16, it samples other points")
def refuse_old_regions(context: Context, node: Node) -> None:
    if context.op.opset < 16:
        raise UnsupportedError("has no RoiAlign of an opset below 16")


@fault("Pad", FLOATS, "a constant at the end of an axis can be arbitrary numbers")
@unless_grouped
def pad_by_joining(context: Context, node: Node) -> Value | None:
    op, x, pads = context.op, operands(node)[0], ints(node, "pads", 1)
    is_plain = attribute(node, "mode", "constant") == "constant" and not optional_operand(node, 3)
    if not (is_plain and pads and static_shape(x)) or min(pads) < 0:
        return None
    value, count = optional_operand(node, 2) or op.const(0, x.dtype), len(pads) // 2
    for axis in range(count):
        shape = sizes_of(x)
        before, after = (
            [op.Expand(value, [*shape[:axis], size, *shape[axis + 1 :]])] if size else []
            for size in pads[axis::count]
        )
        x = op.concat([*before, x, *after], axis)
    return x


@fault("Pad", FLOATS, "edge gives wrong values; wrap and axes are refused")
def pad_as_given(context: Context, node: Node) -> Value | None:
    is_right = attribute(node, "mode", "constant") in ("constant", "reflect")
    if is_right and optional_operand(node, 3) is None:
        return None
    return movement.pad_by_gathering(context, node)


@fault("GRU LSTM", FLOATS, "computed weights, lengths, peepholes, clip and activations are refused")
def recur_as_given(context: Context, node: Node) -> list[Value] | None:
    extras = [optional_operand(node, i) for i in (_LENGTHS, _PEEPHOLES)]
    if any(extras) or attribute(node, "clip") or not all(map(is_fixed, node.inputs[1:4])):
        return recurrent.unroll(context, node)
    return recurrent.with_default_activations(context, node)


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


@fault("GatherND", PROFILED, "indexing an axis of one element gives zeros")
def gather_from_longer_axes(context: Context, node: Node) -> list[Value] | None:
    """That element is there twice, so both 0 and -1 find it."""
    x, indices = operands(node)
    shape, places, first = static_shape(x), static_shape(indices), attribute(node, "batch_dims", 0)
    if shape is None or places is None:
        return None
    repeats = [1 + (size == 1 and 0 <= i - first < places[-1]) for i, size in enumerate(shape)]
    return again(context.op, node, context.op.Tile(x, repeats), indices) if 2 in repeats else None


@fault("OneHot", PROFILED, "a negative index selects nothing")
def one_hot_by_comparing(context: Context, node: Node) -> Value | None:
    op, (indices, _, values) = context.op, operands(node)
    shape = static_shape(node.outputs[0])
    if shape is None or op.opset < _NEGATIVE_INDICES_OPSET:
        return None
    axis = attribute(node, "axis", -1) % len(shape)
    places = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))
    chosen = op.Unsqueeze(op.cast(indices, INT32), [axis])
    from_start, from_end = (
        op.Equal(chosen, op.const(x, INT32)) for x in (places, places - shape[axis])
    )
    off, on = (op.Slice(values, [i], [i + 1]) for i in (0, 1))
    return op.Where(op.Or(from_start, from_end), on, off)
