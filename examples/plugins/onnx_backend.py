"""A backend plugin: the device `onnx:reference`, which is ONNX's own evaluator."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nnconv.plugins.api import FLOAT32, Array
from nnconv.plugins.backend import Backend, Device, DeviceInfo, Profile, Session, Target, fit

# The evaluator would sum float16 in float16. Saying that it has only float32 makes nnconv cast.
PROFILE = Profile(kernels={"Conv": [FLOAT32], "Gemm": [FLOAT32], "MatMul": [FLOAT32]})


class OnnxSession(Session):
    def __init__(self, evaluator: Any) -> None:
        self._evaluator = evaluator

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        outputs = self._evaluator.run(None, dict(inputs))
        return dict(zip(self._evaluator.output_names, outputs, strict=True))


class OnnxDevice(Device):
    def __init__(self) -> None:
        import onnx.reference  # a runtime is imported only when its device is opened

        self._evaluator = onnx.reference.ReferenceEvaluator
        self.info = DeviceInfo("onnx:reference", f"onnx {onnx.__version__}", "CPU", kind="software")

    def load(self, model: bytes | Path, *, optimize: bool = True) -> Session:
        return OnnxSession(self._evaluator(model if isinstance(model, bytes) else str(model)))


class OnnxBackend(Backend):
    name = "onnx"
    devices = ("reference",)

    def target(self, device: str) -> Target:
        return Target("onnx:reference", [fit(PROFILE)])

    def open(self, device: str, **options: Any) -> Device:
        return OnnxDevice()


BACKENDS = [OnnxBackend()]
