"""A WebNN or TensorFlow.js source, whose oracle is its operators' NumPy references."""

import copy
from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, Self

import onnx_ir as ir

from nnconv.converter.graph import reference
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import Shape
from nnconv.converter.graph.extraction import pin
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.operator import Operator, Options
from nnconv.validators.models.nudging import nudged_graph
from nnconv.validators.models.precision import Precision, as_float16, path_precisions
from nnconv.validators.models.signature import Signature, bind_sizes
from nnconv.validators.models.source_model import RoundedResult, SourceModel
from nnconv.validators.models.tracing import GraphTrace, RunOnnx, Trace, Values


class GraphModel(SourceModel):
    graph: Graph

    def __init__(self, graph: Graph) -> None:
        self.graph, self.defaults = graph, graph.defaults
        self.operator_counts = Counter(node.operator.name for node in graph.nodes)
        self.output_types = {name: x.dtype for name, x in graph.outputs.items()}

    def signature(self, given: Container[str] | None = None) -> Signature:
        return {name: (x.dtype, x.shape) for name, x in self.graph.inputs.items()}

    def output_shapes(self) -> dict[str, Shape]:
        return {name: x.shape for name, x in self.graph.outputs.items()}

    def weights(self) -> list[ir.TensorProtocol]:
        operands = dict.fromkeys(x for node in self.graph.nodes for x in node.inputs)
        return [x.constant for x in operands if x and x.constant is not None]

    def integer_range(self, name: str) -> tuple[int, int]:
        """Dividing an integer by 0 has no defined result."""
        divisors = (node.inputs[1] for node in self.graph.nodes if node.operator.name == "div")
        return int(self.graph.inputs[name] in divisors), 8

    def pinned(self, inputs: Values) -> Self:
        return type(self)(pin(self.graph, bind_sizes(self.signature(), inputs)))

    for_judging = pinned  # an operator's budget may depend on its sizes

    def for_lowering(self) -> Graph:
        return self.graph

    def trace(self, inputs: Values, run: RunOnnx) -> Trace:
        return GraphTrace(self.graph, inputs)

    def evaluate(self, inputs: Values, *, in_float16: bool = False) -> dict[str, Array]:
        if not in_float16:
            return reference.evaluate(self.graph, inputs)
        return {k: as_float16(x) for k, x in reference.evaluate(self._rounding(), inputs).items()}

    def rounded_results(self, inputs: Values) -> Iterator[RoundedResult]:
        makers = {x: node for node in self.graph.nodes for x in node.outputs}
        traces = reference.trace(self.graph, inputs), reference.trace(self._rounding(), inputs)
        for (result, true), (_, rounded) in zip(*traces, strict=True):
            if node := makers.get(result):
                leaves = [x for x in node.inputs if x and x not in makers]
                given = [
                    inputs[x.name] if x.constant is None else x.constant.numpy() for x in leaves
                ]
                yield RoundedResult(str(node), true, rounded, given)

    def nudged_oracle(self, inputs: Values, device_type: ir.DataType) -> Callable[[], Values]:
        return partial(reference.evaluate, nudged_graph(self.graph, device_type), inputs)

    @cached_property
    def output_precisions(self) -> dict[str, Precision]:
        return path_precisions(self.graph.nodes, self.graph.outputs)

    def _rounding(self) -> Graph:
        """The same graph, of operators whose references round what they take and give."""
        graph = copy.copy(self.graph)
        graph.nodes = [replace(x, operator=_rounding_operator(x.operator)) for x in graph.nodes]
        return graph


@cache
def _rounding_operator(operator: Operator) -> Operator:
    def evaluate_rounded(options: Options, *arrays: Array | None) -> Any:
        result = operator.evaluate(options, *(x if x is None else as_float16(x) for x in arrays))
        return [*map(as_float16, result)] if operator.multiple else as_float16(result)

    return replace(operator, evaluate=evaluate_rounded)
