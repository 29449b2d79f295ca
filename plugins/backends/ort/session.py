"""Loads, runs and compiles models with ONNX Runtime."""

import ctypes
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from nnconv.plugins import backend
from nnconv.plugins.api import UnsupportedError
from nnconv.plugins.backend import Array, Device, DeviceInfo, RuntimeOptions, Session, check_options

RUNTIME = f"onnxruntime {ort.__version__}"
FATAL_ONLY = 4
CPU_PROVIDER = "CPUExecutionProvider"
# The runtime ignores an entry that it does not know. None of these lets a node leave its provider.
_SESSION_ENTRIES = (
    "mlas.disable_kleidiai",
    "mlas.enable_gemm_fastmath_arm64_bfloat16",
    "optimization.disable_specified_optimizers",
    "optimization.enable_cast_chain_elimination",
    "optimization.enable_gelu_approximation",
    "session.disable_double_qdq_remover",
    "session.disable_prepacking",
    "session.disable_quant_qdq",
    "session.enable_quant_qdq_cleanup",
    "session.intra_op.allow_spinning",
    "session.qdq_matmulnbits_accuracy_level",
    "session.qdqisint8allowed",
    "session.set_denormal_as_zero",
    "session.x64quantprecision",
)
# Types that NumPy lacks, which the runtime takes and gives only as raw bytes.
_RAW_TYPE = re.compile(r"tensor\((u?int[24]|bfloat16|float[48].*)\)")
_REFUSAL = re.compile(
    "NOT_IMPLEMENTED|is not a registered function/op|is under development"
    r"|of operator \(Memcpy"  # a 4-bit tensor that would have to go to the CPU and back
)
_STATUS_PREFIX = re.compile(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ")


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The runtime's exceptions share no narrower base.
        if "requires f16 but the device does not support it" in str(error):
            cause = "this WebGPU adapter has no float16: it lacks the feature shader-f16"
            raise UnsupportedError(cause) from None
        if not _REFUSAL.search(str(error)):
            raise
        reason = _STATUS_PREFIX.sub("", str(error)).strip()
        raise UnsupportedError(f"ONNX Runtime refused the model: {reason}") from None


class OrtSession(Session):
    def __init__(self, session: Any, options: RuntimeOptions) -> None:
        self._session, self.options = session, options
        outputs = session.get_outputs()
        self._names = [x.name for x in outputs]
        self._raw = any(_RAW_TYPE.match(x.type) for x in [*session.get_inputs(), *outputs])

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        with _refusals():
            results: Any = self.timed_call(inputs)()
        arrays = map(_from_raw, results) if self._raw else results
        return dict(zip(self._names, arrays, strict=True))

    def timed_call(self, inputs: Mapping[str, Array]) -> Callable[[], object]:
        if self._raw:
            values = {name: _to_raw(array) for name, array in inputs.items()}
            return partial(self._session.run_with_ort_values, self._names, values)
        arrays = {name: np.asarray(array, order="C") for name, array in inputs.items()}
        return partial(self._session.run, self._names, arrays)


def _to_raw(array: Array) -> Any:
    dtype, data = ir.DataType.from_numpy(array.dtype), backend.packed(array)
    value = ort.OrtValue.ortvalue_from_shape_and_type(list(array.shape), dtype.value)
    ctypes.memmove(value.data_ptr(), data, len(data))
    return value


def _from_raw(value: Any) -> Array:
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return backend.unpacked(data, ir.DataType(value.element_type()), value.shape())


class OrtDevice(Device):
    name: ClassVar[str]
    provider_options: ClassVar[Sequence[str] | None] = ()
    """What `--option` may set besides session entries. None if the provider checks that itself."""

    def __init__(self, threads: int | None, options: RuntimeOptions) -> None:
        checked = [key for key in options if "." in key or self.provider_options is not None]
        check_options(self.name, checked, [*(self.provider_options or ()), *_SESSION_ENTRIES])
        self._threads = threads or 0
        self._adjust: Callable[[Any], None] = lambda options: None
        self._entries = {key: value for key, value in options.items() if "." in key}

    def load(self, model: bytes | Path, *, optimize: bool = True) -> Session:
        return self._session(model, partial(self._options, optimize))

    def compile(self, model: bytes | Path, output: Path | None) -> list[Path]:
        """Writes the optimised model: in the runtime's own format if its name ends in .ort."""
        if output is None:
            self._session(model, self._options)
            return []
        data = output.with_name(f"{output.name}.data")

        def saving_options() -> Any:
            options = self._options()
            # The level above adds layouts that suit only this processor, and is redone at loading.
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            options.optimized_model_filepath = str(output)
            if isinstance(model, Path) and output.suffix.lower() != ".ort":
                key = "session.optimized_model_external_initializers_file_name"
                options.add_session_config_entry(key, data.name)
            return options

        self._session(model, saving_options)
        return [output, data] if data.exists() else [output]

    def load_compiled(self, compiled: Path, model: bytes | Path) -> Session:
        return self._session(compiled, self._options)

    def profile(
        self, model: bytes | Path, inputs: Mapping[str, Array], seconds: float
    ) -> list[backend.KernelTime]:
        from nnconv.plugins.backends.ort.profiler import Profiler

        device = copy(self)
        with Profiler(self.name) as profiler:
            device._adjust = profiler.enable
            return profiler.run(partial(device.load, model), inputs, seconds)

    def _options(self, optimize: bool = True) -> Any:
        options = session_options(self._threads, optimize)
        for key, value in self._entries.items():
            options.add_session_config_entry(key, value)
        self._adjust(options)
        return options

    @abstractmethod
    def _session(self, model: bytes | Path, new_options: Callable[[], Any]) -> Session:
        """A session that has every node on this device."""


class OrtCpu(OrtDevice):
    name = "ort:cpu"

    def __init__(self, threads: int | None, options: RuntimeOptions) -> None:
        super().__init__(threads, options)
        self.info = DeviceInfo(self.name, RUNTIME, backend.processor_name(), options=options)

    def _session(self, model: bytes | Path, new_options: Callable[[], Any]) -> Session:
        return OrtSession(create_session(model, new_options(), [CPU_PROVIDER]), {})


def session_options(threads: int, optimize: bool) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, FATAL_ONLY
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def create_session(model: bytes | Path, options: Any, providers: list[Any] | None) -> Any:
    # With fallback, the Python wrapper answers any provider's error by trying the CPU.
    with _refusals():
        return ort.InferenceSession(model, options, providers, enable_fallback=0)
