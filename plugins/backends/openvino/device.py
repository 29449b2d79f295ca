"""Loads, runs and compiles models with OpenVINO. Every device takes the same path."""

import io
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import openvino as ov

from nnconv.plugins import backend
from nnconv.plugins.api import UnsupportedError, quoted
from nnconv.plugins.backend import Array, Device, DeviceInfo, MissingDeviceError, Session, interface

DEFAULT_OPTIONS = {
    # Left to themselves, GPUs compute float32 models in float16, and newer CPUs in bfloat16.
    "gpu": {"INFERENCE_PRECISION_HINT": "f32"},
    # The CPU would also quantize the other operand of a product with quantized weights.
    "cpu": {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"},
    "npu": {},
}
# Types that NumPy lacks, which the runtime takes and gives only as raw bytes.
_RAW_TYPES = {
    "i4": ir.DataType.INT4,
    "u4": ir.DataType.UINT4,
    "bf16": ir.DataType.BFLOAT16,
    "f8e4m3": ir.DataType.FLOAT8E4M3FN,
    "f8e5m2": ir.DataType.FLOAT8E5M2,
}
_FEWEST_PROFILED_RUNS = 10
_NO_KERNELS = ("Parameter", "Constant", "Result")
_SOURCE_LOCATION = re.compile(r"(Exception from|Check '.*' failed at) \S+:\d+:?")


@cache
def core() -> Any:
    return ov.Core()


def _reason(error: Exception) -> str:
    return " ".join(_SOURCE_LOCATION.sub("", str(error)).split())


@contextmanager
def _refusals(refuser: str) -> Iterator[None]:
    """The model has passed ONNX's checker, so failing to read or compile it is a refusal."""
    try:
        yield
    except RuntimeError as error:
        raise UnsupportedError(f"{refuser} refused the model: {_reason(error)}") from None


class OpenVinoSession(Session):
    def __init__(self, compiled: Any, model: bytes | Path) -> None:
        self.request = compiled.create_infer_request()
        # The runtime merges the names of tensors that it finds equal, but keeps their order.
        proto = backend.without_weights(model)
        self._inputs, self._outputs = interface(proto)
        self._types = [x.type.tensor_type.elem_type for x in proto.graph.output]

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        self.timed_call(inputs)()
        arrays = map(_to_array, self.request.output_tensors, self._types, strict=True)
        return dict(zip(self._outputs, arrays, strict=True))

    def timed_call(self, inputs: Mapping[str, Array]) -> Callable[[], object]:
        request = self.request
        if frozen := inputs.keys() - self._inputs:
            cause = f"OpenVINO fixes the input {quoted(min(frozen))} at its default value"
            raise UnsupportedError(cause)
        # The request's own tensors are in memory that the device can read without a copy.
        for name, tensor in zip(self._inputs, request.input_tensors, strict=True):
            _fill(tensor, inputs[name])
        return lambda: request.infer(share_outputs=True)


def _fill(tensor: Any, array: Array) -> None:
    tensor.shape = ov.Shape(array.shape)
    if tensor.element_type.get_type_name() in _RAW_TYPES:
        array = np.frombuffer(backend.packed(array), tensor.data.dtype).reshape(tensor.data.shape)
    tensor.data[...] = array


def _to_array(tensor: Any, declared: int) -> Array:
    """In the model's type, where it has one: the NPU gives bool as uint8."""
    dtype = _RAW_TYPES.get(tensor.element_type.get_type_name())
    if dtype is None:
        return np.array(tensor.data, ir.DataType(declared).numpy() if declared else None)
    return backend.unpacked(tensor.data.tobytes(), dtype, list(tensor.shape))


class OpenVinoDevice(Device):
    """One of the runtime's plugins. HETERO, which adds the CPU, is asked only for fallback."""

    def __init__(self, info: DeviceInfo, config: Mapping[str, object]) -> None:
        self.info = info
        self._plugin = info.processor.upper()
        self._config = {**config, **info.options}
        self.can_fall_back = info.processor != "cpu" and info.kind != "compiler"

    def load(self, model: bytes | Path, *, optimize: bool = True) -> Session:
        """OpenVINO has no switch for its graph optimisation."""
        return self._session(self._compile(self._read(model)), model)

    def load_with_fallback(self, model: bytes | Path) -> Session:
        marked = {
            node.name
            for node in backend.without_weights(model).graph.node
            if any((x.key, x.value) == backend.FOR_THE_CPU for x in node.metadata_props)
        }
        network = self._read(model)
        on_cpu, taken = self._assign(network, marked)
        if not on_cpu:
            return self.load(model)
        configs = {self._plugin: self._config, "CPU": DEFAULT_OPTIONS["cpu"]}
        with _refusals("OpenVINO's HETERO plugin"):
            both = f"HETERO:{self._plugin},CPU"
            compiled = core().compile_model(network, both, {"DEVICE_PROPERTIES": configs})
        session = OpenVinoSession(compiled, model)
        session.fallback = backend.Fallback(on_cpu, taken)
        return session

    def _assign(self, network: Any, marked: set[str]) -> tuple[list[tuple[str, str]], int]:
        """Tie each node to its plugin, so that what is reported is what runs."""
        with _refusals(f"OpenVINO's {self._plugin} plugin"):
            supported = core().query_model(network, self._plugin, self._config)
        supported = supported.keys() - marked
        nodes = network.get_ordered_ops()
        computing = [x for x in nodes if x.get_type_name() not in _NO_KERNELS]
        places = {x: self._plugin if x.friendly_name in supported else "CPU" for x in computing}
        for node in nodes:
            # An input or a constant goes with its reader, and an output with its maker.
            readers = (x.get_node() for y in node.outputs() for x in y.get_target_inputs())
            near = (node, *readers, *(x.get_node() for x in node.input_values()))
            node.rt_info["affinity"] = next((places[x] for x in near if x in places), "CPU")
        on_cpu = [(x.friendly_name, x.get_type_name()) for x in computing if places[x] == "CPU"]
        return on_cpu, len(computing) - len(on_cpu)

    def compile(self, model: bytes | Path, output: Path | None) -> list[Path]:
        """Writes OpenVINO IR if the name ends in .xml, and otherwise the device's own blob."""
        network = self._read(model)
        compiled = self._compile(network)
        if output is None:
            return []
        if output.suffix.lower() == ".xml":
            # The runtime takes the suffix only in lower case.
            ov.save_model(network, saved := output.with_suffix(".xml"), compress_to_fp16=False)
            return [saved.replace(output), output.with_suffix(".bin")]
        compiled.export_model(blob := io.BytesIO())
        output.write_bytes(blob.getbuffer())
        return [output]

    def load_compiled(self, compiled: Path, model: bytes | Path) -> Session:
        # From memory: a file that the runtime has mapped cannot be renamed on Windows.
        if compiled.suffix.lower() == ".xml":
            weights = compiled.with_suffix(".bin").read_bytes()
            loaded = self._compile(core().read_model(compiled.read_bytes(), weights))
        else:
            blob = io.BytesIO(compiled.read_bytes())
            loaded = core().import_model(blob, self._plugin, self._config)
        return self._session(loaded, model)

    def profile(
        self, model: bytes | Path, inputs: Mapping[str, Array], seconds: float
    ) -> list[backend.KernelTime]:
        compiled = self._compile(self._read(model), PERF_COUNT=True)
        session = self._session(compiled, model)
        fused = {
            node.friendly_name: str(node.rt_info["originalLayersNames"].value).split(",")
            for node in compiled.get_runtime_model().get_ops()
            if "originalLayersNames" in node.rt_info
        }
        # The counters are means since the first run, which is slow: many runs make up for it.
        session.timer(inputs)(_FEWEST_PROFILED_RUNS, math.inf)
        session.timer(inputs)(sys.maxsize, seconds)
        return [
            backend.KernelTime(
                x.node_type, (x.node_name, *fused[x.node_name]), x.real_time.total_seconds()
            )
            for x in session.request.profiling_info
            if x.node_name in fused and x.node_type not in _NO_KERNELS
        ]

    def _read(self, model: bytes | Path) -> Any:
        with _refusals("OpenVINO"):
            return core().read_model(model)

    def _compile(self, network: Any, **more: object) -> Any:
        with _refusals(f"OpenVINO's {self._plugin} compiler"):
            return core().compile_model(network, self._plugin, self._config | more)

    def _session(self, compiled: Any, model: bytes | Path) -> OpenVinoSession:
        if self.info.kind == "compiler":
            raise MissingDeviceError(f"{self.info.name} was opened only to compile")
        placed = compiled.get_property("EXECUTION_DEVICES")
        names = [placed] if isinstance(placed, str) else placed
        if not all(name.startswith(self._plugin) for name in names):
            raise UnsupportedError(f"OpenVINO placed the model on {', '.join(names)}")
        return OpenVinoSession(compiled, model)
