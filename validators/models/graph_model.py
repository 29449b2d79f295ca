"""A WebNN or TensorFlow.js source, whose oracle is its operators' NumPy references."""

from collections import Counter
from collections.abc import Callable, Container
from functools import cached_property, partial
from typing import Self

import onnx_ir as ir

from nnconv.converter.graph import reference
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import Shape
from nnconv.converter.graph.extraction import pin
from nnconv.converter.graph.graph import Graph
from nnconv.validators.models.graph_trace import GraphTrace
from nnconv.validators.models.nudging import nudged_graph
from nnconv.validators.models.precision import Precision, path_precisions
from nnconv.validators.models.signature import Signature, bind_sizes
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.models.tracing import RunOnnx, Trace, Values


class GraphModel(SourceModel):
    graph: Graph
    _last_pinned: tuple[dict[str, int], Self] | None = None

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
        if not (sizes := bind_sizes(self.signature(), inputs)):
            return self
        if self._last_pinned is None or self._last_pinned[0] != sizes:
            self._last_pinned = sizes, type(self)(pin(self.graph, sizes))
        return self._last_pinned[1]

    for_judging = pinned  # an operator's budget may depend on its sizes

    def for_lowering(self) -> Graph:
        return self.graph

    def trace(self, inputs: Values, run: RunOnnx) -> Trace:
        return GraphTrace(self.graph, inputs)

    def evaluate(self, inputs: Values) -> dict[str, Array]:
        return reference.evaluate(self.graph, inputs)

    def nudged_oracle(self, inputs: Values, device_type: ir.DataType) -> Callable[[], Values]:
        return partial(reference.evaluate, nudged_graph(self.graph, device_type), inputs)

    @cached_property
    def output_precisions(self) -> dict[str, Precision]:
        return path_precisions(self.graph.nodes, self.graph.outputs)
