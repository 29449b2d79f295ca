"""OpenVINO's GPU plugin. Nothing here was measured on one.

It shares the CPU plugin's front end and graph transformations, so it gets the rewrites that those
need. Its kernels are its own, and it is left to refuse what it lacks.
"""

from nnconv.plugins import backend
from nnconv.plugins.api import INT64, UINT64
from nnconv.plugins.backend import Profile
from nnconv.plugins.backends.openvino.workarounds import OF_EVERY_PLUGIN, rounding

PROFILE = Profile(
    narrowed=(INT64, UINT64),
    certain=False,
    workarounds=[*OF_EVERY_PLUGIN, *backend.workarounds_in(rounding)],
)

TARGET = backend.Target(
    "openvino:gpu",
    [
        backend.quantization.QUANTIZE_IN_FLOAT,
        backend.exact_tails("BatchNormalization"),
        backend.fit(PROFILE),
    ],
    optional_inputs=False,
)
