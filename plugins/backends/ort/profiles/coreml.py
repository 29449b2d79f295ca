"""ONNX Runtime's Core ML provider. Nothing here was measured on it.

Core ML has ranks up to 5, and the provider takes few operators. Those below are written with
more common ones, and it is left to refuse whatever else it lacks.
"""

from nnconv.plugins.backend import Profile, Target, by_operator, fit
from nnconv.plugins.backends.ort.workarounds import OF_EVERY_PROVIDER

PROFILE = Profile(
    kernels=by_operator({"GlobalLpPool LogSoftmax LpPool Neg ReduceSumSquare Sum": ()}),
    max_rank=5,
    certain=False,
    workarounds=[*OF_EVERY_PROVIDER],
)

TARGET = Target("ort:coreml", [fit(PROFILE)])
