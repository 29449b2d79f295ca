"""Intel's NPUs, as far as their compiler tells: no rule here comes from running on one."""

from nnconv.plugins import backend
from nnconv.plugins.api import BOOL, FLOAT16, FLOATS, INT8, INT32, INT64, UINT8, UINT32, UINT64
from nnconv.plugins.backend import Profile, Workaround, by_operator, movement, ranks, recurrent
from nnconv.plugins.backends.openvino.workarounds import OF_EVERY_PLUGIN, npu

_SIGNED = (*FLOATS, INT32, INT64)

PROFILE = Profile(
    seen_in="OpenVINO 2026.5.1",
    kernels=by_operator(
        {
            "Abs Sign": (*_SIGNED, INT8),
            "Add Div": (*_SIGNED, UINT8, UINT32, UINT64),
            "Equal Trilu Where": (*_SIGNED, BOOL),
            "Greater GreaterOrEqual Less LessOrEqual": _SIGNED,
            "MatMul": (*FLOATS, INT32),
            "Pad": (*FLOATS, INT32, UINT32, INT8, UINT8, BOOL),
            "PRelu Resize": FLOATS,
        }
    ),
    max_rank=5,
    narrowed=(INT64, UINT64),
    certain=False,
    workarounds=[
        *OF_EVERY_PLUGIN,
        *backend.workarounds_in(npu),
        Workaround("GRU", [FLOAT16], recurrent.unroll, "some shapes kill the compiler"),
        Workaround(
            "GRU LSTM",
            FLOATS,
            recurrent.with_default_activations,
            "only the default activations compile",
        ),
        Workaround(
            "LayerNormalization",
            FLOATS,
            ranks.normalize_rows,
            "several axes between two transposes can hang or kill the compiler",
        ),
        Workaround(
            "Slice",
            backend.PROFILED,
            movement.slice_with_plain_bounds,
            "a backward slice that ends at -(size + 1) kills the compiler",
        ),
    ],
)

TARGET = backend.Target(
    "openvino:npu",
    [backend.fit(PROFILE), backend.empty.REFUSE_EMPTY],
    static_shapes=True,
    optional_inputs=False,
    precision="float16",
    int8=backend.Int8Scheme(float_products=True),
)
