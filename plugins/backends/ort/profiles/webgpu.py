"""ONNX Runtime's WebGPU provider.

Shaders have 32-bit integers only. The provider takes int64 tensors, but computes on their low
halves, so int64 counts as missing wherever a value is not known to fit in 32 bits.
"""

import onnx_ir as ir

from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.datatypes import (
    FLOAT32,
    FLOATS,
    INT8,
    INT32,
    INT64,
    NIBBLES,
    UINT8,
    UINT32,
)
from nnconv.converter.passes.fitting import empty, integers, movement, recurrent
from nnconv.converter.passes.fitting.driver import fit
from nnconv.converter.passes.fitting.nodes import operands
from nnconv.converter.passes.fitting.profile import BOOL, INTEGERS, Profile, Workaround, by_operator
from nnconv.converter.passes.fitting.quantization import QUANTIZE_IN_FLOAT
from nnconv.converter.passes.fitting.retyping import converted, fits
from nnconv.converter.passes.framework import Context, attribute
from nnconv.converter.passes.tails import exact_tails
from nnconv.converter.target import Target
from nnconv.plugins.backends.ort.workarounds import optimizer, webgpu

_WORDS = (*FLOATS, INT32, UINT32)


def _cast_int8_by_dequantizing(context: Context, node: ir.Node) -> ir.Value:
    op = context.op
    number = op.DequantizeLinear(operands(node)[0], op.const(1, FLOAT32), op.const(0, INT8))
    to = ir.DataType(attribute(node, "to"))
    if to == UINT8:  # the two casts are merged into one, which does not wrap
        number = op.Where(op.Less(number, 0.0), op.Add(number, 256.0), number)
    return op.cast(op.cast(number, INT32) if to.is_integer() else number, to)


def _cast_int64_if_narrow(context: Context, node: ir.Node) -> ir.Value | None:
    (x,), to = operands(node), ir.DataType(attribute(node, "to"))
    if fits(x, INT32) or fits(x, UINT32):
        return converted(context.op, x, to)
    if to in (INT32, UINT32, UINT8):
        return None
    raise UnsupportedError("reads only the low 32 bits of int64")


PROFILE = Profile(
    kernels=by_operator(
        {
            """BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor GlobalLpPool IsInf IsNaN
            LogSoftmax LpPool Mod Or QuantizeLinear Round Selu Sign Softsign Sum Xor""": (),
            "Abs GatherElements MatMul MaxPool Neg Pow PRelu Relu Slice TopK": FLOATS,
            """Add ArgMax ArgMin Clip CumSum Div Equal GatherND Greater GreaterOrEqual Identity Less
            LessOrEqual Max Min Mul Pad ReduceL1 ReduceMax ReduceMin ReduceProd ReduceSum
            ReduceSumSquare Resize ScatterElements ScatterND Split Squeeze Sub Transpose
            Trilu""": _WORDS,
            "GRU": (FLOAT32,),
            # Their float16 kernels miss WPT's budgets, or overflow on the way to the result.
            """Erf Exp InstanceNormalization Log LSTM ReduceL2 ReduceLogSum ReduceLogSumExp
            ReduceMean""": (FLOAT32, INT32, UINT32),
            "Cast Gather Reshape": (*_WORDS, INT64, UINT8, BOOL),
            "Concat Tile": (*_WORDS, INT64),
            "Expand": (*_WORDS, UINT8, BOOL),
            "Flatten Where": (*_WORDS, BOOL),
            "Unsqueeze": (*_WORDS, INT64, BOOL),
        }
    ),
    workarounds=[
        *optimizer.OF_THE_OPTIMISER,
        Workaround("Cast", [INT8], _cast_int8_by_dequantizing, "only DequantizeLinear reads int8"),
        Workaround("Cast", [INT64], _cast_int64_if_narrow, "the high 32 bits are ignored"),
        Workaround(
            "GRU LSTM", FLOATS, recurrent.unroll_hard_sigmoid, "HardSigmoid gates are refused"
        ),
        Workaround(
            "DequantizeLinear",
            (*INTEGERS, *NIBBLES),
            webgpu.dequantize_apart,
            "the optimiser quantizes moved data again, on the CPU, and transposes blocks wrongly",
        ),
        Workaround(
            "Conv",
            FLOATS,
            webgpu.conv_in_fours,
            "6, 9, 15, 18... input channels give wrong sums",
        ),
        Workaround("Conv", FLOATS, webgpu.pad_after_pointwise, "a 1x1 filter ignores end padding"),
        Workaround(
            "InstanceNormalization",
            [FLOAT32],
            webgpu.normalize_with_own_epsilon,
            "a shader that was compiled for another epsilon is used again",
        ),
        Workaround("Expand", [UINT8], webgpu.expand_a_vector, "a scalar raises an error"),
        Workaround(
            "ReduceLogSumExp",
            [FLOAT32],
            webgpu.log_sum_exp_from_peak,
            "it overflows for inputs above 88",
        ),
        Workaround(
            "ConvTranspose",
            FLOATS,
            webgpu.transposed_with_even_outputs,
            "groups of several input channels and one output channel give wrong sums",
        ),
        Workaround("Gemm", FLOATS, webgpu.gemm_with_a_vector, "a scalar C kills the process"),
        Workaround("Pow", FLOATS, webgpu.pow_of_equal_shapes, "some broadcasts raise an error"),
        Workaround(
            "Div",
            INTEGERS,
            integers.divide_without_traps,
            "a constant INT_MIN / -1 kills the process",
        ),
        Workaround(
            "Gemm MatMul Softmax", FLOATS, empty.as_zeros, "a tensor of size 0 kills the process"
        ),
        Workaround("Split", _WORDS, webgpu.split_in_stages, "a shader has only a few buffers"),
        Workaround(
            "Slice", FLOATS, movement.reverse_by_gathering, "a backward slice can start wrongly"
        ),
    ],
)

TARGET = Target(
    "ort:webgpu",
    [QUANTIZE_IN_FLOAT, exact_tails("BatchNormalization", "LayerNormalization"), fit(PROFILE)],
)
