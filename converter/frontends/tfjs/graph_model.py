"""Graph models: which nodes are the inputs and the outputs, and what they are called."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import partial

from onnx_ir import DataType

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.frontends.document import checked
from nnconv.converter.frontends.tfjs import interface
from nnconv.converter.frontends.tfjs.artifacts import Artifacts, Weights
from nnconv.converter.frontends.tfjs.blocks.values import Value
from nnconv.converter.frontends.tfjs.graph_def import GraphDef, Ref, Signature, UnconvertibleError
from nnconv.converter.frontends.tfjs.interface import Declared
from nnconv.converter.frontends.tfjs.operators import OPERATORS
from nnconv.converter.frontends.tfjs.scope import Scope
from nnconv.converter.frontends.tfjs.topology import Topology
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.graph.graph import Graph, Operand
from nnconv.converter.source import Reading

_WITHOUT_RESULT = {"Assert", "NoOp"}
_TYPE_ATTRIBUTES = ("DstT", "out_type", "dtype", "T")
_LEFT_BY_FREEZING = "unused_control_flow_input"


def convert(artifacts: Artifacts, weights: Weights, reading: Reading) -> Graph:
    model = GraphModel(artifacts, weights, reading)
    cuts = {name: model.find(name) for name in reading.settings.inputs}
    outputs = {name: model.find(name) for name in reading.settings.outputs} or model.outputs()
    b, results = model.trace(cuts, list(outputs.values()))
    for name, result in zip(outputs, results, strict=True):
        interface.declare_output(b, name, result)
    return b.graph


class GraphModel:
    def __init__(self, artifacts: Artifacts, weights: Weights, reading: Reading) -> None:
        graph = checked(artifacts.model_topology, GraphDef)
        signature = (artifacts.user_defined_metadata or {}).get("signature") or artifacts.signature
        self.signature = checked(signature or {}, Signature)
        self.topology = Topology(graph.node)
        self.functions = (
            {f.signature.name: f for f in graph.library.function} if graph.library else {}
        )
        self.weights = weights
        self.reading = reading

    def find(self, name: str) -> Ref:
        """The output of a node that a user means, by the node's name or a key of the signature."""
        entry = self.signature.outputs.get(name) or self.signature.inputs.get(name)
        ref = Ref.parse(entry.name if entry else name)
        return ref._replace(node=self.topology[ref.node].name)

    def outputs(self) -> dict[str, Ref]:
        """Those of the signature or, without one, the nodes that nothing reads."""
        listed = {key: Ref.parse(entry.name) for key, entry in self.signature.outputs.items()}
        if listed:
            return {key: ref for key, ref in listed.items() if ref.node in self.topology.nodes}
        nodes = self.topology.nodes.values()
        read = {Ref.parse(text).node for node in nodes for text in node.input}
        ends = (node for node in nodes if node.name not in read and node.op not in _WITHOUT_RESULT)
        return {node.name: Ref(node.name) for node in ends if node.op != "Placeholder"}

    def trace(self, cuts: Mapping[str, Ref], outputs: Sequence[Ref]) -> tuple[Builder, list[Value]]:
        """Convert what lies between the inputs, or the cuts, and the outputs."""
        b = Builder(self.reading.extensions.operators, "tfjs")
        inputs = self._inputs(cuts, outputs)
        values: ChainMap[str, Mapping[int, Value]] = ChainMap()
        converters = {**OPERATORS, **self.reading.extensions.tfjs_operators}
        scope = Scope(b, self.weights, converters, self.functions, self.topology, values)
        try:
            declared = {name: self._declared(name, ref) for name, ref in inputs.items()}
            operands = interface.declare_inputs(b, declared, self.reading, one_batch=False)
            for name, ref in inputs.items():
                values[ref.node] = {**values.get(ref.node, {}), ref.output: operands[name]}
            return b, scope.run(outputs)
        except UnconvertibleError:
            # Only now, because an arm that is never taken may hold anything.
            if missing := list(scope.missing(outputs, inputs.values())):
                raise interface.unsupported("operator", missing, "TFJS_OPERATORS") from None
            raise

    def _inputs(self, cuts: Mapping[str, Ref], outputs: Sequence[Ref]) -> dict[str, Ref]:
        entries = (entry for entry in self.signature.inputs.values() if entry.resource_id is None)
        nodes = (self.topology.nodes.get(Ref.parse(entry.name).node) for entry in entries)
        listed = [node.name for node in nodes if node and node.op.startswith("Placeholder")]
        placeholders = [
            node.name
            for node in self.topology.nodes.values()
            if node.op == "Placeholder" and not node.name.startswith(_LEFT_BY_FREEZING)
        ]
        needed = {
            node.name for node in self.topology.upstream(outputs, {*cuts.values()}.__contains__)
        }
        if not (self.reading.settings.inputs or self.reading.settings.outputs):
            needed.update(listed or placeholders)
        return {**cuts} | {name: Ref(name) for name in (*listed, *placeholders) if name in needed}

    def _declared(self, name: str, ref: Ref) -> Declared:
        node = self.topology[ref.node]
        with interface.expecting(f"the input {quoted(name)} is not valid"):
            types = (node.get(key) for key in _TYPE_ATTRIBUTES if key in node.attr)
            dtype = checked(next(types, FLOAT32), DataType)
            shape = node.get("shape", None)
        if node.op.startswith("Placeholder"):
            return Declared(dtype, None if shape is None else checked(shape, list[int | None]))
        return interface.declare_cut(name, self.reading, partial(self._tensor, ref), dtype)

    def _tensor(self, ref: Ref) -> Operand:
        _, (x,) = self.trace({}, [ref])
        if not isinstance(x, Operand):
            raise InputError("it is not a tensor of real numbers")
        return x
