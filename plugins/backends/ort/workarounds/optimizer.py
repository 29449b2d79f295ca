"""Ways around the faults of the optimiser that every provider shares."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, operands, producer, rank
from nnconv.plugins.backend import Faults
from nnconv.plugins.backends.ort.workarounds.barriers import FUSED_TYPES, behind_barrier, source_of

fault = Faults(seen_in="ONNX Runtime 1.32")


@fault(
    "Gather",
    tuple(ir.DataType),
    "the optimiser turns indices from a Range into a Slice, which reads negative bounds otherwise",
)
def _hide_range(context: Context, node: ir.Node) -> list[Value] | None:
    x, indices = operands(node)
    source = producer(indices, "Range", "Cast", "Identity")
    while source is not None and source.op_type != "Range":
        source = producer(source.inputs[0], "Range", "Cast", "Identity")
    return again(context.op, node, x, context.op.Reshape(indices, [-1])) if source else None


@fault(
    "Div",
    (*api.NUMBERS, ir.DataType.DOUBLE),
    "the optimiser turns 1 / x * y into y / x, even for integers, and loses the axes of the 1",
)
def _divide_one_apart(context: Context, node: ir.Node) -> Value | None:
    """`1 / x`, in a form that may safely be merged with a product, or cannot be."""
    op, (one, x) = context.op, operands(node)
    data, own = api.small_constant(one, 1), rank(x)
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


@fault(
    "Transpose",
    FUSED_TYPES,
    "the optimiser fuses it into a Gemm whose own result is an output, and loses that",
)
def _transpose_apart_from_output(context: Context, node: ir.Node) -> list[Value] | None:
    (x,) = operands(node)
    # The optimiser makes a Gemm of a MatMul and the sum that follows.
    is_lost = x.is_graph_output() and rank(x) == 2 and producer(x, "Add", "Gemm", "Sum")
    return behind_barrier(context, node) if is_lost else None


@fault("Clip", FUSED_TYPES, "before opset 11, a fused Relu lifts its min above a negative max")
def _clip_apart_from_relu(context: Context, node: ir.Node) -> list[Value] | None:
    is_crossed = api.attribute(node, "max", 0) < 0 and source_of(node.inputs[0], "Relu")
    return behind_barrier(context, node) if is_crossed else None
