"""Ways around the Hexagon NPU's casts and integer kernels. Only int32 is complete."""

from collections.abc import Sequence

from nnconv.plugins.api import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INT8,
    INT32,
    INT64,
    UINT8,
    UINT32,
    Context,
    DataType,
    Emitter,
    Node,
    Value,
    again,
    attribute,
    constant_of,
    is_fixed,
    operands,
    optional_operand,
    producer,
    small_constant,
    static_shape,
)
from nnconv.plugins.backend import PROFILED, retyping
from nnconv.plugins.backends.ort.qnn.quantized import as_a_cast
from nnconv.plugins.backends.ort.qnn.version import fault
from nnconv.plugins.backends.ort.workarounds.barriers import barrier


@fault(
    "Cast",
    PROFILED,
    "many pairs of types are missing, two casts are merged into one that does not truncate, "
    "8 bits saturate, and a negative number is false",
)
def cast(context: Context, node: Node) -> Value | None:
    """A Cast as steps that the device has, and gets right."""
    op, (x,), to = context.op, operands(node), DataType(attribute(node, "to"))
    given, start = x, op.dtype(x)
    if start == INT8:
        # A DequantizeLinear alone is refused, and the Floor changes nothing.
        x = op.Floor(as_a_cast(op, "DequantizeLinear", x))
        x = op.Cast(x, to=INT32) if to.is_integer() else x
    elif start.is_integer() and _is_cast_from_floats(x):
        x = barrier(op, x)
    if to == BOOL:
        return op.Not(op.Equal(x if op.dtype(x).is_floating_point() else op.cast(x, INT32), 0))
    if to in (INT8, UINT8) and op.dtype(x).is_integer() and not retyping.fits(given, to):
        x = _wrapped(op, op.cast(x, INT32), to)
    if to == INT8:
        # The kernel turns -1 into -2, but is right a quarter above it.
        return as_a_cast(op, "QuantizeLinear", op.Add(op.cast(_as_int32(op, x), FLOAT32), 0.25))
    if (to == INT64 and op.dtype(x) != UINT32) or (to.is_integer() and op.dtype(x) == FLOAT16):
        x = x if to == INT32 else _as_int32(op, x)
    elif (op.dtype(x), to) == (UINT32, FLOAT16):
        x = op.Cast(x, to=FLOAT32)
    return None if x is given else op.cast(x, to)


@fault("CastLike", PROFILED, "it has the faults of Cast")
def cast_by_name(context: Context, node: Node) -> Value | None:
    x, like = operands(node)
    return None if like.dtype is None else context.op.Cast(x, to=like.dtype)


def _is_cast_from_floats(x: Value) -> bool:
    earlier = producer(x, "Cast")
    return earlier is not None and operands(earlier)[0].dtype in (FLOAT16, FLOAT32)


def _as_int32(op: Emitter, x: Value) -> Value:
    """Two casts in a row become one, which does not truncate."""
    whole = op.cast(x, INT32)
    return barrier(op, whole) if op.dtype(x).is_floating_point() else whole


def _wrapped(op: Emitter, x: Value, to: DataType) -> Value:
    """The low 8 bits, where the kernel would saturate."""
    low, high = retyping.limits(to)
    rest = op.Sub(x, op.Mul(op.Div(x, 256), 256))
    rest = op.Where(op.Less(rest, low), op.Add(rest, 256), rest)
    return op.Where(op.Greater(rest, high), op.Sub(rest, 256), rest) if low else rest


@fault("Transpose", [INT64], "there is no kernel")
def in_32_bits(context: Context, node: Node) -> list[Value]:
    """The device holds int64 in 32 bits as it is."""
    op = context.op
    return retyping.on_other_type(
        op, node, lambda x: retyping.converted(op, x, INT32), lambda y: op.cast(y, INT64)
    )


@fault("Clip", [INT32, INT64], "the bounds are rounded to float32")
def clip_by_extremes(context: Context, node: Node) -> Value:
    op, x = context.op, operands(node)[0]
    low, high = optional_operand(node, 1), optional_operand(node, 2)
    x = x if low is None else op.Max(x, low)
    return x if high is None else op.Min(x, high)


@fault("Clip", FLOATS, "computed bounds are refused, and attributes are ignored")
def clip_to_plain_bounds(context: Context, node: Node) -> Value | Sequence[Value] | None:
    """Before opset 11 the bounds are attributes. Asking for a rewrite upgrades the model."""
    are_constant = all(map(is_fixed, node.inputs[1:])) and not node.attributes
    return None if are_constant else clip_by_extremes.rule(context, node)


@fault("ArgMax ArgMin", [INT32, INT64], "integers are refused, or rounded to float32")
def position_of_extreme(context: Context, node: Node) -> Value:
    op, (x,) = context.op, operands(node)
    extreme = op.emit(node.op_type.replace("Arg", "Reduce"), x, [attribute(node, "axis", 0)])
    return op.ArgMax(op.Cast(op.Equal(x, extreme), to=FLOAT32), **node.attributes)


@fault(
    "ArgMax ArgMin Clip Greater GreaterOrEqual Less LessOrEqual Max Min ReduceMax ReduceMin TopK",
    [UINT32],
    "it is refused, or ordered as int32",
)
def order_as_signed(context: Context, node: Node) -> list[Value]:
    """uint32 as int32 with the top bit flipped, by sums that cannot saturate."""
    op, lowest = context.op, retyping.limits(INT32)[0]

    def flipped(x: Value) -> Value:
        if (data := small_constant(x)) is not None:
            return op.const(data ^ lowest, INT32)
        return op.Where(op.Less(x, 0), op.Sub(x, lowest), op.Add(x, lowest))

    return retyping.on_other_type(
        op,
        node,
        lambda x: flipped(retyping.converted(op, x, INT32)),
        lambda y: op.cast(flipped(y), UINT32),
    )


@fault(
    "Gather GatherElements GatherND ScatterElements ScatterND",
    PROFILED,
    "a negative index is misread",
)
def index_from_the_start(context: Context, node: Node) -> list[Value] | None:
    op, (x, indices, *updates) = context.op, operands(node)
    shape, index_shape = static_shape(x), static_shape(indices)
    known = constant_of(indices)
    if shape is None or index_shape is None or (known is not None and (known >= 0).all()):
        return None
    if node.op_type.endswith("ND"):
        sizes = op.const(
            shape[attribute(node, "batch_dims", 0) :][: index_shape[-1]], indices.dtype
        )
    else:
        sizes = op.const(shape[attribute(node, "axis", 0)], indices.dtype)
    positions = op.Where(op.Less(indices, 0), op.Add(indices, sizes), indices)
    return again(op, node, x, positions, *updates)
