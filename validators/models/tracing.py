"""A model as a list of steps, any of which can be cut out and run on their true operands."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import onnx_ir as ir

from nnconv.converter.emit.traits import SHAPE_READERS
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.graph import operator_place
from nnconv.converter.source import Model
from nnconv.validators.measurements import Layer

type Values = Mapping[str, Array]
type RunOnnx = Callable[[ir.Model, Values], Values]


class Step(NamedTuple):
    layer: Layer
    inputs: Sequence[str]
    """Its operands, other than constants."""
    outputs: Sequence[str]

    @property
    def place(self) -> str:
        """How messages refer to the operator."""
        return operator_place(self.layer.index, self.layer.operator, self.layer.name)


class Tensor(NamedTuple):
    dtype: ir.DataType
    nbytes: int | None
    """None if a size is not known before the model runs."""

    @classmethod
    def of(cls, dtype: ir.DataType, shape: Iterable[object]) -> Tensor:
        dims = [*shape]
        sizes = [dim for dim in dims if isinstance(dim, int)]
        return cls(dtype, prod(sizes) * dtype.numpy().itemsize if sizes == dims else None)


def forced(name: str) -> str:
    return f"{name} (forced)"


class Trace(ABC):
    """Steps are in the order that they run, and are referred to by their place in it."""

    steps: Sequence[Step]
    results: Mapping[str, str]
    """The value behind each of the model's outputs."""
    tensors: Mapping[str, Tensor]
    """The steps' results that can be made outputs."""

    @property
    @abstractmethod
    def truth(self) -> Values:
        """Every value, by the reference. They are computed when first asked for."""

    @abstractmethod
    def part(self, chosen: Collection[int], *, dynamic: bool = False) -> Model:
        """A new model of these steps. With `dynamic`, it keeps the source's named dimensions."""

    def device_part(self, chosen: Collection[int], *, dynamic: bool) -> Model:
        """`part`, where what a runtime knew in advance in the whole model is a constant."""
        return self.part(chosen, dynamic=dynamic)

    @abstractmethod
    def exposing(self, names: Iterable[str]) -> Model:
        """The whole model, with these values as further outputs."""

    @abstractmethod
    def rewired(self, chosen: Collection[int], given: Values, outputs: Sequence[str]) -> Model:
        """A model of these steps, whose inputs are `given`.

        Where they make a value that is given as `forced(name)`, its readers take that instead.
        """

    @abstractmethod
    def reference(self, part: Model, inputs: Values) -> Values: ...

    def boundary(self, chosen: Collection[int]) -> tuple[list[str], list[str]]:
        """The values that these steps read from others, and those that others read from them."""
        steps, inside = [self.steps[i] for i in sorted(chosen)], set(chosen)
        made = dict.fromkeys(name for step in steps for name in step.outputs)
        read = dict.fromkeys(name for step in steps for name in step.inputs if name not in made)
        final = {*self.results.values()}
        return [*read], [name for name in made if name in final or self.readers[name] - inside]

    def can_cut(self, chosen: Collection[int]) -> bool:
        """Not at a value of an ONNX model that is no tensor, or whose type is not known."""
        return all(name in self.truth for side in self.boundary(chosen) for name in side)

    def finish(self, chosen: Collection[int], got: Values) -> dict[str, Array]:
        """The model's outputs if these steps gave `got`, and the reference did the rest."""
        changed = {name for name, x in got.items() if not _identical(x, self.truth[name])}
        rest, inside = [], set(chosen)
        for i, step in enumerate(self.steps):
            if i not in inside and not changed.isdisjoint(step.inputs):
                rest.append(i)
                changed.update(step.outputs)
        values = {**self.truth, **got}
        if rest:
            inputs = {name: values[name] for name in self.boundary(rest)[0]}
            values |= self.reference(self.part(rest), inputs)
        return {output: values[name] for output, name in self.results.items()}

    def ancestry(self, last: int) -> list[int]:
        """A step, after all those that it depends on."""
        found, needed = [last], {*self.steps[last].inputs}
        for i in reversed(range(last)):
            if not needed.isdisjoint(self.steps[i].outputs):
                found.append(i)
                needed.update(self.steps[i].inputs)
        return found[::-1]

    @cached_property
    def data_steps(self) -> list[int]:
        """The steps whose results depend on the inputs' values, not only on their shapes."""
        fixed, found = set[str](), []
        for i, step in enumerate(self.steps):
            is_constant = fixed.issuperset(step.inputs) and not step.layer.is_random
            if is_constant or step.layer.operator in SHAPE_READERS:
                fixed.update(step.outputs)
            else:
                found.append(i)
        return found

    @cached_property
    def readers(self) -> Mapping[str, set[int]]:
        """The steps that read each value."""
        readers = defaultdict(set)
        for i, step in enumerate(self.steps):
            for name in step.inputs:
                readers[name].add(i)
        return readers


def _identical(a: Array, b: Array) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
