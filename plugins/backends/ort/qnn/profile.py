"""What Qualcomm's Hexagon NPU takes, as measured on its emulator."""

from nnconv.plugins import backend
from nnconv.plugins.api import BOOL, FLOATS, INT8, INT32, INT64, UINT8, UINT32, UINT64
from nnconv.plugins.backend import Profile, Workaround, by_operator
from nnconv.plugins.backends.ort.qnn import (
    arithmetic,
    compiler,
    integers,
    options,
    quantized,
    resizing,
    windows,
)
from nnconv.plugins.backends.ort.qnn.version import fault
from nnconv.plugins.backends.ort.workarounds import OF_EVERY_PROVIDER, webgpu

_SIGNED = (*FLOATS, INT32, INT64)

PROFILE = Profile(
    seen_in=fault.seen_in,
    kernels=by_operator(
        {
            """BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Celu GlobalLpPool IsInf Mean
            Mish Mod QLinearConv QLinearMatMul ReduceL1 ReduceLogSum ReduceProd ReduceSumSquare
            Softsign Trilu""": (),
            """ArgMin DepthToSpace MatMul MaxPool Neg Pad Pow PRelu ReduceMean Relu Resize
            SpaceToDepth TopK""": FLOATS,
            """Abs Add ArgMax Clip CumSum Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min
            Mul ReduceMax ReduceMin ReduceSum ScatterElements Sign Sub Where""": _SIGNED,
            "GatherElements GatherND Slice Split Tile": (*_SIGNED, BOOL),
            "Concat Expand Gather Identity ScatterND": (*_SIGNED, UINT32, BOOL),
            "Flatten Reshape Squeeze Unsqueeze": (*_SIGNED, UINT32, UINT8, BOOL),
            "Cast": (*_SIGNED, UINT32, INT8, UINT8, BOOL),
            "Transpose": (*FLOATS, INT32, UINT32, BOOL),
        }
    ),
    max_rank=5,
    narrowed=(INT64, UINT64),
    folds_constants=True,
    certain=False,
    workarounds=[
        *OF_EVERY_PROVIDER,
        *backend.workarounds_in(
            compiler, arithmetic, options, resizing, windows, integers, quantized
        ),
        Workaround(
            "ReduceLogSumExp",
            FLOATS,
            webgpu.log_sum_exp_from_peak.rule,
            "it gives arbitrary numbers for inputs that are 88 apart",
        ),
        Workaround(
            "ReduceSum",
            [INT32, INT64, UINT32],
            backend.integers.reduce_by_halving,
            "integers are rounded to float32",
        ),
        Workaround("ConvTranspose", FLOATS, backend.windows.dilate_filter, "dilations are refused"),
    ],
)

TARGET = backend.Target(
    "ort:qnn",
    [compiler.REFUSE_DEEP_INT64, backend.fit(PROFILE), backend.empty.REFUSE_EMPTY],
    static_shapes=True,
    precision="float16",
    int8=backend.Int8Scheme(),
)
