"""Opens OpenVINO's devices, and says what each really is."""

from dataclasses import replace
from typing import Any, cast

import openvino as ov
import openvino.opset13 as ops

from nnconv.plugins import backend
from nnconv.plugins.api import InputError
from nnconv.plugins.backend import Device, DeviceInfo, MissingDeviceError
from nnconv.plugins.backends.openvino import NPU_PLATFORMS
from nnconv.plugins.backends.openvino.device import DEFAULT_OPTIONS, OpenVinoDevice, core

DEFAULT_NPU_PLATFORM = "4000"

_RUNTIME = f"OpenVINO {ov.__version__.partition('-')[0]}"
_WAYS_OUT = {
    "cpu": "reinstall openvino",
    "gpu": "it needs an Intel GPU and its OpenCL driver (on Linux, intel-opencl-icd)",
    "npu": (
        "it needs an Intel Core Ultra and its NPU driver (on Linux, access to /dev/accel too);\n"
        "without one, try --device npu --compile-only, or validate with --device sim:fp16"
    ),
}
# From the driver's cache, the time to compile would be that of reading a file.
_NPU_CONFIG = {"NPU_BYPASS_UMD_CACHING": True}


def open_device(
    device: str,
    options: backend.RuntimeOptions,
    threads: int | None,
    compile_only: bool,
    platform: str | None,
) -> Device:
    if "NPU_PLATFORM" in options:
        raise InputError("--option: nnconv sets NPU_PLATFORM itself", "use --platform")
    if device == "npu" and compile_only:
        return _open_npu_compiler(platform, options)
    return _open_hardware(device, threads, options)


def _open_hardware(
    device: str, threads: int | None, options: backend.RuntimeOptions
) -> OpenVinoDevice:
    name, plugin = f"openvino:{device}", device.upper()
    try:
        found = core().get_property(plugin, "AVAILABLE_DEVICES")
    except RuntimeError:  # This build has no such plugin.
        found = []
    if not found:
        cause = f"{name} is not available: {_RUNTIME} found no {plugin}"
        raise MissingDeviceError(cause, _WAYS_OUT[device])
    hardware = core().get_property(plugin, "FULL_DEVICE_NAME").strip()
    options = {**DEFAULT_OPTIONS[device], **options}
    has_half = "FP16" in core().get_property(plugin, "OPTIMIZATION_CAPABILITIES")
    in_half = device == "npu" or (has_half and options["INFERENCE_PRECISION_HINT"] == "f16")
    precision: Any = "float16" if in_half else "float32"
    info = DeviceInfo(name, _RUNTIME, hardware, precision, "hardware", cast(Any, device), options)
    if device == "npu":
        return _npu(replace(info, hardware=_npu_name(hardware)), {})
    # Pinned, the threads of every worker process would crowd onto the first cores.
    config = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    return OpenVinoDevice(info, config if threads and device == "cpu" else {})


def _open_npu_compiler(platform: str | None, options: backend.RuntimeOptions) -> OpenVinoDevice:
    """Intel's compiler for one generation of NPU: by default, this machine's, or else 4000."""
    platform = platform or _installed_npu_platform() or DEFAULT_NPU_PLATFORM
    hardware = f"compiler for NPU {platform} ({NPU_PLATFORMS[platform]})"
    info = DeviceInfo("openvino:npu", _RUNTIME, hardware, "float16", "compiler", "npu", options)
    device = _npu(info, {"NPU_PLATFORM": platform, "NPU_DEFER_WEIGHTS_LOAD": True})
    if error := backend.probe(device, compile_only=True):
        raise MissingDeviceError(
            f"openvino:npu cannot compile here: {_RUNTIME} found no NPU compiler",
            "the Windows package has one; on Linux it comes with the NPU driver,\n"
            "or run the Windows package under Wine, as docs/devices.md shows",
        ) from error
    device.probed = True
    return device


def _npu(info: DeviceInfo, config: dict[str, object]) -> OpenVinoDevice:
    """The package's compiler is used where it exists and suits the chip, and else the driver's."""
    config = _NPU_CONFIG | config
    x = ops.parameter([4], ov.Type.f32)
    try:
        model = core().compile_model(
            ov.Model([ops.relu(x)], [x]), "NPU", {**config, **info.options}
        )
        is_drivers = model.get_property("NPU_COMPILER_TYPE").name == "DRIVER"
        major, minor = divmod(model.get_property("NPU_COMPILER_VERSION"), 1 << 16)
    except RuntimeError:  # The probe finds out why.
        return OpenVinoDevice(info, config)
    compiler = f"the {'driver' if is_drivers else 'package'}'s NPU compiler {major}.{minor}"
    return OpenVinoDevice(replace(info, runtime=f"{info.runtime}, {compiler}"), config)


def _npu_name(name: str) -> str:
    """Every generation calls itself "Intel(R) AI Boost"."""
    architecture = core().get_property("NPU", "DEVICE_ARCHITECTURE")
    return f"{name} (NPU {architecture}, driver {core().get_property('NPU', 'NPU_DRIVER_VERSION')})"


def _installed_npu_platform() -> str | None:
    try:
        architecture = str(core().get_property("NPU", "DEVICE_ARCHITECTURE"))
    except RuntimeError:
        return None
    return next((platform for platform in NPU_PLATFORMS if platform in architecture), None)
