"""What a script's MLContext does: it holds tensors, and runs graphs on a device."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import onnx_ir as ir

from nnconv.converter.errors import InputError, quoted, require
from nnconv.converter.frontends import raw_data
from nnconv.converter.frontends.javascript import values
from nnconv.converter.frontends.javascript.builder import Builder
from nnconv.converter.frontends.javascript.engine import Engine, Handle, InvalidStateError
from nnconv.converter.frontends.javascript.support import support_limits
from nnconv.converter.graph import reference
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import shape_text, shapes_differ
from nnconv.converter.graph.graph import Graph, Operand
from nnconv.converter.graph.operator import Operator

type Run = Callable[[Mapping[str, Array]], Mapping[str, Array]]
type Load = Callable[[Graph], Run]


class Resource(Handle):
    """A context, or something that lasts no longer than its context."""

    def __init__(self, kind: str, context: Resource | None = None) -> None:
        self.kind = kind
        self.context = context or self
        self.destroyed = False

    def check(self, context: Resource | None = None) -> None:
        require(context in (None, self.context), f"the {self.kind} is from another MLContext")
        for resource in (self.context, self):
            if resource.destroyed:
                raise InvalidStateError(f"the {resource.kind} has been destroyed")


class ScriptTensor(Resource):
    def __init__(self, context: Resource, given: dict[str, Any], constant: bool = False) -> None:
        super().__init__("MLTensor", context)
        self.desc = values.descriptor(given)
        self.readable = bool(given.get("readable")) and not constant
        self.writable = bool(given.get("writable")) and not constant
        self.constant = constant
        self.content: ir.TensorProtocol | None = None
        raw_data.sizes_of(self.desc)

    def tensor(self) -> ir.TensorProtocol:
        if self.content is None:
            self.content = raw_data.tensor_of(self.desc, bytes(raw_data.byte_length(self.desc)))
        return self.content

    def described(self) -> dict[str, object]:
        usage = {"readable": self.readable, "writable": self.writable, "constant": self.constant}
        return {"handle": self, **values.described(self.desc), **usage}


class ScriptGraph(Resource):
    def __init__(self, context: Resource, graph: Graph) -> None:
        super().__init__("MLGraph", context)
        self.graph = graph


class WebNN:
    """The methods behind `navigator.ml`. Until `use` names a device, the reference computes."""

    def __init__(self, engine: Engine, operators: Mapping[str, Operator]) -> None:
        self.built: list[Graph] = []
        self.touched_graph = False
        """Whether anything was built or run since `use`."""
        self._engine = engine
        self._operators = operators
        self._load: Load | None = None
        self._contexts: dict[Builder, Resource] = {}
        self._last_results: dict[object, Mapping[str, Array]] = {}
        engine.methods.update(
            {
                "operators": lambda: list(operators),
                "opSupportLimits": partial(support_limits, operators),
                "createContext": self._create_context,
                "createBuilder": self._create_builder,
                "input": Builder.input,
                "constant": self._constant,
                "scalar": Builder.scalar,
                "tensorConstant": self._tensor_constant,
                "call": Builder.call,
                "build": self._build,
                "createTensor": self._create_tensor,
                "createConstantTensor": self._create_constant_tensor,
                "writeTensor": self._write_tensor,
                "readTensor": self._read_tensor,
                "dispatch": self._dispatch,
                "check": Resource.check,
                "destroy": lambda resource: setattr(resource, "destroyed", True),
            }
        )

    def use(self, load: Load | None) -> None:
        self._load, self.touched_graph = load and cache(load), False
        self.built = []

    def execute(self, graph: Graph, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        self.touched_graph = True
        if self._load is None:
            return self._evaluate(graph, inputs)
        with self._engine.off_the_clock():
            return self._load(graph)(inputs)

    def is_building(self) -> bool:
        """Whether some builder has been started on, and has not built its graph."""
        return any(not builder.graph.outputs for builder in self._contexts)

    def _evaluate(self, graph: Graph, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        """Scripts time their models in a loop, which the reference is too slow to follow."""
        key = (graph, *((name, x.shape, x.tobytes()) for name, x in inputs.items()))
        if key not in self._last_results:
            self._last_results = {key: reference.evaluate(graph, inputs)}
        return self._last_results[key]

    def _create_context(self, options: dict[str, Any] | None) -> Resource:
        choices = {
            "deviceType": ("cpu", "gpu", "npu"),
            "powerPreference": ("default", "high-performance", "low-power"),
        }
        for key, allowed in choices.items():
            given = (options or {}).get(key, allowed[0])
            require(given in allowed, f"{key} must be one of: {', '.join(allowed)}")
        return Resource("MLContext")

    def _create_builder(self, context: Resource) -> Builder:
        require(isinstance(context, Resource), "MLGraphBuilder needs an MLContext")
        context.check()
        self.touched_graph = True
        self._contexts[builder := Builder(self._operators, context.check)] = context
        return builder

    def _constant(self, builder: Builder, given: object, data: bytearray, view: str) -> object:
        builder.check_open()
        values.check_view(desc := values.descriptor(given), view)
        self._engine.hold(len(data))
        return builder.constant(raw_data.tensor_of(desc, data))

    def _tensor_constant(self, builder: Builder, tensor: ScriptTensor) -> object:
        require(tensor.context is self._contexts[builder], "the MLTensor is from another MLContext")
        require(tensor.constant, "the MLTensor does not come from createConstantTensor()")
        require(not tensor.destroyed, "the MLTensor has been destroyed")
        return builder.constant(tensor.tensor())

    def _build(self, builder: Builder, outputs: dict[str, object]) -> ScriptGraph:
        self.built.append(graph := builder.build(outputs))
        if self._load is not None:
            with self._engine.off_the_clock():
                self._load(graph)
        return ScriptGraph(self._contexts[builder], graph)

    def _create_tensor(self, context: Resource, given: dict[str, Any]) -> object:
        context.check()
        tensor = ScriptTensor(context, given)
        self._engine.hold(raw_data.byte_length(tensor.desc))
        return tensor.described()

    def _create_constant_tensor(
        self, context: Resource, given: dict[str, Any], data: bytearray
    ) -> object:
        context.check()
        tensor = ScriptTensor(context, given, constant=True)
        self._engine.hold(len(data))
        tensor.content = raw_data.tensor_of(tensor.desc, data)
        return tensor.described()

    def _write_tensor(self, context: Resource, tensor: ScriptTensor, data: bytearray) -> None:
        tensor.check(context)
        require(tensor.writable, "the MLTensor was not created with writable: true")
        tensor.content = raw_data.tensor_of(tensor.desc, data)

    def _read_tensor(self, context: Resource, tensor: ScriptTensor) -> bytes:
        tensor.check(context)
        require(tensor.readable, "the MLTensor was not created with readable: true")
        return tensor.tensor().tobytes()

    def _dispatch(
        self,
        context: Resource,
        built: ScriptGraph,
        inputs: dict[str, ScriptTensor],
        outputs: dict[str, ScriptTensor],
    ) -> None:
        built.check(context)
        _check_tensors("input", built.graph.inputs, inputs, context)
        _check_tensors("output", built.graph.outputs, outputs, context)
        written = [*outputs.values()]
        distinct = len({*written}) == len(written) and {*written}.isdisjoint(inputs.values())
        require(distinct, "an output's MLTensor is also given for another input or output")
        results = self.execute(built.graph, {k: x.tensor().numpy() for k, x in inputs.items()})
        for name, tensor in outputs.items():
            result = results[name]
            if result.dtype != tensor.desc.dtype.numpy() or result.shape != tensor.desc.shape:
                got = f"{result.dtype}{shape_text(result.shape)}"
                raise InputError(f"the output {quoted(name)} came out as {got}, not {tensor.desc}")
            tensor.content = ir.Tensor(result.copy())


def _check_tensors(
    kind: str, wanted: Mapping[str, Operand], given: Mapping[str, object], context: Resource
) -> None:
    if wanted.keys() != given.keys():
        names = ", ".join(map(quoted, wanted)) or "none"
        raise InputError(f"dispatch() needs exactly the graph's {kind}s: {names}")
    for name, tensor in given.items():
        place = f"the {kind} {quoted(name)}"
        if not isinstance(tensor, ScriptTensor) or tensor.constant or tensor.destroyed:
            raise InputError(f"{place} must be an MLTensor that is neither constant nor destroyed")
        tensor.check(context)
        desc = wanted[name].desc
        if tensor.desc.dtype != desc.dtype or shapes_differ(tensor.desc.shape, desc.shape):
            raise InputError(f"{place} is {desc}, but its MLTensor is {tensor.desc}")
