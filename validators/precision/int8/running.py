"""Loads the models that the search runs. One thread computes, so no result depends on the cores."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx_ir as ir

from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.plugins.backends.ort import Ort
from nnconv.validators.models.oracle import Run, load_on_cpu

# Runtimes read shapes, axes and scales from small constants only if those are in the model.
_SMALLEST_EXTERNAL_TENSOR = 1 << 16


@contextmanager
def unchecked_file(model: ir.Model) -> Iterator[Path]:
    """ONNX's check would refuse the inner tensors that are made outputs, if a rank is not known."""
    with tempfile.TemporaryDirectory(prefix="nnconv-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.onnx")
        ir.save(model, path, external_data="data", size_threshold_bytes=_SMALLEST_EXTERNAL_TENSOR)
        yield path


def load_fitted(model: ir.Model) -> Run:
    """On ONNX Runtime's CPU provider, whichever device the model is for. The model is used up."""
    fitted = convert_graph(model, Ort().target("cpu"), Settings(optimize=False))
    with unchecked_file(fitted.model) as path:
        return load_on_cpu(path, threads=1)
