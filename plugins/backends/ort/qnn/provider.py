"""Opens the NPU of a Snapdragon or, on x86-64, Qualcomm's emulator of it."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from nnconv.plugins.api import InputError, UnsupportedError
from nnconv.plugins.backend import DeviceInfo, RuntimeOptions, Session, processor_name
from nnconv.plugins.backends.ort.providers import OrtProvider, ep_devices
from nnconv.plugins.backends.ort.qnn import CHIPS, DEFAULT_CHIP, is_snapdragon
from nnconv.plugins.backends.ort.session import RUNTIME

_PRODUCT = """<ir_version: 7, opset_import: ["": 13]>
probe (float[1] a, float[1] b) => (float[1] y) { y = Mul(a, b) }"""
_LOST_IN_FLOAT16 = 2.0**-12
_COMPILER_REFUSAL = re.compile(
    "(Failed to (finalize|compose)|Having zero graph inputs).*|OpType:\\w+ .* but was not selected"
)


class Qnn(OrtProvider):
    name = "ort:qnn"
    provider = "QNNExecutionProvider"
    # By default the CPU quantizes a model's inputs, and dequantizes its outputs.
    attempts = ({"backend_type": "htp", "offload_graph_io_quantization": "0"},)
    provider_options = (
        "disable_htp_advanced_activation_fusion",
        "enable_htp_monolithic_lstm",
        "htp_graph_finalization_optimization_mode",
        "htp_performance_mode",
        "qnn_context_priority",
        "rpc_control_latency",
        "soc_model",
        "use_native_matmul",
        "vtcm_mb",
    )
    way_out = 'pip install "nnconv[qnn]". It runs on a Snapdragon, or emulated on x86-64'
    memory_limit = 1_200_000_000  # The provider keeps much of what a large model took.

    def __init__(
        self, threads: int | None, options: RuntimeOptions, compile_only: bool, chip: str | None
    ) -> None:
        if "soc_model" in options:
            raise InputError("--option: nnconv sets soc_model itself", "use --platform")
        self._device, self._compile_only = self._find_device(), compile_only
        is_emulated = self._device.device.type != ort.OrtHardwareDeviceType.NPU
        if chip and not is_emulated:
            cause = "--platform: a Snapdragon runs, and compiles for, only its own chip"
            raise InputError(cause, "leave it out, or use the emulator on an x86-64 machine")
        # With no chip, the emulator would compute in float32.
        self._chip = (chip or DEFAULT_CHIP) if is_emulated else None
        super().__init__(threads, {**options, "soc_model": self._chip} if self._chip else options)
        # While one session lives, the others start four times as fast.
        self._probe = self.load(onnx.parser.parse_model(_PRODUCT).SerializeToString())
        if not self._computes_in_float16():
            raise self._missing("it computes in float32, which the NPU does not")

    def _find_device(self) -> Any:
        """The provider lists the emulator as a CPU."""
        try:
            _register()
        except Exception as error:  # Not installed, or built for another runtime.
            raise self._missing(f"its provider cannot be loaded: {error}") from None
        kinds = {x.device.type: x for x in reversed(ep_devices(self.provider))}
        emulator = None if is_snapdragon() else kinds.get(ort.OrtHardwareDeviceType.CPU)
        if not (device := kinds.get(ort.OrtHardwareDeviceType.NPU, emulator)):
            raise self._missing("its provider found no NPU")
        return device

    def _find_provider(self) -> None:
        """Done already, since the options depend on it."""

    def _computes_in_float16(self) -> bool:
        inputs = {"a": np.array([1 + _LOST_IN_FLOAT16], np.float32), "b": np.ones(1, np.float32)}
        return bool(abs(self._probe.run(inputs)["y"].item() - 1) < _LOST_IN_FLOAT16 / 2)

    def _describe(self) -> DeviceInfo:
        runtime = f"{RUNTIME}, QNN provider {self._device.ep_metadata.get('version')}"
        if self._chip:
            chip = f"{CHIPS[self._chip]} ({self._chip})"
        else:
            chip = self._device.device.metadata.get("Description") or processor_name()
        info = DeviceInfo(self.name, runtime, chip, "float16", processor="npu")
        if self._compile_only:
            return replace(info, hardware=f"compiler for {chip}", kind="compiler")
        return replace(info, kind="emulator") if self._chip else info

    def _providers(self, options: Any, settings: dict[str, str]) -> None:
        options.add_provider_for_devices([self._device], settings)

    def compile(self, model: bytes | Path, output: Path | None) -> list[Path]:
        """Writes a context model: ONNX that holds the compiled graph, or refers to a large one."""
        if output is None:
            return super().compile(model, None)
        if output.suffix.lower() == ".ort":
            raise InputError(f"{self.name} writes a context model", "give -o a name in .onnx")

        def saving_options() -> Any:
            options = self._options()
            options.add_session_config_entry("ep.context_enable", "1")
            options.add_session_config_entry("ep.context_file_path", str(output))
            options.add_session_config_entry(
                "ep.context_embed_mode", "0" if isinstance(model, Path) else "1"
            )
            return options

        self._session(model, saving_options)
        if not output.exists():
            raise UnsupportedError(f"{self.name} has nothing to compile: the results are constants")
        binary = output.with_name(f"{output.stem}_qnn.bin")
        return [output, binary] if binary.exists() else [output]

    def _session(self, model: bytes | Path, new_options: Callable[[], Any]) -> Session:
        try:
            return super()._session(model, new_options)
        except UnsupportedError:
            raise
        except Exception as error:
            if "not all nodes are supported by QNN-EP" in str(error):
                reasons = self._nodes_left_to_cpu(model, self._options())
                raise UnsupportedError("\n".join(reasons)) from None
            if found := _COMPILER_REFUSAL.search(str(error)):
                raise UnsupportedError(f"Qualcomm's compiler refused: {found[0]}") from None
            raise


@cache
def _register() -> None:
    import onnxruntime_qnn as qnn

    if not ep_devices(Qnn.provider):
        ort.register_execution_provider_library(Qnn.provider, qnn.get_library_path())
