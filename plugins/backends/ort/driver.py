"""Opens ONNX Runtime's devices."""

from nnconv.plugins.backend import Device, RuntimeOptions
from nnconv.plugins.backends.ort.session import OrtCpu


def open_device(
    device: str,
    threads: int | None,
    compile_only: bool,
    platform: str | None,
    options: RuntimeOptions,
) -> Device:
    if device == "cpu":
        return OrtCpu(threads, options)
    from nnconv.plugins.backends.ort.gpus import GPUS

    return GPUS[device](threads, options)
