"""Runs the search's models. Each run has one thread, so no result depends on the cores."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import onnx_ir as ir

from nnconv.validators.accuracy.simulation import fitted_for_cpu
from nnconv.validators.models.oracle import Run, load_on_cpu

# Runtimes read shapes, axes and scales from small constants only if those are in the model.
_SMALLEST_EXTERNAL_TENSOR = 1 << 16
# Each run holds a sample's tensors.
_MOST_RUNS_AT_ONCE = 4


def side_by_side[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, with a few items under way at a time."""
    count = min(os.process_cpu_count() or 1, _MOST_RUNS_AT_ONCE)
    with ThreadPoolExecutor(count) as pool:
        yield from pool.map(function, items, buffersize=count)


@contextmanager
def unchecked_file(model: ir.Model) -> Iterator[Path]:
    """ONNX's check would refuse the inner tensors that are made outputs, if a rank is not known."""
    with tempfile.TemporaryDirectory(prefix="nnconv-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.onnx")
        ir.save(model, path, external_data="data", size_threshold_bytes=_SMALLEST_EXTERNAL_TENSOR)
        yield path


def load_as_it_is(model: ir.Model) -> Run:
    """On ONNX Runtime's CPU provider."""
    with unchecked_file(model) as path:
        return load_on_cpu(path, threads=1)


def load_fitted(model: ir.Model) -> Run:
    """The same, whichever device the model is for. The model is used up."""
    return load_as_it_is(fitted_for_cpu(model))
