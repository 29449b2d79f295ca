"""The steps of an ONNX model: its nodes."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from nnconv.converter.passes.cleanup.constant_folding import fold_constants
from nnconv.converter.passes.framework import OLDEST_OPTIMIZED_OPSET, Context
from nnconv.converter.passes.opset_upgrade import emitter_for
from nnconv.converter.source import Model
from nnconv.validators.measurements import Layer
from nnconv.validators.models.precision import bodies
from nnconv.validators.models.tracing import RunOnnx, Step, Tensor, Trace, Values, forced


class OnnxTrace(Trace):
    """`run` is the oracle, which stands in for the reference."""

    def __init__(self, model: ir.Model, inputs: Values, run: RunOnnx) -> None:
        model = _with_ranks(model, inputs)
        self._model, self._inputs, self._run = model, inputs, run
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
                variable = [x for x in read if x in inputs or x not in graph.initializers]
                steps.append(Step(Layer(index, node.op_type, node.name or ""), variable, outputs))
        self.steps = steps[::-1]
        self._nodes.reverse()
        self.results = {y.name: y.name for y in graph.outputs if y.name}
        self.tensors = {
            name: Tensor.of(x.type.dtype, x.shape)
            for step in self.steps
            for name in step.outputs
            if isinstance((x := self._values[name]).type, ir.TensorType) and x.shape is not None
        }

    @cached_property
    def truth(self) -> Values:
        inputs, outputs = self._inputs, [*dict.fromkeys([*self.results, *self.tensors])]
        exposed = self._model_of(range(len(self.steps)), [*inputs], outputs, inputs)
        return {**inputs, **self._run(exposed, inputs)}

    def part(self, chosen: Collection[int], *, dynamic: bool = False) -> ir.Model:
        inputs, outputs = self.boundary(chosen)
        pinned = (x for x in inputs + outputs if not dynamic or self._values[x].shape is None)
        model = self._model_of(chosen, inputs, outputs, {x: self.truth[x] for x in pinned})
        return ShapeInferencePass(strict_mode=False)(model).model

    def device_part(self, chosen: Collection[int], *, dynamic: bool) -> ir.Model:
        model = self.part(chosen, dynamic=dynamic)
        varying = {*self._inputs, *(x for i in self.data_steps for x in self.steps[i].outputs)}
        for x in [] if dynamic else [x for x in model.graph.inputs if x.name not in varying]:
            model.graph.inputs.remove(x)
            x.const_value = ir.tensor(self.truth[x.name or ""], name=x.name)
            model.graph.register_initializer(x)
        return ShapeInferencePass(strict_mode=False)(model).model

    def exposing(self, names: Iterable[str]) -> ir.Model:
        model = self._model.clone()
        values = ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)
        model.graph.outputs.extend(values[name] for name in names if name not in self.results)
        return model

    def rewired(self, chosen: Collection[int], given: Values, outputs: Sequence[str]) -> ir.Model:
        model = self._model_of(chosen, self.boundary(chosen)[0], outputs, given)
        for x in [x for node in model.graph for x in node.outputs]:
            if (data := given.get(name := forced(x.name or ""))) is not None:
                model.graph.inputs.append(stand_in := ir.val(name, x.dtype, data.shape))
                for reader, index in tuple(x.uses()):
                    reader.replace_input_with(index, stand_in)
        return model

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
        self, chosen: Collection[int], inputs: Sequence[str], outputs: Sequence[str], known: Values
    ) -> ir.Model:
        """Inputs and outputs that are `known` get the shapes of that data."""
        nodes = [self._nodes[i] for i in sorted(chosen)]
        weights = self._model.graph.initializers
        constants = {*outputs, *(name for _, read in nodes for name in read)} & weights.keys() - {
            *inputs
        }
        # Through protobuf, which copies nodes and subgraphs; the weights are only referred to.
        proto = onnx.helper.make_graph(
            [ir.serde.serialize_node(node) for node, _ in nodes],
            "part",
            [self._described(name, known) for name in [*inputs, *sorted(constants)]],
            [self._described(name, known) for name in outputs],
        )
        graph = ir.serde.deserialize_graph(proto)
        graph.opset_imports.update(self._model.opset_imports)
        for x in graph.inputs[len(inputs) :]:
            graph.inputs.remove(x)
            x.const_value = weights[x.name or ""].const_value
            graph.register_initializer(x)
        for x in (x for node in graph for x in node.outputs if x.name and x.type is None):
            x.type = self._values[x.name or ""].type
        return ir.Model(graph, ir_version=self._model.ir_version)

    def _described(self, name: str, known: Values) -> onnx.ValueInfoProto:
        if (value := known.get(name)) is None:
            return ir.serde.serialize_value(self._values[name])
        dtype = ir.DataType.from_numpy(value.dtype)
        return onnx.helper.make_tensor_value_info(name, dtype, value.shape)


def _with_ranks(model: ir.Model, inputs: Values) -> ir.Model:
    """An output has to declare its rank, which ONNX does not infer through a computed shape."""
    unranked = {x.name for node in model.graph for x in node.outputs if x.shape is None}
    if not unranked or model.opset_imports.get("", 0) < OLDEST_OPTIMIZED_OPSET:
        return model
    model, folded = model.clone(), model.clone()
    is_static = all(x.shape is not None and x.shape.is_static() for x in model.graph.inputs)
    for x in folded.graph.inputs:
        if (data := inputs.get(x.name or "")) is not None:
            x.shape = ir.Shape(data.shape)
    results = {x.name: x for node in folded.graph for x in node.outputs}
    fold_constants(Context(emitter_for(ShapeInferencePass(strict_mode=False)(folded).model)))
    for x in (x for node in model.graph for x in node.outputs if x.name in unranked):
        if (shape := results[x.name].shape) is not None:
            x.shape = ir.Shape([n if is_static and isinstance(n, int) else None for n in shape])
    return model
