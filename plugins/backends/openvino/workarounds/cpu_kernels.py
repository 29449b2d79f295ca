"""Ways around the faults of the CPU plugin's other kernels."""

import math

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, attribute, dims, operands
from nnconv.plugins.backend import Faults, decompositions

_MOST_COMPARISONS = 1 << 22
_NAMED_AXIS_SIZE = 1 << 14

fault = Faults(seen_in="OpenVINO 2026.5.1")


@fault("Greater GreaterOrEqual", api.FLOATS, "true for NaN")
def compare_reversed(context: Context, node: ir.Node) -> Value:
    return context.op.emit(node.op_type.replace("Greater", "Less"), *reversed(node.inputs))


@fault(
    "PRelu", api.FLOATS, "fused into the operator that computes its slope, it swaps its operands"
)
def prelu_with_a_computed_slope(context: Context, node: ir.Node) -> Value | None:
    return None if operands(node)[1].producer() is None else decompositions.prelu(context, node)


@fault(
    "HardSigmoid",
    api.FLOATS,
    "an alpha or beta of 0 is taken as the default, and so is any beta when alpha is 1/6",
)
def hard_sigmoid_as_given(context: Context, node: ir.Node) -> Value | None:
    op, alpha, beta = context.op, attribute(node, "alpha", 0.2), attribute(node, "beta", 0.5)
    if alpha and beta and (beta == 0.5 or not math.isclose(alpha, 1 / 6, rel_tol=1e-2)):
        return None
    return op.Clip(op.Add(op.Mul(operands(node)[0], alpha), beta), 0.0, 1.0)


@fault(
    "TopK",
    api.NUMBERS,
    "equal values come in any order (put right up to k = 256, or k * size = 4 million)",
)
def top_k_in_order(context: Context, node: ir.Node) -> list[Value] | None:
    """Finds each index anew: the n-th of several equal results is that value's n-th occurrence."""
    op, x, indices = context.op, operands(node)[0], node.outputs[1]
    before, k = dims(x), attribute(node, "k") or (api.ints(node, "k", 1) or [0])[0]
    if not (before and (indices.uses() or indices.is_graph_output())):
        return None
    axis = attribute(node, "axis", -1) % len(before)
    size = before[axis]
    longest = size if isinstance(size, int) else _NAMED_AXIS_SIZE
    if (k or longest) * longest > _MOST_COMPARISONS:
        return None
    values, unordered = again(op, node, *node.inputs)
    each = op.Unsqueeze(values, [axis + 1])

    def equals(others: Value) -> Value:
        return op.Cast(op.Equal(each, op.Unsqueeze(others, [axis])), to=api.FLOAT32)

    most = k or longest
    triangle = np.tri(most, most, -1, np.float32)
    earlier = op.const(triangle.reshape(most, most, *[1] * (len(before) - axis - 1)))
    if not k:
        earlier = op.Slice(earlier, [0, 0], op.Tile(node.inputs[1], [2]), [0, 1])
    repeats = op.ReduceSum(op.Mul(equals(values), earlier), [axis + 1])
    seen = op.CumSum(equals(x), op.const(axis + 1, api.INT64))
    passed = op.ReduceSum(
        op.Cast(op.LessOrEqual(seen, repeats), to=api.FLOAT32), [axis + 1], keepdims=0
    )
    ordered = op.Cast(passed, to=api.INT64)
    if op.dtype(x).is_floating_point():  # NaN equals nothing, and so is never found
        ordered = op.Where(op.IsNaN(values), unordered, ordered)
    return [values, ordered]


@fault(
    "Cast",
    api.NUMBERS,
    "a cast to bool is refused after a Split, or after Slices that it merges into one",
)
def compare_with_zero(context: Context, node: ir.Node) -> Value | None:
    (x,) = operands(node)
    source = x.producer()
    if attribute(node, "to") != ir.DataType.BOOL or source is None:
        return None
    is_one_of_several = source.op_type == "Slice" or len(source.outputs) > 1
    return context.op.Not(context.op.Equal(x, 0)) if is_one_of_several else None


@fault(
    " ".join(sorted(api.traits.REDUCTIONS)),
    api.NUMBERS,
    "when the last of three axes is dropped, a fused constant for each channel is misread",
)
def reduce_then_squeeze(context: Context, node: ir.Node) -> Value | None:
    x, is_read = operands(node)[0], bool(node.outputs[0].uses())
    if attribute(node, "keepdims", 1) or api.rank(x) != 3 or not is_read:
        return None
    if api.reduced_axes(node) != [2]:
        return None
    return context.op.Squeeze(*again(context.op, node, *node.inputs, keepdims=1), [2])


@fault("LRN", api.FLOATS, "on AVX2, a window of 5 fails or crashes if the image's sizes are open")
def normalize_by_slices(context: Context, node: ir.Node) -> Value | None:
    op, (x,), size = context.op, operands(node), attribute(node, "size")
    sizes = dims(x) or ()
    if size != 5 or all(isinstance(n, int) for n in sizes[1:]):
        return None
    squares = op.Pad(op.Mul(x, x), [size // 2 * (axis == 1) for axis in range(len(sizes))] * 2)
    ends = [*range(1 - size, 0), np.iinfo(np.int32).max]
    total = op.Sum(*(op.Slice(squares, [start], [end], [1]) for start, end in enumerate(ends)))
    scaled = op.Mul(total, attribute(node, "alpha", 1e-4) / size)
    base = op.Add(scaled, attribute(node, "bias", 1.0))
    return op.Div(x, op.Pow(base, attribute(node, "beta", 0.75)))
