"""An ONNX source, whose oracle is ONNX's reference evaluator or unoptimised ONNX Runtime."""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from functools import cache, cached_property, partial
from typing import Self

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from nnconv.converter.errors import NnconvError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import Shape, Symbol
from nnconv.converter.passes.matching import constant_of
from nnconv.validators.models.nudging import nudged_onnx, nudger
from nnconv.validators.models.onnx_reference import evaluate_onnx
from nnconv.validators.models.onnx_trace import OnnxTrace
from nnconv.validators.models.oracle import Oracle, Run, load_unoptimized
from nnconv.validators.models.precision import Precision, inner_first, path_precisions
from nnconv.validators.models.signature import Signature
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.models.tracing import RunOnnx, Trace, Values

_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial")


class OnnxModel(SourceModel):
    def __init__(self, model: ir.Model) -> None:
        self._model, self._graph = model, model.graph
        self._nudged: dict[ir.DataType, Run] = {}
        self.operator_counts = Counter(node.op_type for node in model.graph)
        self.output_types = {x.name or "": x.dtype for x in model.graph.outputs}
        nodes = model.graph.all_nodes()
        self.draws_random_numbers = any(x.op_type.startswith(_RANDOM_OPERATORS) for x in nodes)

    def signature(self, given: Container[str] | None = None) -> Signature:
        return {
            x.name or "": (x.dtype or ir.DataType.FLOAT, _shape_of(x))
            for x in self._graph.inputs
            if given is None or x.name in given or not x.is_initializer()
        }

    def output_shapes(self) -> dict[str, Shape | None]:
        return {x.name or "": _shape_of(x) for x in self._graph.outputs}

    def weights(self) -> list[ir.TensorProtocol]:
        values = (x for graph in self._model.graphs() for x in graph.initializers.values())
        return [x.const_value for x in values if x.const_value is not None]

    def has_weight(self, name: str, data: Array) -> bool:
        """Before IR version 4 every weight was listed as an input, and may have data."""
        weight = constant_of(self._graph.initializers.get(name))
        return weight is not None and np.array_equal(weight, data)

    def integer_range(self, name: str) -> tuple[int, int]:
        return 0, 2

    def pinned(self, inputs: Values) -> Self:
        if all(map(_is_static, self._graph.inputs)):
            return self
        model = self._model.clone()
        for x in model.graph.inputs:
            if not _is_static(x) and (data := inputs.get(x.name or "")) is not None:
                x.shape = ir.Shape(data.shape)
        return type(self)(ShapeInferencePass(strict_mode=False)(model).model)

    def for_lowering(self) -> ir.Model:
        return self._model.clone()

    def trace(self, inputs: Values, run: RunOnnx) -> Trace:
        return OnnxTrace(self._model, inputs, run)

    def evaluate(self, inputs: Values) -> dict[str, Array]:
        return evaluate_onnx(self._model, inputs)

    def oracles(self, inputs: Values, samples: int = 1) -> Iterator[Oracle]:
        """NumPy shares no kernel with any device, so it comes first unless it would be slow."""
        load = cache(partial(load_unoptimized, self._model))
        both = [*super().oracles(inputs), Oracle("oracle-ort", lambda given: load()(given))]
        return reversed(both) if self.is_slow_in_numpy(inputs, samples) else iter(both)

    def nudged_oracle(self, inputs: Values, device_type: ir.DataType) -> Callable[[], Values]:
        try:
            if device_type not in self._nudged:
                self._nudged[device_type] = load_unoptimized(nudged_onnx(self._model, device_type))
            return partial(self._nudged[device_type], inputs)
        except NnconvError:
            return partial(evaluate_onnx, self._model, inputs, nudger(device_type))

    @cached_property
    def output_precisions(self) -> dict[str, Precision]:
        outputs = {x.name or "": x for x in self._graph.outputs}
        return path_precisions(inner_first(self._graph), outputs)


def _is_static(x: ir.Value) -> bool:
    return x.shape is not None and x.shape.is_static()


def _shape_of(x: ir.Value) -> Shape | None:
    if x.shape is None:
        return None
    return tuple(
        dim if isinstance(dim, int) else Symbol.named(dim.value or f"{x.name}_{axis}")
        for axis, dim in enumerate(x.shape)
    )
