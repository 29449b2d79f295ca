"""ONNX Runtime's DirectML provider, with the kernels that it registers. Nothing here ran on it.

Some types also depend on the GPU's feature level, so it is left to refuse what cannot be fitted.
"""

from collections.abc import Set

from nnconv.plugins.api import (
    FLOAT32,
    FLOATS,
    INT8,
    INT32,
    INT64,
    INTEGERS,
    NIBBLES,
    UINT8,
    UINT32,
    UINT64,
)
from nnconv.plugins.backend import (
    Profile,
    Target,
    Workaround,
    by_operator,
    exact_tails,
    fit,
    integers,
)
from nnconv.plugins.backends.ort.workarounds import OF_EVERY_PROVIDER, transposes

_LAST_OPSET = 21
_LAST_OPSETS = {"GridSample": 19, "ScatterElements": 17, "ScatterND": 17}

PROFILE = Profile(
    seen_in="the list of kernels of ONNX Runtime 1.24.4",
    kernels=by_operator(
        {
            "Abs Neg": (*FLOATS, INT8, INT32, INT64),
            "CumSum ReduceL1 ReduceProd ReduceSum ReduceSumSquare": (
                *FLOATS,
                INT32,
                INT64,
                UINT32,
                UINT64,
            ),
            "DequantizeLinear": (INT8, UINT8, *NIBBLES),
            "IsInf": (FLOAT32,),
            "MatMul": FLOATS,
            "Mod": (*FLOATS, INT8, UINT8, INT32, UINT32),
            "Pow": (*FLOATS, INT32),
            "PRelu Relu": (*FLOATS, INT8, INT32),
            "Resize": (*FLOATS, INT8, UINT8),
        }
    ),
    certain=False,
    workarounds=[
        *OF_EVERY_PROVIDER,
        transposes.product_at_one_rank,
        Workaround(
            "Div Mod",
            INTEGERS,
            integers.divide_without_traps,
            "a constant INT_MIN / -1 kills the process",
        ),
    ],
)


def _newest_opset(operators: Set[str]) -> int:
    return min((_LAST_OPSETS.get(name, _LAST_OPSET) for name in operators), default=_LAST_OPSET)


TARGET = Target(
    "ort:directml", [exact_tails("BatchNormalization"), fit(PROFILE)], newest_opset=_newest_opset
)
