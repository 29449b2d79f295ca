"""Runs the search's models. Each run has one thread, so no result depends on the cores."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import onnx_ir as ir

from nnconv.converter.emit.saving import weight_bytes
from nnconv.validators.accuracy.simulation import fitted_for_cpu
from nnconv.validators.models.oracle import Run, load_on_cpu

_MOST_BYTES_IN_MEMORY = 1 << 30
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
def unchecked(model: ir.Model) -> Iterator[bytes | Path]:
    """`loadable` without ONNX's check, which refuses an output whose rank is not known.

    Bytes serve for as long as they can: Windows does not delete a file that a session has mapped.
    """
    if weight_bytes(model) <= _MOST_BYTES_IN_MEMORY:
        yield ir.to_proto(model).SerializeToString()
        return
    with tempfile.TemporaryDirectory(prefix="nnconv-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.onnx")
        ir.save(model, path, external_data="data", size_threshold_bytes=_SMALLEST_EXTERNAL_TENSOR)
        yield path


def load_as_it_is(model: ir.Model) -> Run:
    """On ONNX Runtime's CPU provider."""
    with unchecked(model) as stored:
        return load_on_cpu(stored, threads=1)


def load_fitted(model: ir.Model) -> Run:
    """The same, whichever device the model is for. The model is used up."""
    return load_as_it_is(fitted_for_cpu(model))
