"""Chooses and runs what gives a model's true outputs, where its case does not."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import onnx_ir as ir

from nnconv.converter.emit.saving import loadable
from nnconv.converter.errors import NnconvError, UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.reference import evaluate
from nnconv.converter.source import Model
from nnconv.plugins.backends.ort import Ort
from nnconv.validators.cases.case import Run
from nnconv.validators.models.onnx_reference import evaluate_onnx
from nnconv.validators.results import Label

_MOST_VALUES_FOR_NUMPY = 1 << 16
"""Past this many weights and inputs, ONNX's reference can take minutes."""
_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial")


class Oracle(NamedTuple):
    label: Label
    run: Run


class NoOracle(NnconvError):
    """Nothing can run the model. That is no fault of the device under test."""


def first_oracle(model: Model, inputs: Mapping[str, Array]) -> tuple[Oracle, dict[str, Array]]:
    """The first that can run the model, and its outputs.

    NumPy shares no kernel with any device, so it comes first unless it would be slow.
    """
    if isinstance(model, Graph):
        return Oracle("reference", partial(evaluate, model)), evaluate(model, inputs)
    loaders: list[Callable[[], Oracle]] = [
        lambda: Oracle("reference", partial(evaluate_onnx, model)),
        lambda: Oracle("oracle-ort", load_unoptimized(model)),
    ]
    weights = [x.const_value for x in model.graph.initializers.values() if x.const_value]
    size = sum(x.size for x in weights) + sum(x.size for x in inputs.values())
    is_large = size > _MOST_VALUES_FOR_NUMPY
    reasons = []
    for load in reversed(loaders) if is_large else loaders:
        try:
            oracle = load()
            return oracle, oracle.run(inputs)
        except UnsupportedError as error:
            reasons.append(error.cause)
    raise NoOracle("; ".join(reasons))


def draws_random_numbers(model: Model) -> bool:
    return not isinstance(model, Graph) and any(
        node.op_type.startswith(_RANDOM_OPERATORS) for node in model.graph.all_nodes()
    )


def load_unoptimized(model: ir.Model) -> Run:
    """The model on ONNX Runtime's CPU provider, with its optimiser off."""
    with _as_unsupported(), loadable(model) as stored:
        session = Ort().open("cpu", threads=1).load(stored, optimize=False)

    def run(inputs: Mapping[str, Array]) -> dict[str, Array]:
        with _as_unsupported():
            outputs = session.run(inputs)
        # A sequence or a map comes as a list.
        return {name: x for name, x in outputs.items() if hasattr(x, "dtype")}

    return run


@contextmanager
def _as_unsupported() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The runtime's exceptions share no narrower base.
        reason = str(error).partition("\n")[0][:200]
        raise UnsupportedError(f"ONNX Runtime cannot run it: {reason}") from error
