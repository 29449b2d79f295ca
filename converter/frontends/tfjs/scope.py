"""Converts the nodes of a TensorFlow graph on demand, each once and after its inputs."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.frontends.tfjs.artifacts import Weights
from nnconv.converter.frontends.tfjs.blocks import control
from nnconv.converter.frontends.tfjs.blocks.values import Complex, TensorList, Value
from nnconv.converter.frontends.tfjs.graph_def import Function, Ref, TfNode, UnconvertibleError
from nnconv.converter.frontends.tfjs.interface import converting
from nnconv.converter.frontends.tfjs.topology import Topology, in_order
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.graph import Operand

_DEEPEST_NESTING = 24
_FUNCTION_ATTRIBUTES = ("then_branch", "else_branch", "cond", "body")


@dataclass(frozen=True)
class Scope:
    """The graph, one turn of a loop, one arm of a conditional, or one call of a function."""

    b: Builder
    weights: Weights
    converters: Mapping[str, Callable[..., Any]]
    functions: Mapping[str, Function]
    topology: Topology
    values: ChainMap[str, Mapping[int, Value]]
    depth: int = 0

    def run(self, refs: Sequence[Ref]) -> list[Value]:
        for ref in in_order(refs, self._needs, self._has):
            node = self.topology[ref.node]
            with converting(self.b, "node", node.name, node.op):
                self._store(node, self._convert(node), ref)
        return list(map(self._value, refs))

    def missing(self, refs: Iterable[Ref], given: Iterable[Ref]) -> Iterator[tuple[str, str]]:
        """The operator and name of each node without a converter that `refs` may depend on."""
        nodes = list(self.topology.upstream(refs, set(given).__contains__))
        unseen = dict(self.functions)
        for node in nodes:
            if not self._converts(node):
                yield node.op, node.name
            for attribute in _FUNCTION_ATTRIBUTES:
                if function := unseen.pop(str(node.get(attribute, "")), None):
                    nodes += _needed_in(function)

    def _converts(self, node: TfNode) -> bool:
        return node.op in self.converters or node.op in _STRUCTURAL

    def _position(self, ref: Ref) -> int:
        node = self.topology.nodes.get(ref.node)
        return node.position(ref) if node and ref.argument else ref.output

    def _value(self, ref: Ref) -> Value:
        return self.values[ref.node][self._position(ref)]

    def _has(self, ref: Ref) -> bool:
        return self._position(ref) in self.values.get(ref.node, ())

    def _needs(self, ref: Ref) -> Sequence[Ref]:
        node = self.topology[ref.node]
        if not self._converts(node):
            raise UnconvertibleError(f"the operator {quoted(node.op)} is not supported")
        if node.op not in ("Exit", "Merge"):
            return node.sources
        with converting(self.b, "node", node.name, node.op):
            if node.op == "Exit":
                return self.topology.frames[node.name].entries
            if node.name in self.topology.frames:
                raise InputError("the inside of a loop cannot be reached from outside it")
            return self.topology.conditional(node).entries

    def _convert(self, node: TfNode) -> Any:
        if node.op in self.converters:
            return self.converters[node.op](self.b, node, *map(self._value, node.sources))
        return _STRUCTURAL[node.op](self, node)

    def _store(self, node: TfNode, result: Value | Sequence[Value], wanted: Ref) -> None:
        results = [result] if isinstance(result, Operand | Complex | TensorList) else result
        for position, x in enumerate(results):
            if isinstance(x, Operand) and not x.name:
                x.name = f"{node.name}:{position}" if position else node.name
        self.values[node.name] = {**dict(enumerate(results)), **self.values.get(node.name, {})}
        if not self._has(wanted):
            raise InputError(f"it has no output {self._position(wanted)}")

    def _inner(self, bound: Mapping[str, Value], topology: Topology | None = None) -> Scope:
        if self.depth == _DEEPEST_NESTING:
            raise InputError(f"control flow is nested past the limit of {_DEEPEST_NESTING} levels")
        self.b.spend()
        given: dict[str, Mapping[int, Value]] = {name: {0: x} for name, x in bound.items()}
        values = ChainMap(given) if topology else self.values.new_child(given)
        return replace(
            self, topology=topology or self.topology, values=values, depth=self.depth + 1
        )

    def _call(self, name: str, arguments: Sequence[Value]) -> list[Value]:
        if name not in self.functions:
            raise InputError(f"the library has no function named {quoted(name)}")
        function = self.functions[name]
        names = [argument.name for argument in function.signature.input_arg]
        scope = self._inner(dict(zip(names, arguments, strict=True)), Topology(function.node_def))
        return scope.run([Ref.parse(function.ret[x.name]) for x in function.signature.output_arg])

    def _constant(self, node: TfNode) -> Value:
        if self.weights.spec(node.name).dtype != "complex64":
            return self.weights.operand(node.name)
        data = self.weights.array(node.name)
        return Complex(self.b.constant(data.real.copy()), self.b.constant(data.imag.copy()))

    def _placeholder(self, node: TfNode) -> Value:
        if node.name not in self.values:
            raise InputError("the outputs depend on it, but it is not an input of the model")
        return self.values[node.name][0]

    def _if(self, node: TfNode) -> Sequence[Value]:
        condition, *arguments = self.run(node.sources)
        then = partial(self._call, node.get("then_branch"), arguments)
        otherwise = partial(self._call, node.get("else_branch"), arguments)
        return control.branch(self.b, condition, then, otherwise)

    def _while(self, node: TfNode) -> Sequence[Value]:
        return control.loop(
            self.b,
            lambda state: self._call(node.get("cond"), state)[0],
            partial(self._call, node.get("body")),
            self.run(node.sources),
        )

    def _merge(self, node: TfNode) -> Sequence[Value]:
        predicate, then, otherwise, _ = self.topology.conditional(node)
        return control.branch(
            self.b,
            self.run([predicate])[0],
            lambda: self._inner({}).run([then]),
            lambda: self._inner({}).run([otherwise]),
        )

    def _switch(self, node: TfNode) -> Sequence[Value]:
        # Only the arm that is taken is converted, or run, so both outputs can be the input.
        return self.run(node.sources[:1]) * 2

    def _exit(self, node: TfNode) -> Value:
        frame = self.topology.frames[node.name]
        merges, starts, nexts = zip(*frame.variables, strict=True)

        def turn(refs: Sequence[Any], state: Sequence[Value]) -> list[Value]:
            return self._inner(dict(zip(merges, state, strict=True))).run(refs)

        finals = control.loop(
            self.b,
            lambda state: turn([frame.condition], state)[0],
            partial(turn, nexts),
            self.run(starts),
        )
        for name, merge in frame.exits.items():
            self.values.setdefault(name, {0: finals[merges.index(merge)]})
        return self.values[node.name][0]


def _needed_in(function: Function) -> Iterator[TfNode]:
    arguments = {argument.name for argument in function.signature.input_arg}
    results = map(Ref.parse, function.ret.values())
    return Topology(function.node_def).upstream(results, lambda ref: ref.node in arguments)


_STRUCTURAL: dict[str, Callable[[Scope, TfNode], Value | Sequence[Value]]] = {
    "Const": Scope._constant,
    "Placeholder": Scope._placeholder,
    "If": Scope._if,
    "StatelessIf": Scope._if,
    "While": Scope._while,
    "StatelessWhile": Scope._while,
    "Merge": Scope._merge,
    "Switch": Scope._switch,
    "Exit": Scope._exit,
}
