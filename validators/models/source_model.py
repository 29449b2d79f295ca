"""All that the validators need of a source model, whichever kind its frontend built."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, Self

import onnx_ir as ir

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import Shape
from nnconv.converter.graph.graph import Graph
from nnconv.converter.source import Model
from nnconv.validators.models.oracle import Oracle
from nnconv.validators.models.precision import Precision
from nnconv.validators.models.signature import Signature
from nnconv.validators.models.tracing import RunOnnx, Trace, Values


class RoundedResult(NamedTuple):
    """One result of one operator, in its own precision and in float16."""

    place: str
    true: Array
    rounded: Array
    given: list[Array]
    """The operands that are inputs or constants."""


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
    def evaluate(self, inputs: Values, *, in_float16: bool = False) -> dict[str, Array]:
        """Its outputs by NumPy. `in_float16` rounds what each operator takes and gives."""

    @abstractmethod
    def rounded_results(self, inputs: Values) -> Iterator[RoundedResult]: ...

    def oracles(self, inputs: Values) -> Iterator[Oracle]:
        """What may give its true outputs, best first."""
        yield Oracle("reference", self.evaluate)

    @abstractmethod
    def nudged_oracle(self, inputs: Values, device_type: ir.DataType) -> Callable[[], Values]:
        """Each call gives other outputs. `device_type` is what float32 is computed in."""

    @cached_property
    @abstractmethod
    def output_precisions(self) -> dict[str, Precision]: ...
