"""OpenVINO's CPU plugin.

It holds every wide integer as int32, passes many integer operators through float32, and
saturates 8-bit arithmetic. A type counts as missing wherever that would change a result, except
int64 and uint64, which are right while they fit in 32 bits and have no other way to run.
"""

from dataclasses import replace

from onnx_ir import DataType

from nnconv.plugins import api, backend
from nnconv.plugins.api import FLOATS, INT8, INT64, NUMBERS, UINT32, UINT64
from nnconv.plugins.backend import Profile, Workaround, by_operator, decompositions, integers
from nnconv.plugins.backends.openvino.forms import fastest_permutation
from nnconv.plugins.backends.openvino.workarounds import (
    OF_EVERY_PLUGIN,
    cpu_convolutions,
    cpu_integers,
    cpu_kernels,
    cpu_layouts,
    cpu_quantization,
    rounding,
)
from nnconv.plugins.backends.openvino.workarounds.cpu_integers import AS_INT32, BYTES, THROUGH_FLOAT

_OVERWRITES = "on AVX2 it overwrites its operand, which later operators may still read"


def _for_doubles_too(*workarounds: Workaround) -> list[Workaround]:
    """Doubles are computed in float32, and so meet its faults."""
    return [
        replace(x, types=(*x.types, DataType.DOUBLE)) if api.FLOAT32 in x.types else x
        for x in workarounds
    ]


PROFILE = Profile(
    seen_in="OpenVINO 2026.5.1",
    kernels=by_operator(
        {
            "Add Mul Neg Sub": (*FLOATS, *AS_INT32, UINT32),
            "Abs Div": (*FLOATS, *AS_INT32),
            """ArgMax ArgMin Clip Greater GreaterOrEqual Less LessOrEqual Max Min Sign
            TopK""": (*FLOATS, *AS_INT32, *BYTES),
            "Mod PRelu": FLOATS,
            "ReduceMax ReduceMin": (*FLOATS, *AS_INT32, *BYTES, api.BOOL),
            # 4-bit data that is only moved overruns its buffer.
            "Identity Reshape Transpose": (*NUMBERS, api.BOOL),
            "Where": (*FLOATS, *AS_INT32, UINT32, INT8, api.BOOL),
            "Relu": (*FLOATS, INT8),
        }
    ),
    narrowed=(INT64, UINT64, DataType.DOUBLE),
    workarounds=_for_doubles_too(
        *OF_EVERY_PLUGIN,
        *backend.workarounds_in(
            rounding, cpu_layouts, cpu_convolutions, cpu_kernels, cpu_quantization, cpu_integers
        ),
        Workaround("Div", AS_INT32, integers.refine_quotient, THROUGH_FLOAT),
        Workaround(
            "Div", api.INTEGERS, integers.divide_without_traps, "a constant x / 0 is refused"
        ),
        Workaround(
            "QuantizeLinear",
            FLOATS,
            backend.quantization.quantize,
            "ties and negative scales round wrongly, and 4-bit results can be refused",
        ),
        Workaround(
            "QLinearConv QLinearMatMul",
            BYTES,
            backend.quantization.quantize_around,
            "merged with the quantization around it, it can give other levels",
        ),
        Workaround("IsNaN", FLOATS, decompositions.is_nan, _OVERWRITES),
        Workaround("IsInf", FLOATS, decompositions.is_infinite, _OVERWRITES),
        Workaround("Sign", FLOATS, decompositions.sign_of_nan, "the sign of NaN is NaN, not 0"),
        Workaround("Pow", api.INTEGERS, integers.power_by_squaring, THROUGH_FLOAT),
        Workaround("ReduceSum", api.INTEGERS, integers.sum_by_scanning, THROUGH_FLOAT),
        Workaround(
            "ReduceL1 ReduceSumSquare", api.INTEGERS, decompositions.reduce_as_sum, THROUGH_FLOAT
        ),
    ),
)

TARGET = backend.Target(
    "openvino:cpu",
    [
        backend.quantization.QUANTIZE_IN_FLOAT,
        backend.exact_tails("BatchNormalization", "Gelu", "Softplus"),
        backend.fit(PROFILE),
    ],
    {"permutation": fastest_permutation},
    optional_inputs=False,
    int8=backend.Int8Scheme(
        largest_weight=64, float_products=True, fits_first=True, runs_anywhere=True
    ),
)
