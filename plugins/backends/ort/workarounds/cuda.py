"""Ways around the faults of ONNX Runtime's CUDA provider."""

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import FLOATS, INTEGERS, Context, again, attribute, operands, rank
from nnconv.plugins.backend import Faults, quantization, recurrent, retyping, windows
from nnconv.plugins.backends.ort.workarounds.barriers import barrier, source_of

_PEEPHOLES = 7

fault = Faults(seen_in="ONNX Runtime 1.32")

_PLAIN_PADS = fault("ConvTranspose", FLOATS, "auto_pad is left to the CPU")(
    windows.transposed_with_plain_pads
)


@fault("ConvTranspose", FLOATS, "uneven padding is left to the CPU")
def _crop_unevenly(context: Context, node: ir.Node) -> Value | None:
    pads = attribute(node, "pads", ())
    is_even = pads[: len(pads) // 2] == pads[len(pads) // 2 :]
    return None if is_even else windows.crop_after_transposed(context, node)


@fault(
    "GRU LSTM RNN",
    FLOATS,
    "cuDNN has only the default activations, no peepholes or clip, and one kind of GRU reset",
)
def _with_cudnn_options(context: Context, node: ir.Node) -> list[Value] | None:
    resets_first = node.op_type == "GRU" and not attribute(node, "linear_before_reset")
    has_extras = attribute(node, "clip") is not None or attribute(node, "input_forget")
    if resets_first or has_extras or api.optional_operand(node, _PEEPHOLES):
        return recurrent.unroll(context, node)
    return recurrent.with_default_activations(context, node)


@fault("Gelu", FLOATS, "a scalar raises an error")
def _gelu_of_a_vector(context: Context, node: ir.Node) -> Value | None:
    op, (x,) = context.op, operands(node)
    return op.reshape(again(op, node, op.reshape(x, (1,)))[0], ()) if rank(x) == 0 else None


@fault(
    "DequantizeLinear QuantizeLinear",
    (*FLOATS, api.INT8, api.UINT8, *api.NIBBLES),
    "a scale for each element of a vector, or for blocks of 8-bit numbers, raises an error",
)
def _quantize_in_floats(context: Context, node: ir.Node) -> Value | None:
    x, scale = operands(node)[:2]
    quantizes = node.op_type == "QuantizeLinear"
    if (quantization.quantized_type(node) if quantizes else x.dtype) in api.NIBBLES:
        return _nibbles_in_a_row(context, node)
    is_per_element = rank(x) == 1 and api.dims(scale) not in ((), (1,))
    if not (is_per_element or attribute(node, "block_size")):
        return None
    return (quantization.quantize if quantizes else quantization.dequantize)(context, node)


def _nibbles_in_a_row(context: Context, node: ir.Node) -> Value | None:
    """4-bit numbers cannot be reshaped or cast, but a vector of them can have blocks of one."""
    x, scale = operands(node)[:2]
    if rank(x) != 1 or api.dims(scale) in ((), (1,)) or attribute(node, "block_size"):
        return None
    return again(context.op, node, *node.inputs, axis=0, block_size=1)[0]


@fault(
    "Conv ConvTranspose Gemm",
    FLOATS,
    "after a DequantizeLinear, the optimiser quantizes its bias to int32, which has no kernel",
)
def _keep_float_bias(context: Context, node: ir.Node) -> list[Value] | None:
    x, *parameters = node.inputs
    if x is None or not source_of(x, "DequantizeLinear", quantization.PASS_QUANTIZATION_ON):
        return None
    if len(parameters) == 1 and source_of(parameters[0], "DequantizeLinear"):
        return None
    return again(context.op, node, barrier(context.op, x), *parameters)


@fault("ArgMax ArgMin", INTEGERS, "there are kernels only for floats")
def _position_of_extreme(context: Context, node: ir.Node) -> list[Value] | None:
    """Integers that float32 cannot hold are compared with their extreme first."""
    op, (x,) = context.op, operands(node)
    if retyping.fits(x, api.FLOAT32):
        return None
    extreme = op.emit(node.op_type.replace("Arg", "Reduce"), x, [attribute(node, "axis", 0)])
    marks = op.Cast(op.Equal(x, extreme), to=api.FLOAT32)
    return again(op, node, marks if node.op_type == "ArgMax" else op.Neg(marks))


@fault("Cast", (*api.NUMBERS, *api.NIBBLES), "only quantization reads and writes 4-bit numbers")
def _cast_nibbles_by_quantizing(context: Context, node: ir.Node) -> Value | None:
    op, (x,), to = context.op, operands(node), ir.DataType(attribute(node, "to"))
    one = op.const(1, api.FLOAT32)
    if x.dtype in api.NIBBLES:
        number = op.DequantizeLinear(x, one)
        return op.cast(op.cast(number, api.INT32) if to.is_integer() else number, to)
    if to not in api.NIBBLES:
        return None
    x = op.Round(x) if x.dtype in FLOATS else x
    lowest = retyping.limits(to)[0]  # A cast wraps, where QuantizeLinear would saturate.
    wrapped = op.Add(op.BitwiseAnd(op.Sub(op.cast(x, api.INT32), lowest), 15), lowest)
    return op.QuantizeLinear(op.cast(wrapped, api.FLOAT32), one, op.const(0, to))


@fault("ConvInteger MatMulInteger", INTEGERS, "there is no kernel for most types and zero points")
def _multiply_in_doubles(context: Context, node: ir.Node) -> Value:
    """float32 would round sums of more than 258 products."""
    op, is_conv = context.op, node.op_type == "ConvInteger"

    def centred(position: int, axes_behind: int) -> Value:
        x = op.Cast(operands(node)[position], to=ir.DataType.DOUBLE)
        if (zero := api.optional_operand(node, position + 2)) is None:
            return x
        if rank(zero) == 1 and axes_behind:
            zero = op.Unsqueeze(zero, [*range(1, 1 + axes_behind)])
        return op.Sub(x, op.Cast(zero, to=ir.DataType.DOUBLE))

    if is_conv:
        y = op.Conv(
            centred(0, 0), centred(1, len(op.shape(operands(node)[1])) - 1), **node.attributes
        )
    else:
        y = op.MatMul(centred(0, int(rank(node.inputs[0]) != 1)), centred(1, 0))
    return op.Cast(op.Round(y), to=api.INT32)
