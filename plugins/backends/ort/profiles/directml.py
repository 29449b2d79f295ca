"""ONNX Runtime's DirectML provider. Nothing here was measured on it.

Which types it has depends on the GPU's feature level, so it is left to refuse what it lacks.
"""

from nnconv.plugins import api
from nnconv.plugins.backend import Profile, Target, Workaround, exact_tails, fit, integers
from nnconv.plugins.backends.ort.workarounds import OF_EVERY_PROVIDER, transposes

PROFILE = Profile(
    certain=False,
    workarounds=[
        *OF_EVERY_PROVIDER,
        transposes.product_at_one_rank,
        Workaround(
            "Div Mod",
            api.INTEGERS,
            integers.divide_without_traps,
            "a constant INT_MIN / -1 kills the process",
        ),
    ],
)

TARGET = Target("ort:directml", [exact_tails("BatchNormalization"), fit(PROFILE)])
