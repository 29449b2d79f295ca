"""Ways around the faults of ONNX Runtime."""

from nnconv.plugins.backend import workarounds_in
from nnconv.plugins.backends.ort.workarounds import attention, norms, optimizer

OF_EVERY_PROVIDER = workarounds_in(attention, norms, optimizer)
"""All providers share one optimiser, so a backend that builds on this runtime needs these too."""
