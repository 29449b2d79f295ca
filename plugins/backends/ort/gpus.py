"""ONNX Runtime's GPU providers."""

import contextlib
import ctypes
import io
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import onnxruntime as ort

from nnconv.plugins.backend import Device, DeviceInfo
from nnconv.plugins.backends.ort.providers import OrtProvider, ep_devices, hardware_name
from nnconv.plugins.backends.ort.session import RUNTIME

_MICROSOFT_PCI_VENDOR = 0x1414  # Its only adapters are software ones.


class Cuda(OrtProvider):
    name = "ort:cuda"
    provider = "CUDAExecutionProvider"
    # By default float32 products are rounded to TF32's 10 bits of mantissa.
    attempts = ({"use_tf32": "0"},)
    provider_options = None
    way_out = (
        "it needs an NVIDIA GPU and driver, and: "
        'pip uninstall onnxruntime && pip install "onnxruntime-gpu[cuda,cudnn]"'
    )

    def _find_provider(self) -> None:
        super()._find_provider()
        # Finds the libraries that pip installed, and prints what it does not find.
        with contextlib.redirect_stdout(io.StringIO()):
            ort.preload_dlls()

    def _describe(self) -> DeviceInfo:
        if sys.platform != "linux":
            return super()._describe()
        # The runtime knows only the card's number on the bus. Its properties start with its name.
        cuda = ctypes.CDLL(f"libcudart.so.{ort.cuda_version.partition('.')[0]}")
        properties = ctypes.create_string_buffer(4096)
        cuda.cudaGetDeviceProperties(properties, int(self._given.get("device_id", 0)))
        return DeviceInfo(self.name, RUNTIME, properties.value.decode(), processor="gpu")


class DirectMl(OrtProvider):
    name = "ort:directml"
    provider = "DmlExecutionProvider"
    provider_options = ("device_id", "disable_metacommands")
    way_out = (
        "it needs Windows, and onnxruntime-directml in place of onnxruntime: see docs/devices.md"
    )

    def _providers(self, options: Any, settings: dict[str, str]) -> list[Any] | None:
        options.enable_mem_pattern = False  # The provider does not support it.
        return super()._providers(options, settings)


class CoreMl(OrtProvider):
    name = "ort:coreml"
    provider = "CoreMLExecutionProvider"
    # The older format and the Neural Engine both compute float32 models in float16.
    attempts = ({"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"},)
    provider_options = ("AllowLowPrecisionAccumulationOnGPU", "SpecializationStrategy")
    way_out = "it needs macOS 12 or later"

    def compile(self, model: bytes | Path, output: Path | None) -> list[Path]:
        # The runtime cannot save a graph whose nodes a provider has compiled.
        return Device.compile(self, model, output)

    def _describe(self) -> DeviceInfo:
        hardware = "Core ML, which chooses between the GPU and the CPU"
        return DeviceInfo(self.name, RUNTIME, hardware, kind="mixed", processor="gpu")


class WebGpu(OrtProvider):
    name = "ort:webgpu"
    provider = "WebGpuExecutionProvider"
    # Changing to its own layout, NHWC, can add a Transpose of booleans, which it has no kernel for.
    attempts = ({"enableInt64": "1"}, {"enableInt64": "1", "preferredLayout": "NCHW"})
    provider_options = (
        "enableInt64",
        "enableMatmulFp32Accumulation",
        "enableRobustness",
        "maxStorageBufferBindingSize",
        "preferredLayout",
        "preserveDevice",
        "storageBufferCacheMode",
        "validationMode",
    )
    way_out = (
        "it needs onnxruntime-ep-webgpu and a GPU with a Vulkan, Direct3D 12 or Metal driver;\n"
        "to use a software driver such as lavapipe, set ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1"
    )

    def _find_provider(self) -> None:
        try:
            _register_webgpu()
        except Exception as error:  # Not installed, or built for another runtime.
            raise self._missing(f"its provider cannot be loaded: {error}") from None
        if not (devices := ep_devices(self.provider)):
            raise self._missing("no GPU was found")
        self._device = devices[0]

    def _attempts_for(self, files: Sequence[str]) -> Sequence[dict[str, str]]:
        # The runtime's own format lacks the types of the provider's NHWC operators.
        in_own_format = any(file.lower().endswith(".ort") for file in files)
        return self.attempts[1:] if in_own_format else self.attempts

    def _providers(self, options: Any, settings: dict[str, str]) -> None:
        # By default the GPU is closed with the last session, and opened anew for the next.
        options.add_provider_for_devices([self._device], {"preserveDevice": "1"} | settings)

    def _describe(self) -> DeviceInfo:
        runtime = f"{RUNTIME}, WebGPU provider {self._device.ep_metadata.get('version')}"
        if _is_software(self._device.device):
            return DeviceInfo(self.name, runtime, "software adapter", "float32", "software", "gpu")
        return DeviceInfo(self.name, runtime, hardware_name(self._device), processor="gpu")


GPUS = {gpu.name.partition(":")[2]: gpu for gpu in (Cuda, DirectMl, WebGpu, CoreMl)}


@cache
def _register_webgpu() -> None:
    import onnxruntime_ep_webgpu as webgpu

    if not ep_devices(WebGpu.provider):
        ort.register_execution_provider_library("nnconv-webgpu", webgpu.get_library_path())


def _is_software(device: Any) -> bool:
    if device.type != ort.OrtHardwareDeviceType.GPU or device.vendor_id == _MICROSOFT_PCI_VENDOR:
        return True
    if sys.platform != "linux":
        return False
    # The runtime lists the cards on the bus, but Vulkan may have fallen back to a software
    # driver. A process that computes on a GPU has that GPU's device file open.
    files = (str(link.resolve()) for link in Path("/proc/self/fd").iterdir())
    return not any(file.startswith(("/dev/dri/", "/dev/nvidia", "/dev/dxg")) for file in files)
