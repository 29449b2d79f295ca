"""ONNX Runtime: the CPU, or one GPU provider with no fallback."""

from nnconv.plugins.backends.base import LazyBackend


class Ort(LazyBackend):
    name = "ort"
    # Core ML comes last: it may move work to the CPU, and does not say when.
    gpus = ("cuda", "directml", "webgpu", "coreml")
    devices = ("cpu", *gpus)
    installation = "pip install --force-reinstall --no-deps onnxruntime"


BACKENDS = [Ort()]
