"""All that the validators need of a source model, whichever kind its frontend built."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from functools import cached_property
from typing import Self

import onnx_ir as ir

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import Shape
from nnconv.converter.graph.graph import Graph
from nnconv.converter.source import Model
from nnconv.validators.models.oracle import Oracle
from nnconv.validators.models.precision import Precision
from nnconv.validators.models.signature import Signature
from nnconv.validators.models.tracing import RunOnnx, Trace, Values

_MOST_VALUES_FOR_NUMPY, _MOST_SAMPLES_FOR_NUMPY = 1 << 16, 200
"""Past this many weights and inputs in all, a NumPy reference can take minutes."""


class SourceModel(ABC):
    """It never changes, so one can be converted, cut and run any number of times."""

    graph: Graph | None = None
    """Its WebNN operators, which have budgets and a NumPy reference. An ONNX model has none."""
    operator_counts: Counter[str]
    output_types: Mapping[str, ir.DataType | None]
    defaults: Mapping[str, Array] = {}
    """Data that a run has to supply for the inputs that a case leaves out."""
    draws_random_numbers = False

    @property
    def operators(self) -> tuple[str, ...]:
        """In the order of first use."""
        return tuple(self.operator_counts)

    @abstractmethod
    def signature(self, given: Container[str] | None = None) -> Signature:
        """Its inputs. One that has a weight for its default counts only if it is `given`."""

    @abstractmethod
    def output_shapes(self) -> Mapping[str, Shape | None]: ...

    @abstractmethod
    def weights(self) -> list[ir.TensorProtocol]: ...

    def has_weight(self, name: str, data: Array) -> bool:
        return False

    @abstractmethod
    def integer_range(self, name: str) -> tuple[int, int]:
        """For seeding an integer input: small enough to be an index."""

    @abstractmethod
    def pinned(self, inputs: Values) -> Self:
        """The model, with the shapes of these inputs."""

    def for_judging(self, inputs: Values) -> Self:
        """The model that these inputs' expected values and tolerances come from."""
        return self

    @abstractmethod
    def for_lowering(self) -> Model:
        """What to give to `convert_graph`, which may use it up."""

    @abstractmethod
    def trace(self, inputs: Values, run: RunOnnx) -> Trace:
        """Its steps and their values, to cut it by. `run` serves if it has no reference."""

    @abstractmethod
    def evaluate(self, inputs: Values) -> dict[str, Array]:
        """Its outputs by NumPy."""

    def is_slow_in_numpy(self, inputs: Values, samples: int = 1) -> bool:
        size = sum(x.size for x in self.weights()) + sum(x.size for x in inputs.values())
        return size * samples > _MOST_VALUES_FOR_NUMPY or samples > _MOST_SAMPLES_FOR_NUMPY

    def oracles(self, inputs: Values, samples: int = 1) -> Iterator[Oracle]:
        """What may give its true outputs for this many such samples, best first."""
        yield Oracle("reference", self.evaluate)

    @abstractmethod
    def nudged_oracle(self, inputs: Values, device_type: ir.DataType) -> Callable[[], Values]:
        """Each call gives other outputs. `device_type` is what float32 is computed in."""

    @cached_property
    @abstractmethod
    def output_precisions(self) -> dict[str, Precision]: ...
