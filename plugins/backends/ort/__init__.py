"""ONNX Runtime: the CPU, or one GPU provider with no fallback."""

from nnconv.plugins.backend import FolderBackend
from nnconv.plugins.backends.ort.shapes import infer_outputs


class Ort(FolderBackend):
    name = "ort"
    # Core ML comes last: it may move work to the CPU, and does not say when.
    gpus = ("cuda", "directml", "webgpu", "coreml")
    devices = ("cpu", *gpus)
    installation = "pip install --force-reinstall --no-deps onnxruntime"


BACKENDS = [Ort()]
SHAPE_INFERRERS = {"ort": infer_outputs}
