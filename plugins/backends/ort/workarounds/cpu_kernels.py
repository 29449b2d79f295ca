"""Ways around the faults of the CPU provider's kernels."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, attribute, dims, operands
from nnconv.plugins.backend import Faults, decompositions, integers

_PAST_KEY = 6

fault = Faults(seen_in="ONNX Runtime 1.32")


@fault(
    "Cast",
    api.NUMBERS,
    "a cast to float16 is dropped in front of an operator that computes in float32",
)
def cast_that_rounds(context: Context, node: ir.Node) -> Value | None:
    """A cast to float16, there and back, and then the one that the runtime may drop."""
    op, (x,), users = context.op, operands(node), node.outputs[0].uses()
    if attribute(node, "to") != api.FLOAT16 or context.may_change.rounding:
        return None
    if op.dtype(x).bitwidth <= 8 or all(user.op_type == "Cast" for user, _ in users):
        return None
    rounded = op.Cast(op.Cast(x, to=api.FLOAT16), to=api.FLOAT32)
    # With nothing between them, all three go if a constant makes the optimiser run again.
    return op.Cast(op.Max(rounded, rounded), to=api.FLOAT16)


@fault("GlobalLpPool", api.FLOATS, "no kernel from opset 22 on")
def global_l2_pool(context: Context, node: ir.Node) -> Value | None:
    return decompositions.l2_pool(context, node) if context.op.opset >= 22 else None


@fault("ReduceProd", api.INTEGERS, "integers are rounded to float64")
def exact_product(context: Context, node: ir.Node) -> Value | None:
    """An integer ReduceProd. Along an axis whose size is a name, it is a Scan of Mul."""
    if (tree := integers.reduce_by_halving(context, node)) is not None:
        return tree
    op, x, axes = context.op, operands(node)[0], api.reduced_axes(node)
    if not axes:
        return None
    dtype = op.dtype(x)
    for axis in reversed(axes):
        shape = op.shape(x)
        desc = api.Desc(dtype, shape[:axis] + shape[axis + 1 :])
        ones = op.describe(op.Expand(op.const(1, dtype), op.sizes(desc.shape)), desc)
        sizes = ir.Shape([dim if isinstance(dim, int) else None for dim in desc.shape])
        pair = [Value(name=op.fresh_name("factor"), type=x.type, shape=sizes) for _ in range(2)]
        with op.subgraph(pair) as body:
            body.outputs.append(op.Mul(*pair))
        scanned = op.Scan(ones, x, body=body, num_scan_inputs=1, scan_input_axes=[axis])
        x = op.describe(scanned, desc)
    return op.Unsqueeze(x, axes) if attribute(node, "keepdims", 1) else x


@api.for_each("Shape")
def _shape_of_floats(context: Context, node: ir.Node) -> list[Value] | None:
    op, (x,) = context.op, operands(node)
    if x.dtype not in api.NIBBLES:
        return None
    # A Cast in front of a Shape would be optimised away.
    return again(op, node, op.DequantizeLinear(x, op.const(1, api.FLOAT32)))


SHAPE_OF_NIBBLES = api.Pass("shape-of-nibbles", _shape_of_floats)
"""Shape has no kernel for 4-bit types. Profiles say nothing of the nodes that compute sizes."""


@api.for_each("Slice")
def _hide_starts(context: Context, node: ir.Node) -> list[Value] | None:
    op, sizes = context.op, dims(node.inputs[0])
    cuts = api.slice_cuts(node) if op.opset == 10 and sizes else None
    if not sizes or not cuts or all(isinstance(sizes[axis], int) for axis, *_ in cuts):
        return None
    x, starts, *others = operands(node)
    zero = op.cast(op.Mul(op.Size(x), 0), op.dtype(starts))
    return again(op, node, x, op.Add(starts, zero), *others)


SLICE_OF_OPEN_SIZE = api.Pass("slice-of-open-size", _hide_starts)
"""At opset 10, 1.32 infers a part to be as long as the whole, and reuses a buffer of that size."""


def _name_present_state(context: Context) -> int:
    changes = 0
    for node in context.op.nodes("MultiHeadAttention", nested=True):
        if node.domain != "com.microsoft" or api.optional_operand(node, _PAST_KEY) is None:
            continue
        named = {x for x in node.outputs if x.name}
        node.resize_outputs(max(3, len(node.outputs)))
        for x, role in zip(node.outputs[1:3], ("key", "value"), strict=True):
            if x not in named:
                x.name = f"{node.outputs[0].name}/present_{role}"
                changes += 1
    return changes


PRESENT_STATE = api.Pass("present-state", _name_present_state)
"""MultiHeadAttention reads stale memory in place of a past that it has no output to join in."""
