"""OpenVINO's CPU plugin.

It holds every wide integer as int32, passes many integer operators through float32, and
saturates 8-bit arithmetic. A type counts as missing wherever that would change a result, except
int64 and uint64, which are right while they fit in 32 bits and have no other way to run.
"""

from onnx_ir import DataType

from nnconv.converter.graph.datatypes import (
    FLOAT32,
    FLOATS,
    INT8,
    INT32,
    INT64,
    NIBBLES,
    NUMBERS,
    UINT8,
    UINT32,
    UINT64,
)
from nnconv.converter.passes.fitting import decompositions, half, integers, quantization, ranks
from nnconv.converter.passes.fitting.driver import fit
from nnconv.converter.passes.fitting.profile import (
    BOOL,
    INTEGERS,
    PROFILED,
    Profile,
    Workaround,
    by_operator,
)
from nnconv.converter.passes.fitting.quantization import QUANTIZE_IN_FLOAT
from nnconv.converter.passes.tails import exact_tails
from nnconv.converter.target import Target
from nnconv.plugins.backends.openvino.workarounds import (
    cpu_arithmetic,
    cpu_kernels,
    optimizer,
    windows,
)
from nnconv.plugins.backends.openvino.workarounds.importer import OF_THE_IMPORTER, quantize_around
from nnconv.plugins.backends.ort.forms import choices

_AS_INT32 = (INT32, INT64, UINT64)
_BYTES = (INT8, UINT8)
_REAL = (*FLOATS, DataType.DOUBLE)
_OVERWRITES = "on AVX2 it overwrites its operand, which later operators may still read"
_THROUGH_FLOAT = "integers are rounded to float32"
_OTHER_RANK = "above rank 6, if a dimension is a name, a kernel for another rank may be used"

PROFILE = Profile(
    kernels=by_operator(
        {
            "Add Mul Neg Sub": (*FLOATS, *_AS_INT32, UINT32),
            "Abs Div": (*FLOATS, *_AS_INT32),
            """ArgMax ArgMin Clip Greater GreaterOrEqual Less LessOrEqual Max Min Sign
            TopK""": (*FLOATS, *_AS_INT32, *_BYTES),
            "Mod PRelu": FLOATS,
            "ReduceMax ReduceMin": (*FLOATS, *_AS_INT32, *_BYTES, BOOL),
            # 4-bit data that is only moved overruns its buffer.
            "Identity Reshape Transpose": (*NUMBERS, BOOL),
            "Where": (*FLOATS, *_AS_INT32, UINT32, INT8, BOOL),
            "Relu": (*FLOATS, INT8),
        }
    ),
    narrowed=(INT64, UINT64, DataType.DOUBLE),
    workarounds=[
        *OF_THE_IMPORTER,
        *optimizer.OF_THE_OPTIMISER,
        optimizer.SCALED_SUM,
        Workaround(
            f"{ranks.ELEMENTWISE} Expand",
            PROFILED,
            cpu_kernels.flatten_deep_operands,
            _OTHER_RANK,
        ),
        Workaround(
            "BatchNormalization LayerNormalization ReduceLogSum ReduceLogSumExp ReduceSumSquare",
            FLOATS,
            cpu_kernels.refuse_deep_operand,
            _OTHER_RANK,
        ),
        Workaround(
            "GRU LSTM",
            FLOATS,
            cpu_kernels.unroll_one_unit,
            "arithmetic on a last state of one number can gain an axis",
        ),
        Workaround(
            "Div",
            [FLOAT32],
            cpu_arithmetic.divide_exactly,
            "it multiplies by the reciprocal, which moves the ties of dynamic quantization",
        ),
        Workaround("Div", _AS_INT32, integers.refine_quotient, _THROUGH_FLOAT),
        Workaround("Div", INTEGERS, integers.divide_without_traps, "a constant x / 0 is refused"),
        Workaround(
            "Conv",
            FLOATS,
            cpu_kernels.stride_after_padding,
            "a 1x1 filter strides before it pads, and does neither if it is quantized",
        ),
        Workaround(
            "Conv",
            FLOATS,
            cpu_kernels.pad_apart_if_unread,
            "a filter that meets only padding along the width crashes",
        ),
        Workaround(
            "Conv",
            FLOATS,
            windows.pad_apart_if_wide,
            "on AVX2, padding that is as wide as the window gives wrong sums",
        ),
        Workaround(
            "Conv",
            FLOATS,
            cpu_kernels.one_column_unstrided,
            "wrong for one input channel, a stride and a result that is one wide",
        ),
        Workaround(
            "Transpose",
            FLOATS,
            optimizer.transpose_a_copy,
            "its user reads stale memory if its operand is also joined or reshaped in place",
        ),
        Workaround(
            "Tile",
            NUMBERS,
            cpu_kernels.repeat_channel_first,
            "a single channel is repeated in the wrong layout if a dimension is a name",
        ),
        Workaround(
            "Tile",
            NUMBERS,
            cpu_arithmetic.tile_axis_by_axis,
            "computed repeats of four axes or more leave the result unwritten",
        ),
        Workaround(
            "Cast",
            NUMBERS,
            cpu_arithmetic.compare_with_zero,
            "a cast to bool is refused after a Split, or after Slices that it merges into one",
        ),
        Workaround(
            "DynamicQuantizeLinear",
            FLOATS,
            cpu_arithmetic.quantize_by_range,
            "ties round wrongly",
        ),
        Workaround(
            "Sub",
            [INT64],
            cpu_kernels.subtract_in_32_bits,
            "a constant is negated first, and 2^31 then saturates",
        ),
        Workaround(
            "GRU LSTM",
            FLOATS,
            optimizer.recur_over_a_copy,
            "a Transpose of the same sequence is merged with the layer's own, and then dropped",
        ),
        Workaround("Clip", (*_AS_INT32, *_BYTES), cpu_kernels.clip_by_extremes, _THROUGH_FLOAT),
        Workaround(
            "HardSigmoid",
            FLOATS,
            cpu_kernels.hard_sigmoid_as_given,
            "an alpha or beta of 0 is taken as the default, and so is any beta when alpha is 1/6",
        ),
        Workaround(
            "QuantizeLinear",
            FLOATS,
            quantization.quantize,
            "ties and negative scales round wrongly, and 4-bit results can be refused",
        ),
        Workaround(
            "DequantizeLinear",
            (*INTEGERS, *NIBBLES),
            cpu_kernels.dequantize_apart,
            "blocks are refused when a dimension is a name, Gemm can ignore transA, "
            "and two float16 scales overflow as one",
        ),
        Workaround(
            "DequantizeLinear",
            _BYTES,
            cpu_arithmetic.subtract_zero_point_first,
            "the zero point is scaled on its own, and so does not give exactly 0",
        ),
        Workaround(
            "QLinearConv QLinearMatMul",
            _BYTES,
            quantize_around,
            "merged with the quantization around it, it can give other levels",
        ),
        Workaround(
            "Pad",
            INTEGERS,
            cpu_kernels.pad_with_a_large_integer,
            "the padding value is rounded to float32",
        ),
        Workaround(
            "Gemm Transpose",
            FLOATS,
            optimizer.transpose_shared_weights,
            "square weights that are read both plain and transposed are packed only once",
        ),
        Workaround("IsNaN", _REAL, decompositions.is_nan, _OVERWRITES),
        Workaround("IsInf", _REAL, decompositions.is_infinite, _OVERWRITES),
        Workaround("Sign", FLOATS, decompositions.sign_of_nan, "the sign of NaN is NaN, not 0"),
        Workaround("Greater GreaterOrEqual", FLOATS, cpu_kernels.compare_reversed, "true for NaN"),
        Workaround("Cast", INTEGERS, cpu_kernels.cast_to_low_bits, "4 bits are held in 8"),
        Workaround("Cast", [UINT32], cpu_kernels.cast_unsigned, "uint32 is read as int32"),
        Workaround(
            "PRelu",
            FLOATS,
            cpu_kernels.prelu_with_a_computed_slope,
            "fused into the operator that computes its slope, it swaps its operands",
        ),
        Workaround(
            "Transpose",
            (*_AS_INT32, UINT32),
            cpu_kernels.transpose_without_unit_axes,
            "with an axis of size 1, the arithmetic next to it is done in float32",
        ),
        Workaround(
            "TopK",
            NUMBERS,
            cpu_kernels.top_k_in_order,
            "equal values come in any order (put right up to k = 256, or k * size = 4 million)",
        ),
        Workaround("Where", (*_AS_INT32, UINT32), cpu_kernels.select_by_arithmetic, _THROUGH_FLOAT),
        Workaround("BitShift", INTEGERS, cpu_arithmetic.shift_by_arithmetic, _THROUGH_FLOAT),
        Workaround("ReduceMean", INTEGERS, cpu_arithmetic.mean_as_a_quotient, _THROUGH_FLOAT),
        Workaround("Pow", INTEGERS, integers.power_by_squaring, _THROUGH_FLOAT),
        Workaround("ReduceSum", INTEGERS, integers.sum_by_scanning, _THROUGH_FLOAT),
        Workaround(
            "ReduceL1 ReduceSumSquare", INTEGERS, decompositions.reduce_as_sum, _THROUGH_FLOAT
        ),
        Workaround(
            "ReduceMax ReduceMin", _AS_INT32, cpu_kernels.extreme_by_position, _THROUGH_FLOAT
        ),
        Workaround(
            "Cast",
            (FLOAT32, INT32, INT64),
            half.round_before_casting,
            "a cast to float16 is dropped",
        ),
    ],
)

TARGET = Target(
    "openvino:cpu",
    [QUANTIZE_IN_FLOAT, exact_tails("BatchNormalization", "Gelu", "Softplus"), fit(PROFILE)],
    choices.OPENVINO_CPU,
    optional_inputs=False,
)
