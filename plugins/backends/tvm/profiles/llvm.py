"""TVM's Relax frontend, compiled through LLVM."""

from nnconv.plugins import backend
from nnconv.plugins.api import BOOL, FLOAT32, INTEGERS, NUMBERS
from nnconv.plugins.backend import Profile, Workaround, by_operator, integers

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
        Workaround(
            "Div Mod",
            INTEGERS,
            integers.divide_without_traps,
            "x / 0 kills the process",
            upstream="https://github.com/apache/tvm/issues/19541",
        ),
        Workaround("Pow", INTEGERS, integers.power_by_squaring, "there is no integer power"),
    ],
)

TARGET = backend.Target(
    "tvm:llvm",
    [
        backend.quantization.QUANTIZE_IN_FLOAT,
        backend.exact_tails("BatchNormalization", "Gelu"),
        backend.fit(PROFILE),
    ],
)
