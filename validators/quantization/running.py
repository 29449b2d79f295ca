"""Loads the models that the search runs. One thread computes, so no result depends on the cores."""

import tempfile
from pathlib import Path

import onnx_ir as ir

from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.plugins.backend import Device, Session
from nnconv.plugins.backends.ort import Ort
from nnconv.validators.models.oracle import Run, runner

# Runtimes read shapes, axes and scales from small constants only if those are in the model.
_SMALLEST_EXTERNAL_TENSOR = 1 << 16


def load_on(device: Device, model: ir.Model) -> Session:
    """With no check by ONNX, which would refuse the inner tensors whose rank is not known."""
    with tempfile.TemporaryDirectory(prefix="nnconv-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.onnx")
        ir.save(model, path, external_data="data", size_threshold_bytes=_SMALLEST_EXTERNAL_TENSOR)
        return device.load(path)


def load_float(model: ir.Model) -> Run:
    """On ONNX Runtime's CPU provider, whichever device the model is for. The model is used up."""
    runtime = Ort()
    fitted = convert_graph(model, runtime.target("cpu"), Settings(optimize=False))
    return runner(lambda: load_on(runtime.open("cpu", threads=1), fitted.model))
