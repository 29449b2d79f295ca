"""ONNX Runtime's CUDA provider, from its published table of kernels and not from a GPU.

Releases only add kernels, so a node that cannot be fitted is left for the runtime to refuse.
"""

from nnconv.plugins import api, backend
from nnconv.plugins.api import FLOATS, INT8, INT32, INT64, NIBBLES, UINT8, UINT32, UINT64
from nnconv.plugins.backend import Profile, Workaround, by_operator, decompositions, integers
from nnconv.plugins.backends.ort.workarounds import OF_EVERY_PROVIDER, transposes

_WIDE = (*FLOATS, INT32, INT64, UINT32, UINT64)
_THROUGH_FLOAT = "integers are reduced as floats"

PROFILE = Profile(
    kernels=by_operator(
        {
            "GlobalLpPool LpPool": (),
            "ArgMax ArgMin MatMul Pad PRelu Relu": FLOATS,
            "Add CumSum Div Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Sub": _WIDE,
            "Clip": (*FLOATS, INT64, UINT64, INT8, UINT8),
            "DequantizeLinear": (INT8, UINT8, *NIBBLES),
            "Equal": (*_WIDE, api.BOOL),
            "GatherND": (*FLOATS, INT64, api.BOOL),
            "Pow ReduceMax ReduceMin ReduceSum": (*FLOATS, INT32, INT64),
            "Resize": (*FLOATS, INT32, UINT8),
            "Where": (*FLOATS, INT32, INT64, UINT8),
        }
    ),
    certain=False,
    workarounds=[
        *OF_EVERY_PROVIDER,
        transposes.product_at_one_rank,
        Workaround("Div Mod", api.INTEGERS, integers.divide_without_traps, "x / 0 is undefined"),
        Workaround("ReduceSum", api.INTEGERS, integers.sum_by_scanning, _THROUGH_FLOAT),
        Workaround(
            "ReduceMax ReduceMin ReduceProd",
            api.INTEGERS,
            integers.reduce_by_halving,
            _THROUGH_FLOAT,
        ),
        Workaround(
            "ReduceL1 ReduceSumSquare", api.INTEGERS, decompositions.reduce_as_sum, _THROUGH_FLOAT
        ),
        Workaround(
            "GRU LSTM",
            FLOATS,
            backend.recurrent.with_cudnn_options,
            "cuDNN has only the default activations, no peepholes, and one kind of GRU reset",
        ),
    ],
)

TARGET = backend.Target(
    "ort:cuda", [backend.exact_tails("BatchNormalization"), backend.fit(PROFILE)]
)
