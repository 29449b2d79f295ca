"""The steps of a WebNN or TensorFlow.js source."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from nnconv.converter.frontends.webnn_json_writer import OperandNames
from nnconv.converter.graph.dims import Symbol
from nnconv.converter.graph.extraction import extract
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.reference import evaluate, trace
from nnconv.converter.source import Model
from nnconv.validators.measurements import Layer
from nnconv.validators.models.tracing import Step, Tensor, Trace, Values, forced


class GraphTrace(Trace):
    def __init__(self, graph: Graph, inputs: Values) -> None:
        self._graph, self._inputs = graph, inputs
        self._names = names = OperandNames(graph)
        self._nodes = graph.live_nodes()
        self.steps = [
            Step(
                Layer(node.index, node.operator.name, node.label),
                [names[x] for x in node.inputs if x and x.constant is None],
                [names[x] for x in node.outputs],
            )
            for node in self._nodes
        ]
        self.results = {output: names[x] for output, x in graph.outputs.items()}
        self.tensors = {
            names[x]: Tensor.of(x.dtype, x.shape) for node in self._nodes for x in node.outputs
        }
        self._operands = {name: x for x, name in names.items()}

    @cached_property
    def truth(self) -> Values:
        names, outputs = self._names, self._graph.outputs.values()
        computed = {names[x]: value for x, value in trace(self._graph, self._inputs)}
        return computed | {names[x]: x.constant.numpy() for x in outputs if x.constant is not None}

    def part(self, chosen: Collection[int], *, dynamic: bool = False) -> Graph:
        inputs, outputs = (
            {name: self._operands[name] for name in side} for side in self.boundary(chosen)
        )
        unpinned = {*chosen, None} if dynamic else {*chosen}
        sizes = {name: size for name, (size, step) in self._sizes.items() if step not in unpinned}
        return extract(self._graph, inputs, outputs, sizes)

    def exposing(self, names: Iterable[str]) -> Graph:
        outputs = self._graph.outputs | {name: self._operands[name] for name in names}
        return extract(self._graph, self._graph.inputs, outputs)

    def rewired(self, chosen: Collection[int], given: Values, outputs: Sequence[str]) -> Graph:
        part, operands = Graph(self._graph.operators, self._graph.contract), self._operands
        read = {operands[x]: part.input(x, operands[x].desc) for x in self.boundary(chosen)[0]}
        made = {}
        for node in (self._nodes[i] for i in sorted(chosen)):
            inputs = [x and read.get(x, x) for x in node.inputs]
            copy = part.append(node.index, node.operator, node.options, inputs, node.label)
            for original, result in zip(node.outputs, copy.outputs, strict=True):
                made[name := self._names[original]] = result
                is_forced = forced(name) in given
                read[original] = part.input(forced(name), result.desc) if is_forced else result
        for name in outputs:
            part.output(name, made[name])
        return part

    def reference(self, part: Model, inputs: Values) -> Values:
        assert isinstance(part, Graph)
        return evaluate(part, inputs)

    @cached_property
    def _sizes(self) -> dict[str, tuple[int, int | None]]:
        """Each named dimension's size, and the step that decides it, unless an input does."""
        sizes: dict[str, tuple[int, int | None]] = {}
        makers = {name: i for i, step in enumerate(self.steps) for name in step.outputs}
        for name, value in self.truth.items():
            for dim, size in zip(self._operands[name].shape, value.shape, strict=True):
                if isinstance(dim, Symbol) and dim.name:
                    sizes.setdefault(dim.name, (size, makers.get(name)))
        return sizes
