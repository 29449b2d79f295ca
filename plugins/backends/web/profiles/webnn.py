"""onnxruntime-web's WebNN provider. Its limits depend on the browser, which is left to refuse."""

from nnconv.plugins.backend import Profile, Target, fit
from nnconv.plugins.backends.ort.workarounds import OF_EVERY_PROVIDER

PROFILE = Profile(workarounds=OF_EVERY_PROVIDER, certain=False)
TARGET = Target("web:webnn", [fit(PROFILE)])
