"""Ways around the faults of ONNX Runtime's optimiser, and of its CPU provider."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, INT8, NIBBLES, NUMBERS
from nnconv.converter.graph.desc import Desc
from nnconv.converter.passes.fitting import decompositions, quantization
from nnconv.converter.passes.fitting.integers import reduce_by_halving
from nnconv.converter.passes.fitting.nodes import again, operands, reduced_axes
from nnconv.converter.passes.fitting.profile import Workaround
from nnconv.converter.passes.framework import Context, Pass, attribute, rewrite
from nnconv.converter.passes.matching import (
    dims,
    is_constant,
    optional_operand,
    producer,
    rank,
    slice_cuts,
    small_constant,
)
from nnconv.plugins.backends.ort.workarounds import attention, norms, transposes

_PAST_KEY = 6
_FUSED_INTO_QUANTIZE = (
    *("Clip", "Relu", "Identity"),
    *("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"),
)


def dequantize_unfused(context: Context, node: ir.Node) -> Value | None:
    """Arithmetic in place of a DequantizeLinear that has a neighbour to be fused with."""
    if _has_computed_blocks(node) or _fuses_invalidly(node):
        return quantization.dequantize(context, node)
    has_neighbour = node.outputs[0].uses() or operands(node)[0].producer()
    if context.may_change.rounding or not has_neighbour:
        return None
    context.note(
        "DequantizeLinear is written out to meet WebNN's accuracy; "
        "--fast-math would let ONNX Runtime use its integer kernels"
    )
    return quantization.dequantize(context, node)


def quantize_unfused(context: Context, node: ir.Node) -> Value | None:
    if _has_computed_blocks(node):
        return quantization.quantize(context, node)
    at_risk = not context.may_change.rounding or quantization.quantized_type(node) in NIBBLES
    is_fusable = producer(node.inputs[0], *_FUSED_INTO_QUANTIZE) is not None
    return quantization.quantize(context, node) if at_risk and is_fusable else None


def dequantize_before_moving(context: Context, node: ir.Node) -> Value | None:
    """int8 with a zero point is safe until opset 21, where QuantizeLinear gains `output_dtype`."""
    if operands(node)[0].dtype == INT8 and optional_operand(node, 2) and context.op.opset < 21:
        return None
    return quantization.dequantize_before_moving(context, node)


def _fuses_invalidly(node: ir.Node) -> bool:
    """Whether the integer kernel that it would become lacks its type, or its user's options."""
    x, users = operands(node)[0], [user for user, _ in node.outputs[0].uses()]
    users += [y for t in users if t.op_type == "Transpose" for y, _ in t.outputs[0].uses()]
    if x.dtype in NIBBLES and not is_constant(x):
        return bool(users)
    return any(y.op_type == "AveragePool" and "dilations" in y.attributes for y in users)


def _has_computed_blocks(node: ir.Node) -> bool:
    """A Transpose that sinks through the node would leave its scale as it was."""
    return bool(attribute(node, "block_size")) and operands(node)[0].producer() is not None


def _shape_of_floats(context: Context, node: ir.Node) -> list[Value] | None:
    op, (x,) = context.op, operands(node)
    if x.dtype not in NIBBLES:
        return None
    # A Cast in front of a Shape would be optimised away.
    return again(op, node, op.DequantizeLinear(x, op.const(1, FLOAT32)))


SHAPE_OF_NIBBLES = Pass(
    "shape-of-nibbles", lambda context: rewrite(context, {"Shape": _shape_of_floats})
)
"""Shape has no kernel for 4-bit types. Profiles say nothing of the nodes that compute sizes."""


def _hide_starts(context: Context, node: ir.Node) -> list[Value] | None:
    op, sizes = context.op, dims(node.inputs[0])
    cuts = slice_cuts(node) if op.opset == 10 and sizes else None
    if not sizes or not cuts or all(isinstance(sizes[axis], int) for axis, *_ in cuts):
        return None
    x, starts, *others = operands(node)
    zero = op.cast(op.Mul(op.Size(x), 0), op.dtype(starts))
    return again(op, node, x, op.Add(starts, zero), *others)


SLICE_OF_OPEN_SIZE = Pass(
    "slice-of-open-size", lambda context: rewrite(context, {"Slice": _hide_starts})
)
"""At opset 10, 1.32 infers a part to be as long as the whole, and reuses a buffer of that size."""


def _name_present_state(context: Context) -> int:
    changes = 0
    for node in context.op.graph.all_nodes():
        is_attention = (node.domain, node.op_type) == ("com.microsoft", "MultiHeadAttention")
        if not is_attention or optional_operand(node, _PAST_KEY) is None:
            continue
        named = {x for x in node.outputs if x.name}
        node.resize_outputs(max(3, len(node.outputs)))
        for x, role in zip(node.outputs[1:3], ("key", "value"), strict=True):
            if x not in named:
                x.name = f"{node.outputs[0].name}/present_{role}"
                changes += 1
    return changes


PRESENT_STATE = Pass("present-state", _name_present_state)
"""MultiHeadAttention reads stale memory in place of a past that it has no output to join in."""


def cast_that_rounds(context: Context, node: ir.Node) -> Value | None:
    """A cast to float16, there and back, and then the one that the runtime may drop."""
    op, (x,), users = context.op, operands(node), node.outputs[0].uses()
    if attribute(node, "to") != FLOAT16 or context.may_change.rounding or op.dtype(x).bitwidth <= 8:
        return None
    if all(user.op_type == "Cast" for user, _ in users):
        return None
    rounded = op.Cast(op.Cast(x, to=FLOAT16), to=FLOAT32)
    # With nothing between them, all three go if a constant makes the optimiser run again.
    return op.Cast(op.Max(rounded, rounded), to=FLOAT16)


def global_l2_pool(context: Context, node: ir.Node) -> Value | None:
    return decompositions.l2_pool(context, node) if context.op.opset >= 22 else None


def exact_product(context: Context, node: ir.Node) -> Value | None:
    """An integer ReduceProd. Along an axis whose size is a name, it is a Scan of Mul."""
    if (tree := reduce_by_halving(context, node)) is not None:
        return tree
    op, x, axes = context.op, operands(node)[0], reduced_axes(node)
    if not axes:
        return None
    dtype = op.dtype(x)
    for axis in reversed(axes):
        shape = op.shape(x)
        desc = Desc(dtype, shape[:axis] + shape[axis + 1 :])
        ones = op.describe(op.Expand(op.const(1, dtype), op.sizes(desc.shape)), desc)
        sizes = ir.Shape([dim if isinstance(dim, int) else None for dim in desc.shape])
        pair = [Value(name=op.fresh_name("factor"), type=x.type, shape=sizes) for _ in range(2)]
        with op.subgraph(pair) as body:
            body.outputs.append(op.Mul(*pair))
        scanned = op.Scan(ones, x, body=body, num_scan_inputs=1, scan_input_axes=[axis])
        x = op.describe(scanned, desc)
    return op.Unsqueeze(x, axes) if attribute(node, "keepdims", 1) else x


def _hide_range(context: Context, node: ir.Node) -> list[Value] | None:
    x, indices = operands(node)
    source = producer(indices, "Range", "Cast", "Identity")
    while source is not None and source.op_type != "Range":
        source = producer(source.inputs[0], "Range", "Cast", "Identity")
    return again(context.op, node, x, context.op.Reshape(indices, [-1])) if source else None


def _divide_one_apart(context: Context, node: ir.Node) -> Value | None:
    """`1 / x`, in a form that may safely be merged with a product, or cannot be."""
    op, (one, x) = context.op, operands(node)
    data, own = small_constant(one, 1), rank(x)
    if data is None or own is None or data.size != 1 or data.item() != 1:
        return None
    dtype = op.dtype(one)
    raised = op.Unsqueeze(x, [*range(data.ndim - own)]) if data.ndim > own else x
    if dtype.is_floating_point():
        return None if raised is x else op.Div(one, raised)
    quotient = op.Cast(op.Equal(raised, 1), to=dtype)
    if dtype.is_signed():
        return op.Sub(quotient, op.Cast(op.Equal(raised, -1), to=dtype))
    return quotient


OF_THE_OPTIMISER = (
    attention.SHARED_SCORES,
    *norms.WORKAROUNDS,
    transposes.TRANSPOSE_OF_AN_OUTPUT,
    Workaround(
        "Gather",
        tuple(ir.DataType),
        _hide_range,
        "the optimiser turns indices from a Range into a Slice, "
        "which reads negative bounds otherwise",
    ),
    Workaround(
        "Div",
        NUMBERS,
        _divide_one_apart,
        "the optimiser turns 1 / x * y into y / x, even for integers, and loses the axes of the 1",
    ),
)
"""Every provider shares this optimiser."""
