"""What gives a model's true outputs, where its case does not."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import onnx_ir as ir

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.opset_upgrade import emitter_for
from nnconv.plugins.backends.ort import Ort
from nnconv.plugins.backends.ort.workarounds.saturation import UNSIGNED_WEIGHTS
from nnconv.validators.results import Label

type Run = Callable[[Mapping[str, Array]], dict[str, Array]]
"""Runs one model: inputs by name to outputs by name."""


class Oracle(NamedTuple):
    label: Label
    run: Run


def load_unoptimized(model: ir.Model) -> Run:
    """The model on ONNX Runtime's CPU provider, with its optimiser off and no sum saturated."""
    if "" in model.opset_imports:
        model = model.clone()
        UNSIGNED_WEIGHTS.run(Context(emitter_for(model)))
    with as_unsupported(), loadable(model) as stored:
        return load_on_cpu(stored, threads=1, optimize=False)


def load_on_cpu(stored: bytes | Path, threads: int | None, *, optimize: bool = True) -> Run:
    """A model as it stands, on ONNX Runtime's CPU provider."""
    with as_unsupported():
        session = Ort().open("cpu", threads=threads).load(stored, optimize=optimize)

    def run(inputs: Mapping[str, Array]) -> dict[str, Array]:
        with as_unsupported():
            outputs = session.run(inputs)
        # A sequence or a map comes as a list.
        return {name: x for name, x in outputs.items() if hasattr(x, "dtype")}

    return run


@contextmanager
def as_unsupported() -> Iterator[None]:
    try:
        yield
    except UnsupportedError:
        raise
    except Exception as error:  # The runtime's exceptions share no narrower base.
        reason = str(error).partition("\n")[0][:200]
        raise UnsupportedError(f"ONNX Runtime cannot run it: {reason}") from error
