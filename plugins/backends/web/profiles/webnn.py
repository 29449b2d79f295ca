"""onnxruntime-web's WebNN provider. Its limits depend on the browser, which is left to refuse."""

from nnconv.plugins.backend import Profile, Target, fit
from nnconv.plugins.backends.ort.workarounds import OF_EVERY_PROVIDER
from nnconv.plugins.backends.web.workarounds import pool_apart_from_pad

PROFILE = Profile(workarounds=[*OF_EVERY_PROVIDER, pool_apart_from_pad], certain=False)
TARGET = Target("web:webnn", [fit(PROFILE)])
