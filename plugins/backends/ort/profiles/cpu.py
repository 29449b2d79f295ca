"""ONNX Runtime's CPU provider.

float16 is left as it is: the runtime computes in float32 wherever it has no float16 kernel.
"""

from onnx_ir import DataType

from nnconv.plugins import backend
from nnconv.plugins.api import BOOL, FLOATS, INT8, INT32, INT64, INTEGERS, NUMBERS, UINT8
from nnconv.plugins.backend import Profile, Workaround, by_operator, decompositions, integers
from nnconv.plugins.backends.ort.forms import choices
from nnconv.plugins.backends.ort.workarounds import (
    OF_EVERY_PROVIDER,
    cpu_kernels,
    quantized,
    quantizers,
    saturation,
    transposes,
)
from nnconv.plugins.backends.ort.workarounds.infinite_windows import INFINITE_WINDOWS

_WIDE = (*FLOATS, INT32, INT64)
_THROUGH_FLOAT = "integers are rounded to float64"

PROFILE = Profile(
    seen_in="ONNX Runtime 1.32",
    kernels=by_operator(
        {
            "ArgMax ArgMin TopK": (*_WIDE, INT8, UINT8),
            "CumSum Pow ReduceL1 ReduceProd ReduceSum ReduceSumSquare": _WIDE,
            "Identity Pad Reshape Squeeze Transpose Unsqueeze": (*NUMBERS, BOOL),
            "PRelu": FLOATS,
            "ReduceMax ReduceMin": (*_WIDE, INT8, UINT8, BOOL),
            "Relu": (*FLOATS, INT8, INT32),
            "Trilu": (*_WIDE, BOOL),
            "Where": (*_WIDE, UINT8),
        }
    ),
    workarounds=[
        *OF_EVERY_PROVIDER,
        *backend.workarounds_in(transposes, cpu_kernels, quantizers, quantized),
        Workaround(
            "Div Mod",
            INTEGERS,
            integers.divide_without_traps,
            "x / 0 raises an error, and INT_MIN / -1 kills the process",
        ),
        Workaround("Pow", INTEGERS, integers.power_by_squaring, _THROUGH_FLOAT),
        Workaround("ReduceSum", INTEGERS, integers.sum_by_scanning, _THROUGH_FLOAT),
        Workaround(
            "ReduceL1 ReduceSumSquare", INTEGERS, decompositions.reduce_as_sum, _THROUGH_FLOAT
        ),
        Workaround(
            "Relu",
            (*INTEGERS, DataType.DOUBLE),
            decompositions.relu,
            "the optimiser fails on a Relu of integers or doubles that a Clip follows",
        ),
        Workaround("Sign", FLOATS, decompositions.sign_of_nan, "the sign of NaN is NaN, not 0"),
    ],
)

TARGET = backend.Target(
    "ort:cpu",
    [
        backend.exact_tails("BatchNormalization", "Gelu", "Sigmoid"),
        INFINITE_WINDOWS,
        quantized.SCALAR_SCALES,
        quantized.BIAS_BEFORE_ROUND,
        cpu_kernels.SLICE_OF_OPEN_SIZE,
        backend.fit(PROFILE),
        saturation.UNSIGNED_WEIGHTS,
        cpu_kernels.SHAPE_OF_NIBBLES,
        cpu_kernels.PRESENT_STATE,
    ],
    choices.ORT_CPU,
    fast_forms=choices.ORT_FAST_FORMS,
    int8=backend.Int8Scheme(largest_weight=64, dynamic=True, runs_anywhere=True),
)
