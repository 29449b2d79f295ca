"""Opens ONNX Runtime's devices."""

from nnconv.plugins.backend import Device, RuntimeOptions
from nnconv.plugins.backends.ort.session import OrtCpu


def open_device(device: str, options: RuntimeOptions, threads: int | None, **_: object) -> Device:
    if device == "cpu":
        return OrtCpu(threads, options)
    from nnconv.plugins.backends.ort.gpus import GPUS

    return GPUS[device](threads, options)
