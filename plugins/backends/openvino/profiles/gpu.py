"""OpenVINO's GPU plugin. Nothing here was measured on one.

It shares the CPU plugin's front end and graph transformations, so it gets the rewrites that those
need. Its kernels are its own, and it is left to refuse what it lacks.
"""

from nnconv.plugins.api import FLOAT32, INT32, INT64, UINT64
from nnconv.plugins.backend import (
    Profile,
    Target,
    Workaround,
    exact_tails,
    fit,
    half,
    quantization,
    workarounds_in,
)
from nnconv.plugins.backends.openvino.workarounds import OF_EVERY_PLUGIN, scaled_sums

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
    [quantization.QUANTIZE_IN_FLOAT, exact_tails("BatchNormalization"), fit(PROFILE)],
    optional_inputs=False,
)
