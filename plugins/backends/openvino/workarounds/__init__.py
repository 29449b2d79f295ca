"""Ways around the faults of OpenVINO."""

from nnconv.plugins.backend import workarounds_in
from nnconv.plugins.backends.openvino.workarounds import fourier, importer, optimizer, windows

OF_EVERY_PLUGIN = workarounds_in(windows, importer, fourier, optimizer)
