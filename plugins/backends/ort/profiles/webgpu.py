"""ONNX Runtime's WebGPU provider.

Shaders have 32-bit integers only. The provider takes int64 tensors, but computes on their low
halves, so int64 counts as missing wherever a value is not known to fit in 32 bits.
"""

from nnconv.plugins import backend
from nnconv.plugins.api import BOOL, FLOAT32, FLOATS, INT32, INT64, INTEGERS, UINT8, UINT32
from nnconv.plugins.backend import Profile, Workaround, by_operator, integers, movement, recurrent
from nnconv.plugins.backends.ort.workarounds import OF_EVERY_PROVIDER, webgpu

PROFILE = Profile(
    seen_in="ONNX Runtime 1.32, WebGPU provider 0.5",
    kernels=by_operator(
        {
            """BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor GlobalLpPool IsInf IsNaN
            LogSoftmax LpPool Mod Or QuantizeLinear Round Selu Sign Softsign Sum Xor""": (),
            "Abs GatherElements MatMul MaxPool Neg Pow PRelu Relu Slice TopK": FLOATS,
            """Add ArgMax ArgMin Clip CumSum Div Equal GatherND Greater GreaterOrEqual Identity Less
            LessOrEqual Max Min Mul Pad ReduceL1 ReduceMax ReduceMin ReduceProd ReduceSum
            ReduceSumSquare Resize ScatterElements ScatterND Split Squeeze Sub Transpose
            Trilu""": webgpu.WORDS,
            "GRU": (FLOAT32,),
            # Their float16 kernels miss WPT's budgets, or overflow on the way to the result.
            """Erf Exp InstanceNormalization Log LSTM ReduceL2 ReduceLogSum ReduceLogSumExp
            ReduceMean""": (FLOAT32, INT32, UINT32),
            "Cast Gather Reshape": (*webgpu.WORDS, INT64, UINT8, BOOL),
            "Concat Tile": (*webgpu.WORDS, INT64),
            "Expand": (*webgpu.WORDS, UINT8, BOOL),
            "Flatten Where": (*webgpu.WORDS, BOOL),
            "Unsqueeze": (*webgpu.WORDS, INT64, BOOL),
        }
    ),
    workarounds=[
        *OF_EVERY_PROVIDER,
        *backend.workarounds_in(webgpu),
        Workaround(
            "GRU LSTM", FLOATS, recurrent.unroll_hard_sigmoid, "HardSigmoid gates are refused"
        ),
        Workaround(
            "Div",
            INTEGERS,
            integers.divide_without_traps,
            "a constant INT_MIN / -1 kills the process",
        ),
        Workaround(
            "Gemm MatMul Softmax",
            FLOATS,
            backend.empty.as_zeros,
            "a tensor of size 0 kills the process",
        ),
        Workaround(
            "Slice", FLOATS, movement.reverse_by_gathering, "a backward slice can start wrongly"
        ),
    ],
)

TARGET = backend.Target(
    "ort:webgpu",
    [
        backend.quantization.QUANTIZE_IN_FLOAT,
        backend.exact_tails("BatchNormalization", "LayerNormalization"),
        backend.fit(PROFILE),
    ],
)
