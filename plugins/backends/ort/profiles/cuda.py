"""ONNX Runtime's CUDA provider, with the kernels that it registers.

Releases only add kernels, so a node that cannot be fitted is left for the runtime to refuse.
"""

from dataclasses import replace

from nnconv.plugins import backend
from nnconv.plugins.api import (
    BOOL,
    FLOATS,
    INT8,
    INT32,
    INT64,
    INTEGERS,
    NIBBLES,
    NUMBERS,
    UINT8,
    UINT32,
    UINT64,
)
from nnconv.plugins.backend import Profile, Workaround, by_operator, decompositions, integers
from nnconv.plugins.backends.ort.workarounds import OF_EVERY_PROVIDER, cuda, quantizers, transposes

_WIDE = (*FLOATS, INT32, INT64, UINT32, UINT64)
_THROUGH_FLOAT = "integers are reduced as floats"

PROFILE = Profile(
    seen_in="ONNX Runtime 1.32",
    kernels=by_operator(
        {
            "Celu DynamicQuantizeLinear GlobalLpPool LpPool Mean QLinearConv QLinearMatMul Tan": (),
            "ArgMax ArgMin MatMul PRelu Relu": FLOATS,
            "Add CumSum Div Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Sub": _WIDE,
            "Cast Identity Reshape Squeeze Transpose Unsqueeze": (*NUMBERS, BOOL),
            "Clip": (*FLOATS, INT64, UINT64, INT8, UINT8),
            "DequantizeLinear": (INT8, UINT8, *NIBBLES),
            "Equal": (*_WIDE, BOOL),
            "GatherND": (*FLOATS, INT64, BOOL),
            "Pad": (*FLOATS, BOOL),
            "Pow ReduceMax ReduceMin ReduceSum Tile": (*FLOATS, INT32, INT64),
            "Resize": (*FLOATS, INT32, UINT8),
            "TopK": (*FLOATS, INT32, INT64, INT8, UINT8),
            "Where": (*FLOATS, INT32, INT64, UINT8),
        }
    ),
    certain=False,
    workarounds=[
        *OF_EVERY_PROVIDER,
        *backend.workarounds_in(transposes),
        # Written out, a DequantizeLinear of 4 bits would need a Cast, which is written with one.
        replace(quantizers.dequantize_unfused, types=INTEGERS),
        quantizers.quantize_unfused,
        quantizers.dequantize_before_moving,
        *backend.workarounds_in(cuda),
        Workaround("Div Mod", INTEGERS, integers.divide_without_traps, "x / 0 is undefined"),
        Workaround("Pow", INTEGERS, integers.power_by_squaring, "integers are rounded to float64"),
        Workaround("ReduceSum", INTEGERS, integers.sum_by_scanning, _THROUGH_FLOAT),
        Workaround(
            "ReduceMax ReduceMin ReduceProd", INTEGERS, integers.reduce_by_halving, _THROUGH_FLOAT
        ),
        Workaround(
            "ReduceL1 ReduceSumSquare", INTEGERS, decompositions.reduce_as_sum, _THROUGH_FLOAT
        ),
    ],
)

TARGET = backend.Target(
    "ort:cuda", [backend.exact_tails("BatchNormalization"), backend.fit(PROFILE)]
)
