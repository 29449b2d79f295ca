"""A model as a list of steps, any of which can be cut out and run on their true operands."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from nnconv.converter.frontends.webnn_json_writer import OperandNames
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import Symbol
from nnconv.converter.graph.extraction import extract
from nnconv.converter.graph.graph import Graph, operator_place
from nnconv.converter.graph.reference import evaluate, trace
from nnconv.converter.source import Model
from nnconv.validators.models.precision import bodies

type Values = Mapping[str, Array]
type RunOnnx = Callable[[ir.Model, Values], Values]


class Step(NamedTuple):
    place: str
    """How messages refer to the operator."""
    inputs: Sequence[str]
    """Its operands, other than constants."""
    outputs: Sequence[str]


class Trace(ABC):
    """Steps are in the order that they run, and are referred to by their place in it."""

    steps: Sequence[Step]
    results: Mapping[str, str]
    """The value behind each of the model's outputs."""
    truth: Values
    """Every value, by the reference."""

    @abstractmethod
    def part(self, chosen: Collection[int], *, dynamic: bool = False) -> Model:
        """A new model of these steps. With `dynamic`, it keeps the source's named dimensions."""

    @abstractmethod
    def reference(self, part: Model, inputs: Values) -> Values: ...

    def boundary(self, chosen: Collection[int]) -> tuple[list[str], list[str]]:
        """The values that these steps read from others, and those that others read from them."""
        steps, inside = [self.steps[i] for i in sorted(chosen)], set(chosen)
        made = dict.fromkeys(name for step in steps for name in step.outputs)
        read = dict.fromkeys(name for step in steps for name in step.inputs if name not in made)
        final = {*self.results.values()}
        return [*read], [name for name in made if name in final or self._readers[name] - inside]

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
    def _readers(self) -> Mapping[str, set[int]]:
        readers = defaultdict(set)
        for i, step in enumerate(self.steps):
            for name in step.inputs:
                readers[name].add(i)
        return readers


def _identical(a: Array, b: Array) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()


class GraphTrace(Trace):
    """A WebNN or TensorFlow.js source."""

    def __init__(self, graph: Graph, inputs: Values) -> None:
        names, nodes = OperandNames(graph), graph.live_nodes()
        self.steps = [
            Step(
                str(node),
                [names[x] for x in node.inputs if x and x.constant is None],
                [names[x] for x in node.outputs],
            )
            for node in nodes
        ]
        self.results = {output: names[x] for output, x in graph.outputs.items()}
        self._graph = graph
        self._operands = {name: x for x, name in names.items()}
        truth = {names[x]: value for x, value in trace(graph, inputs)}
        # Each named dimension's size, and the step that decides it, unless an input does.
        self._sizes: dict[str, tuple[int, int | None]] = {}
        makers = {name: i for i, step in enumerate(self.steps) for name in step.outputs}
        for name, value in truth.items():
            for dim, size in zip(self._operands[name].shape, value.shape, strict=True):
                if isinstance(dim, Symbol) and dim.name:
                    self._sizes.setdefault(dim.name, (size, makers.get(name)))
        self.truth = truth | {
            names[x]: x.constant.numpy() for x in graph.outputs.values() if x.constant is not None
        }

    def part(self, chosen: Collection[int], *, dynamic: bool = False) -> Graph:
        inputs, outputs = (
            {name: self._operands[name] for name in side} for side in self.boundary(chosen)
        )
        unpinned = {*chosen, None} if dynamic else {*chosen}
        sizes = {name: size for name, (size, step) in self._sizes.items() if step not in unpinned}
        return extract(self._graph, inputs, outputs, sizes)

    def reference(self, part: Model, inputs: Values) -> Values:
        assert isinstance(part, Graph)
        return evaluate(part, inputs)


class OnnxTrace(Trace):
    """An ONNX source. `run` is the oracle, which stands in for the reference."""

    def __init__(self, model: ir.Model, inputs: Values, run: RunOnnx) -> None:
        self._model, self._run = model, run
        graph = model.graph
        self._values = ir.convenience.create_value_mapping(graph, include_subgraphs=False)
        self._nodes: list[tuple[ir.Node, list[str]]] = []
        steps, needed = [], {x.name for x in graph.outputs}
        for index, node in reversed([*enumerate(graph)]):
            outputs = [x.name for x in node.outputs if x.name]
            if not needed.isdisjoint(outputs):
                read = [*dict.fromkeys(self._read_by(node))]
                needed.update(read)
                self._nodes.append((node, read))
                variable = [name for name in read if name not in graph.initializers]
                steps.append(
                    Step(operator_place(index, node.op_type, node.name or ""), variable, outputs)
                )
        self.steps = steps[::-1]
        self._nodes.reverse()
        self.results = {y.name: y.name for y in graph.outputs if y.name}
        self.truth = dict(inputs)
        tensors = [
            name
            for step in steps
            for name in step.outputs
            if isinstance((x := self._values[name]).type, ir.TensorType) and x.shape is not None
        ]
        exposed = self._model_of(
            range(len(steps)), [*inputs], [*dict.fromkeys([*self.results, *tensors])], False
        )
        self.truth = {**inputs, **run(exposed, inputs)}

    def part(self, chosen: Collection[int], *, dynamic: bool = False) -> ir.Model:
        return self._model_of(chosen, *self.boundary(chosen), dynamic)

    def reference(self, part: Model, inputs: Values) -> Values:
        assert isinstance(part, ir.Model)
        return self._run(part, inputs)

    def _read_by(self, node: ir.Node) -> Iterable[str]:
        """A node's operands, and the values that its subgraphs take from outside."""
        for reader in [node, *(inner for body in bodies(node) for inner in body.all_nodes())]:
            for x in reader.inputs:
                if x is not None and (name := x.name) and self._values.get(name) is x:
                    yield name

    def _model_of(
        self, chosen: Collection[int], inputs: Sequence[str], outputs: Sequence[str], dynamic: bool
    ) -> ir.Model:
        nodes = [self._nodes[i] for i in sorted(chosen)]
        weights = self._model.graph.initializers
        constants = {*outputs, *(name for _, read in nodes for name in read)} & weights.keys()
        # Through protobuf, which copies nodes and subgraphs; the weights are only referred to.
        proto = onnx.helper.make_graph(
            [ir.serde.serialize_node(node) for node, _ in nodes],
            "part",
            [self._described(name, dynamic) for name in [*inputs, *sorted(constants)]],
            [self._described(name, dynamic) for name in outputs],
        )
        graph = ir.serde.deserialize_graph(proto)
        graph.opset_imports.update(self._model.opset_imports)
        for x in graph.inputs[len(inputs) :]:
            graph.inputs.remove(x)
            x.const_value = weights[x.name or ""].const_value
            graph.register_initializer(x)
        model = ir.Model(graph, ir_version=self._model.ir_version)
        ShapeInferencePass(strict_mode=False)(model)
        return model

    def _described(self, name: str, dynamic: bool) -> onnx.ValueInfoProto:
        x, value = self._values[name], self.truth.get(name)
        if value is None or (dynamic and x.shape is not None):
            return ir.serde.serialize_value(x)
        dtype = ir.DataType.from_numpy(value.dtype)
        return onnx.helper.make_tensor_value_info(name, dtype, value.shape)
