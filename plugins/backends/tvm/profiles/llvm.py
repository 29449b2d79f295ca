"""TVM's Relax frontend, compiled through LLVM."""

from nnconv.plugins.api import FLOAT32, NUMBERS
from nnconv.plugins.backend import (
    BOOL,
    INTEGERS,
    Profile,
    Target,
    Workaround,
    by_operator,
    exact_tails,
    fit,
    integers,
    quantization,
)

PROFILE = Profile(
    seen_in="TVM 0.27",
    kernels=by_operator(
        {
            # It has the last three only for some shapes and granularities.
            "GRU LSTM DequantizeLinear PRelu QuantizeLinear": (),
            # In float16 these give the wrong type, or overflow on the way to the result.
            """BatchNormalization Elu GlobalLpPool InstanceNormalization LpPool ReduceL2
            ReduceLogSum ReduceLogSumExp""": (FLOAT32,),
            "Cast Identity Reshape Transpose": (*NUMBERS, BOOL),
        }
    ),
    workarounds=[
        Workaround("Div Mod", INTEGERS, integers.divide_without_traps, "x / 0 kills the process"),
        Workaround("Pow", INTEGERS, integers.power_by_squaring, "there is no integer power"),
    ],
)

TARGET = Target(
    "tvm:llvm",
    [quantization.QUANTIZE_IN_FLOAT, exact_tails("BatchNormalization", "Gelu"), fit(PROFILE)],
)
