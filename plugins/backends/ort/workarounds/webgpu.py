"""Ways around the faults of ONNX Runtime's WebGPU provider."""

import numpy as np
import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, attribute, dims, operands, rank
from nnconv.plugins.backend import Faults, decompositions, quantization, retyping

WORDS = (*api.FLOATS, api.INT32, api.UINT32)

# WebGPU promises a shader eight storage buffers, and the input takes one.
_MOST_OUTPUTS = 7
_CHANNELS_LAST = frozenset(
    {"AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "GlobalAveragePool"}
    | {"GlobalMaxPool", "InstanceNormalization"}
)
"""Operators that the provider wraps in transposes."""

fault = Faults(seen_in="ONNX Runtime 1.32, WebGPU provider 0.5")


@fault(
    "DequantizeLinear",
    (*api.INTEGERS, *api.NIBBLES),
    "the optimiser quantizes moved data again, on the CPU, and transposes blocks wrongly",
)
def dequantize_apart(context: Context, node: ir.Node) -> ir.Value | None:
    """Keeps transposes, the provider's own included, away from a DequantizeLinear."""
    op, x = context.op, operands(node)[0]
    if attribute(node, "block_size") and x.producer() is not None:
        return quantization.dequantize(context, node)
    users = {user.op_type for user, _ in node.outputs[0].uses()}
    if not (quantization.is_moved(node) or users & _CHANNELS_LAST):
        return None
    (result,) = again(op, node, *node.inputs)
    return op.Neg(op.Neg(result))


@fault("Pow", api.FLOATS, "some broadcasts raise an error")
def pow_of_equal_shapes(context: Context, node: ir.Node) -> ir.Value | None:
    op, pair = context.op, operands(node)
    if any(x.shape is None or op.shape(x) in ((), (1,)) for x in pair):
        return None
    shape = api.broadcast(*map(op.shape, pair))
    if all(op.shape(x) == shape for x in pair):
        return None
    return op.Pow(*(x if op.shape(x) == shape else op.Expand(x, op.sizes(shape)) for x in pair))


@fault(
    "ConvTranspose",
    api.FLOATS,
    "groups of several input channels and one output channel give wrong sums",
)
def transposed_with_even_outputs(context: Context, node: ir.Node) -> ir.Value | None:
    """Computes each group's one output channel twice, and keeps the first."""
    op, (x, filter, *bias), groups = context.op, operands(node), attribute(node, "group", 1)
    channels, outputs = (dims(filter) or (None, None))[:2]
    if groups in (1, channels) or outputs != 1:
        return None
    if bias:
        bias = [op.Gather(bias[0], op.const([i // 2 for i in range(2 * groups)], api.INT32))]
    (doubled,) = again(op, node, x, op.Concat(filter, filter, axis=1), *bias)
    return op.Slice(doubled, [0], [2 * groups], [1], [2])


@fault("Gemm", api.FLOATS, "a scalar C kills the process")
def gemm_with_a_vector(context: Context, node: ir.Node) -> list[ir.Value] | None:
    op, addend = context.op, api.optional_operand(node, 2)
    if addend is None or rank(addend) != 0:
        return None
    return again(op, node, *node.inputs[:2], op.reshape(addend, (1,)))


@fault("Conv", api.FLOATS, "6, 9, 15, 18... input channels give wrong sums")
def conv_in_fours(context: Context, node: ir.Node) -> list[ir.Value] | None:
    """Adds zero channels to an input that the kernel would read three channels at a time."""
    op, (x, filter, *bias) = context.op, operands(node)
    outputs, channels, *window = dims(filter) or (None, None)
    if not (isinstance(channels, int) and isinstance(outputs, int)):
        return None
    in_threes = channels > 3 and channels % 3 == 0 and channels % 4 and outputs % 4 == 0
    if not in_threes or attribute(node, "group", 1) != 1:
        return None
    pads = [0] * 2 * (2 + len(window))
    pads[len(pads) // 2 + 1] = -channels % 4
    return again(op, node, op.Pad(x, pads), op.Pad(filter, pads), *bias)


@fault("Conv", api.FLOATS, "a 1x1 filter ignores end padding")
def pad_after_pointwise(context: Context, node: ir.Node) -> ir.Value | None:
    """A 1x1 Conv that is padded only at its ends."""
    pads, window = attribute(node, "pads", ()), (dims(node.inputs[1]) or ())[2:]
    if any(pads[: len(pads) // 2]) or not any(pads):
        return None
    is_pointwise = {*window, *attribute(node, "strides", ())} == {1}
    return decompositions.pad_after_convolving(context, node) if is_pointwise else None


@fault(
    "InstanceNormalization",
    [api.FLOAT32],
    "a shader that was compiled for another epsilon is used again",
)
def normalize_with_own_epsilon(context: Context, node: ir.Node) -> ir.Value | None:
    """The kernel is kept for one epsilon, the default, which all models can then share."""
    is_default = np.float32(attribute(node, "epsilon", 1e-5)) == np.float32(1e-5)
    if is_default or rank(node.inputs[0]) is None:
        return None
    return decompositions.instance_normalization(context, node)


@fault("Expand", [api.UINT8], "a scalar raises an error")
def expand_a_vector(context: Context, node: ir.Node) -> list[ir.Value] | None:
    op, (x, shape) = context.op, operands(node)
    is_scalar = rank(x) == 0 and rank(node.outputs[0])
    return again(op, node, op.reshape(x, (1,)), shape) if is_scalar else None


@fault("ReduceLogSumExp", [api.FLOAT32], "it overflows for inputs above 88")
def log_sum_exp_from_peak(context: Context, node: ir.Node) -> ir.Value | None:
    op, x, axes = context.op, operands(node)[0], api.reduced_axes(node)
    if not axes:
        return None
    largest = float(np.finfo(np.float32).max)
    peak = op.Clip(op.ReduceMax(x, axes), -largest, largest)
    result = op.Add(op.Log(op.ReduceSum(op.Exp(op.Sub(x, peak)), axes)), peak)
    return result if attribute(node, "keepdims", 1) else op.Squeeze(result, axes)


@fault("Split", WORDS, "a shader has only a few buffers")
def split_in_stages(context: Context, node: ir.Node) -> list[ir.Value] | None:
    """Cuts off a few outputs at a time, and the rest as one."""
    op, axis = context.op, attribute(node, "axis", 0)
    shapes = [dims(y) for y in node.outputs]
    sizes = [size for shape in shapes if shape and isinstance(size := shape[axis], int)]
    if len(shapes) <= _MOST_OUTPUTS or len(sizes) < len(shapes):
        return None
    rest, parts = operands(node)[0], []
    while len(sizes) > _MOST_OUTPUTS:
        first, sizes = sizes[: _MOST_OUTPUTS - 1], sizes[_MOST_OUTPUTS - 1 :]
        *cut, rest = op.multi("Split", _MOST_OUTPUTS, rest, [*first, sum(sizes)], axis=axis)
        parts += cut
    return parts + op.multi("Split", len(sizes), rest, sizes, axis=axis)


@fault("Cast", [api.INT8], "only DequantizeLinear reads int8")
def _cast_int8_by_dequantizing(context: Context, node: ir.Node) -> ir.Value:
    op = context.op
    number = op.DequantizeLinear(operands(node)[0], op.const(1, api.FLOAT32), op.const(0, api.INT8))
    to = ir.DataType(attribute(node, "to"))
    if to == api.UINT8:  # the two casts are merged into one, which does not wrap
        number = op.Where(op.Less(number, 0.0), op.Add(number, 256.0), number)
    return op.cast(op.cast(number, api.INT32) if to.is_integer() else number, to)


@fault("Cast", [api.INT64], "the high 32 bits are ignored")
def _cast_int64_if_narrow(context: Context, node: ir.Node) -> ir.Value | None:
    (x,), to = operands(node), ir.DataType(attribute(node, "to"))
    if retyping.fits(x, api.INT32) or retyping.fits(x, api.UINT32):
        return retyping.converted(context.op, x, to)
    if to in (api.INT32, api.UINT32, api.UINT8):
        return None
    raise api.UnsupportedError("reads only the low 32 bits of int64")
