"""OpenVINO's GPU plugin. Nothing here was measured on one.

It shares the CPU plugin's front end and graph transformations, so it gets the rewrites that those
need. Its kernels are its own, and it is left to refuse what it lacks.
"""

from nnconv.converter.graph.datatypes import (
    FLOAT32,
    INT32,
    INT64,
    UINT64,
)
from nnconv.converter.passes.fitting import half
from nnconv.converter.passes.fitting.driver import fit
from nnconv.converter.passes.fitting.profile import (
    Profile,
    Workaround,
    workarounds_in,
)
from nnconv.converter.passes.fitting.quantization import QUANTIZE_IN_FLOAT
from nnconv.converter.passes.tails import exact_tails
from nnconv.converter.target import Target
from nnconv.plugins.backends.openvino.workarounds import (
    OF_EVERY_PLUGIN,
    scaled_sums,
)

PROFILE = Profile(
    narrowed=(INT64, UINT64),
    certain=False,
    workarounds=[
        *OF_EVERY_PLUGIN,
        *workarounds_in(scaled_sums),
        Workaround(
            "Cast",
            (FLOAT32, INT32, INT64),
            half.round_before_casting,
            "a cast to float16 is dropped",
        ),
    ],
)

TARGET = Target(
    "openvino:gpu",
    [QUANTIZE_IN_FLOAT, exact_tails("BatchNormalization"), fit(PROFILE)],
    optional_inputs=False,
)
