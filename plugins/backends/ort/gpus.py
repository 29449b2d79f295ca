"""ONNX Runtime's GPU providers. A model runs wholly on the provider, or is refused."""

import contextlib
import io
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar

import onnxruntime as ort

from nnconv.converter.errors import MissingDeviceError, UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.fitting.driver import place_of
from nnconv.plugins.backend import Device, DeviceInfo, Session
from nnconv.plugins.backends.ort.session import (
    CPU_PROVIDER,
    FATAL_ONLY,
    RUNTIME,
    OrtDevice,
    OrtSession,
    create_session,
)
from nnconv.plugins.driver_tools import without_weights
from nnconv.plugins.probe import probe

_WOULD_FALL_BACK = "fallback to CPU EP has been explicitly disabled"
_MICROSOFT_PCI_VENDOR = 0x1414  # Its only adapters are software ones.

type _Sizes = tuple[tuple[str, int], ...]


class _SizedSession(Session):
    """Loads a model with named dimensions anew for each set of sizes that it is given.

    The runtime leaves arithmetic on shapes to the CPU, unless the sizes are known and it folds.
    """

    def __init__(
        self, named: Mapping[str, tuple[str, int]], load: Callable[[_Sizes], Session]
    ) -> None:
        self._named = named
        self._load = lru_cache(maxsize=1)(load)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self._session_for(inputs).run(inputs)

    def timed_call(self, inputs: Mapping[str, Array]) -> Callable[[], object]:
        return self._session_for(inputs).timed_call(inputs)

    def _session_for(self, inputs: Mapping[str, Array]) -> Session:
        return self._load(
            tuple((dim, inputs[x].shape[axis]) for dim, (x, axis) in self._named.items())
        )


def _named_axes(model: bytes | Path) -> dict[str, tuple[str, int]]:
    """For each named dimension, an input and an axis that have it."""
    return {
        dim.dim_param: (x.name, axis)
        for x in without_weights(model).graph.input
        for axis, dim in enumerate(x.type.tensor_type.shape.dim)
        if dim.dim_param
    }


class OrtGpu(OrtDevice):
    name: ClassVar[str]
    provider: ClassVar[str]
    attempts: ClassVar[Sequence[dict[str, str]]] = ({},)
    """The provider's options. Each set is tried in turn, until it takes the whole model."""
    way_out: ClassVar[str]
    """What to try if the device is missing."""

    def __init__(self, threads: int | None) -> None:
        super().__init__(threads)
        # A provider that cannot start logs pages before it fails. The error says the same.
        ort.set_default_logger_severity(FATAL_ONLY)
        self._find_provider()
        # A provider is listed whether or not it has a device, so one that fails is only missing.
        if isinstance(error := probe(self), UnsupportedError):
            raise self._missing("its provider found no device, or could not load")
        if error:
            reason = str(error).rpartition(" was false. ")[2].strip()  # after a C++ assertion
            raise self._missing(f"its provider did not start: {reason}")
        self.info, self.probed = self._describe(), True

    def _find_provider(self) -> None:
        if self.provider not in ort.get_available_providers():
            raise self._missing(f"the installed {RUNTIME} has no {self.provider}")

    def _describe(self) -> DeviceInfo:
        hardware = _hardware_name(next(iter(_ep_devices(self.provider)), None))
        return DeviceInfo(self.name, RUNTIME, hardware, processor="gpu")

    def _providers(self, options: Any, settings: dict[str, str]) -> list[Any] | None:
        return [(self.provider, settings)]

    def _missing(self, cause: str) -> MissingDeviceError:
        return MissingDeviceError(f"{self.name} is not available: {cause}", self.way_out)

    def load(self, model: bytes | Path, *, optimize: bool = True) -> Session:
        try:
            return super().load(model, optimize=optimize)
        except UnsupportedError:
            if not (named := _named_axes(model)):
                raise
        return _SizedSession(named, partial(self._load_sized, model, optimize))

    def _load_sized(self, model: bytes | Path, optimize: bool, sizes: _Sizes) -> Session:
        def sized_options() -> Any:
            options = self._options(optimize)
            for name, size in sizes:
                options.add_free_dimension_override_by_name(name, size)
            return options

        return OrtSession(self._session(model, sized_options))

    def _session(self, model: bytes | Path, new_options: Callable[[], Any]) -> Any:
        for settings in self.attempts:
            options = new_options()
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            try:
                return create_session(model, options, self._providers(options, settings))
            except Exception as error:
                if _WOULD_FALL_BACK not in str(error):
                    raise
        raise UnsupportedError("\n".join(self._nodes_left_to_cpu(model, new_options())))

    def _nodes_left_to_cpu(self, model: bytes | Path, options: Any) -> list[str]:
        """The refusal names no node. A session that may fall back, and is never run, does."""
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        session = create_session(model, options, self._providers(options, self.attempts[-1]))
        # Older runtimes, such as the one that DirectML comes in, may not record the assignment.
        parts: list[Any] = getattr(session, "get_provider_graph_assignment_info", list)()
        lines = (
            f"{place_of(node.name)}: {self.name} leaves {node.op_type} to the CPU"
            for part in parts
            if part.ep_name == CPU_PROVIDER
            for node in part.get_nodes()
        )
        return [*dict.fromkeys(lines)] or [f"{self.name} leaves part of the model to the CPU"]


class Cuda(OrtGpu):
    name = "ort:cuda"
    provider = "CUDAExecutionProvider"
    # By default float32 products are rounded to TF32's 10 bits of mantissa.
    attempts = ({"use_tf32": "0"},)
    way_out = (
        "it needs an NVIDIA GPU and driver, and: "
        'pip uninstall onnxruntime && pip install "onnxruntime-gpu[cuda,cudnn]"'
    )

    def _find_provider(self) -> None:
        super()._find_provider()
        # Finds the libraries that pip installed, and prints what it does not find.
        with contextlib.redirect_stdout(io.StringIO()):
            ort.preload_dlls()


class DirectMl(OrtGpu):
    name = "ort:directml"
    provider = "DmlExecutionProvider"
    way_out = "it needs Windows, and: pip uninstall onnxruntime && pip install onnxruntime-directml"

    def _providers(self, options: Any, settings: dict[str, str]) -> list[Any] | None:
        options.enable_mem_pattern = False  # The provider does not support it.
        return super()._providers(options, settings)


class CoreMl(OrtGpu):
    name = "ort:coreml"
    provider = "CoreMLExecutionProvider"
    # The older format and the Neural Engine both compute float32 models in float16.
    attempts = ({"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"},)
    way_out = "it needs macOS 12 or later"

    def compile(self, model: bytes | Path, output: Path | None) -> list[Path]:
        # The runtime cannot save a graph whose nodes a provider has compiled.
        return Device.compile(self, model, output)

    def _describe(self) -> DeviceInfo:
        hardware = "Core ML, which chooses between the GPU and the CPU"
        return DeviceInfo(self.name, RUNTIME, hardware, processor="gpu")


class WebGpu(OrtGpu):
    name = "ort:webgpu"
    provider = "WebGpuExecutionProvider"
    # Changing to its own layout, NHWC, can add a Transpose of booleans, which it has no kernel for.
    attempts = ({"enableInt64": "1"}, {"enableInt64": "1", "preferredLayout": "NCHW"})
    way_out = (
        "it needs onnxruntime-ep-webgpu and a GPU with a Vulkan, Direct3D 12 or Metal driver;\n"
        "to use a software driver such as lavapipe, set ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1"
    )

    def _find_provider(self) -> None:
        try:
            _register_webgpu()
        except Exception as error:  # Not installed, or built for another runtime.
            raise self._missing(f"its provider cannot be loaded: {error}") from None
        if not (devices := _ep_devices(self.provider)):
            raise self._missing("no GPU was found")
        self._device = devices[0]

    def _providers(self, options: Any, settings: dict[str, str]) -> None:
        options.add_provider_for_devices([self._device], settings)

    def _describe(self) -> DeviceInfo:
        runtime = f"{RUNTIME}, WebGPU provider {self._device.ep_metadata.get('version')}"
        if _is_software(self._device.device):
            return DeviceInfo(self.name, runtime, "software adapter", "float32", "software", "gpu")
        return DeviceInfo(self.name, runtime, _hardware_name(self._device), processor="gpu")


GPUS = {gpu.name.partition(":")[2]: gpu for gpu in (Cuda, DirectMl, WebGpu, CoreMl)}


@cache
def _register_webgpu() -> None:
    import onnxruntime_ep_webgpu as webgpu

    if not _ep_devices(WebGpu.provider):
        ort.register_execution_provider_library("nnconv-webgpu", webgpu.get_library_path())


def _ep_devices(provider: str) -> list[Any]:
    return [device for device in ort.get_ep_devices() if device.ep_name == provider]


def _hardware_name(ep_device: Any) -> str:
    if ep_device is None:
        return "GPU 0"
    device = ep_device.device
    identifier = f"{device.vendor} GPU {device.vendor_id:04x}:{device.device_id:04x}".strip()
    return str(device.metadata.get("Description", identifier))


def _is_software(device: Any) -> bool:
    if device.type != ort.OrtHardwareDeviceType.GPU or device.vendor_id == _MICROSOFT_PCI_VENDOR:
        return True
    if sys.platform != "linux":
        return False
    # The runtime lists the cards on the bus, but Vulkan may have fallen back to a software
    # driver. A process that computes on a GPU has that GPU's device file open.
    files = (str(link.resolve()) for link in Path("/proc/self/fd").iterdir())
    return not any(file.startswith(("/dev/dri/", "/dev/nvidia", "/dev/dxg")) for file in files)
