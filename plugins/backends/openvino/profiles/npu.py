"""Intel's NPUs, as far as their compiler tells: no rule here comes from running on one."""

from nnconv.converter.graph.datatypes import (
    FLOAT16,
    FLOATS,
    INT8,
    INT32,
    INT64,
    UINT8,
    UINT32,
    UINT64,
)
from nnconv.converter.passes.fitting import empty, movement, ranks, recurrent
from nnconv.converter.passes.fitting.driver import fit
from nnconv.converter.passes.fitting.profile import BOOL, PROFILED, Profile, Workaround, by_operator
from nnconv.converter.target import Target
from nnconv.plugins.backends.openvino.workarounds import npu, optimizer
from nnconv.plugins.backends.openvino.workarounds.importer import OF_THE_IMPORTER

_SIGNED = (*FLOATS, INT32, INT64)

PROFILE = Profile(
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
        *OF_THE_IMPORTER,
        *optimizer.OF_THE_OPTIMISER,
        Workaround("GRU", [FLOAT16], recurrent.unroll, "some shapes kill the compiler"),
        Workaround(
            "Cast",
            (INT32, INT8, BOOL),
            npu.cast_by_detour,
            "some pairs of types do not compile",
        ),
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
            PROFILED,
            movement.slice_with_plain_bounds,
            "a backward slice that ends at -(size + 1) kills the compiler",
        ),
        Workaround(
            "Add Sub",
            FLOATS,
            npu.shift_by_a_vector,
            "at rank 5, one with a single constant number does not compile",
        ),
        Workaround(
            ranks.ELEMENTWISE,
            PROFILED,
            npu.broadcast_at_rank_four,
            "at rank 5, broadcasting can be refused or kill the compiler",
        ),
        Workaround(
            "AveragePool Conv LpPool MaxPool",
            (*FLOATS, INT8, UINT8),
            npu.unstride_single_steps,
            "a stride along an axis of size 1 does not compile",
        ),
        Workaround(
            "ConvTranspose",
            FLOATS,
            npu.transposed_per_output,
            "depthwise, with several outputs per channel, it can hang or kill the compiler",
        ),
        Workaround(
            "AveragePool",
            FLOATS,
            npu.average_over_padding,
            "a padded window that is as large as the input, or larger, does not compile",
        ),
        Workaround(
            "ConvTranspose",
            FLOATS,
            npu.crop_after_transposed,
            "padding with dilation, a small input or a small filter can hang or kill the compiler",
        ),
        Workaround(
            "Pow",
            FLOATS,
            npu.expand_after_power,
            "a uniform exponent that enlarges its base does not compile",
        ),
        Workaround(
            "ScatterND",
            PROFILED,
            npu.scatter_a_list,
            "constant indices that are not a matrix can kill the compiler",
        ),
        Workaround("Tan", FLOATS, npu.merge_axes, "some images kill the compiler"),
    ],
)

TARGET = Target(
    "openvino:npu", [fit(PROFILE), empty.REFUSE_EMPTY], static_shapes=True, optional_inputs=False
)
