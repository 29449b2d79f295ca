"""Opens ONNX Runtime's devices."""

from nnconv.plugins.backend import Device, RuntimeOptions
from nnconv.plugins.backends.ort.session import OrtCpu


def open_device(
    device: str,
    options: RuntimeOptions,
    threads: int | None = None,
    compile_only: bool = False,
    platform: str | None = None,
) -> Device:
    if device == "cpu":
        return OrtCpu(threads, options)
    if device == "qnn":
        from nnconv.plugins.backends.ort.qnn.provider import Qnn

        return Qnn(threads, options, compile_only, platform)
    from nnconv.plugins.backends.ort.gpus import GPUS

    return GPUS[device](threads, options)
