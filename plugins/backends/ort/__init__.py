"""ONNX Runtime: the CPU, or one GPU or NPU provider with no fallback."""

from types import MappingProxyType

from nnconv.plugins.backend import FolderBackend, Quantizer
from nnconv.plugins.backends.ort import qnn
from nnconv.plugins.backends.ort.shapes import infer_outputs


class Ort(FolderBackend):
    name = "ort"
    # Core ML comes last: it may move work to the CPU, and does not say when.
    gpus = ("cuda", "directml", "webgpu", "coreml")
    devices = ("cpu", *gpus, "qnn")
    npus = ("qnn",) if qnn.is_snapdragon() else ()
    platforms = MappingProxyType({"qnn": qnn.CHIPS})
    installation = "pip install --force-reinstall --no-deps onnxruntime"

    def quantizer(self) -> Quantizer:
        from nnconv.plugins.backends.ort.quantizer import OrtQuantizer

        return OrtQuantizer()


BACKENDS = [Ort()]
SHAPE_INFERRERS = {"ort": infer_outputs}
