"""Compiles models with TVM's Relax frontend, and runs them in its virtual machine."""

import contextlib
import io
import json
import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tvm
from tvm.relax.frontend.onnx import from_onnx

from nnconv.plugins import backend
from nnconv.plugins.api import UnsupportedError
from nnconv.plugins.backend import Array, Device, DeviceInfo, OutputError, RuntimeOptions, Session


class TvmSession(Session):
    def __init__(self, executable: Any, model: bytes | Path) -> None:
        self._machine = tvm.relax.VirtualMachine(executable, tvm.cpu())
        self._inputs, self._outputs = backend.interface(backend.without_weights(model))

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        result: Any = self.timed_call(inputs)()
        values = [result] if len(self._outputs) == 1 else result
        return {name: _to_array(x) for name, x in zip(self._outputs, values, strict=True)}

    def timed_call(self, inputs: Mapping[str, Array]) -> Callable[[], object]:
        tensors = [tvm.runtime.tensor(np.asarray(inputs[name], order="C")) for name in self._inputs]
        return partial(self._machine["main"], *tensors)


def _to_array(value: Any) -> Array:
    """The result of Shape comes back as a tuple of sizes."""
    return value.numpy() if hasattr(value, "numpy") else np.array(value, np.int64)


class TvmLlvm(Device):
    def __init__(self, threads: int | None, options: RuntimeOptions) -> None:
        self._target = _target(options)
        if threads:
            os.environ.setdefault("TVM_NUM_THREADS", str(threads))
        self.info = DeviceInfo(
            "tvm:llvm", f"TVM {tvm.__version__}", backend.processor_name(), options=options
        )

    def load(self, model: bytes | Path, *, optimize: bool = True) -> Session:
        """TVM's default pipeline for LLVM has no graph optimisation to turn off."""
        return TvmSession(_build(model, self._target), model)

    def compile(self, model: bytes | Path, output: Path | None) -> list[Path]:
        """Writes a shared library, which takes a C++ compiler to link."""
        executable = _build(model, self._target)
        if output is None:
            return []
        if output.suffix not in (".so", ".dylib", ".dll"):
            raise OutputError("TVM writes a shared library", "end its name in .so, .dylib or .dll")
        try:
            executable.export_library(str(output))
        except (RuntimeError, ValueError) as error:
            raise OutputError(f"TVM cannot link it: {error}", "install a C++ compiler") from None
        return [output]

    def load_compiled(self, compiled: Path, model: bytes | Path) -> Session:
        return TvmSession(tvm.runtime.load_module(str(compiled)), model)


def _target(options: RuntimeOptions) -> dict[str, Any]:
    """The options are attributes of the LLVM target, such as `mcpu` and `mattr`."""
    types = dict(tvm.target.TargetKind.options_from_name("llvm"))
    backend.check_options(
        "tvm:llvm", options, [key for key in types if key not in ("kind", "keys")]
    )
    target: dict[str, Any] = {"kind": "llvm", **options}
    for key, text in options.items():
        if types[key].startswith("Array"):
            target[key] = text.split(",")
        elif types[key] != "str":
            with contextlib.suppress(ValueError):  # TVM says which type it wanted.
                target[key] = json.loads(text)
    return target


def _build(model: bytes | Path, target: dict[str, Any]) -> Any:
    proto = onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(model)
    # The frontend warns of each name that it changes, and prints the operator that it fails on.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()) as log:
        try:
            return tvm.compile(from_onnx(proto), target=tvm.target.Target(target))
        except Exception as error:  # It refuses with whichever exception is at hand.
            operator = log.getvalue().partition(", with inputs")[0]
            reason = ": ".join(filter(None, [operator, str(error).strip().rpartition("\n")[2]]))
            raise UnsupportedError(f"TVM refused the model: {reason or repr(error)}") from None


def open_device(device: str, options: RuntimeOptions, threads: int | None, **_: object) -> Device:
    return TvmLlvm(threads, options)
