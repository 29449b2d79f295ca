"""What a script's MLGraphBuilder does."""

import warnings
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import msgspec
import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, NnconvError, quoted, require
from nnconv.converter.frontends.javascript.engine import Handle, InvalidStateError
from nnconv.converter.frontends.javascript.values import described, descriptor, whole, within_limits
from nnconv.converter.graph import call
from nnconv.converter.graph.datatypes import data_type
from nnconv.converter.graph.dims import Dims, Symbol
from nnconv.converter.graph.graph import Graph, Operand
from nnconv.converter.graph.operator import Operator, Options


class ScriptOperand(Handle):
    def __init__(self, builder: Builder, operand: Operand) -> None:
        self.builder = builder
        self.operand = operand


class Builder(Handle):
    """Adds a script's calls to a graph. It is spent once it has built that graph."""

    def __init__(
        self, operators: Mapping[str, Operator], check_context: Callable[[], None]
    ) -> None:
        self.graph = Graph(operators)
        self._check_context = check_context
        self._inputs: list[Operand] = []
        self._computed: dict[str, Symbol] = {}
        """The dimensions that the script has seen as their formulas, and may pass back."""

    def check_open(self) -> None:
        self._check_context()
        if self.graph.outputs:
            raise InvalidStateError("this MLGraphBuilder has already built its graph")

    def input(self, name: str, given: object) -> dict[str, object]:
        self.check_open()
        require(name, "an input has an empty name")
        self._inputs.append(Operand(descriptor(given), name))
        return self._result(self._inputs[-1])

    def constant(self, tensor: ir.TensorProtocol) -> dict[str, object]:
        self.check_open()
        return self._result(self.graph.constant(tensor))

    def scalar(self, type_name: str, value: float) -> dict[str, object]:
        """The specification's cast: floats round, and integers saturate."""
        dtype = data_type(type_name)
        if dtype.is_integer():
            value = 0 if value != value else int(min(max(value, dtype.min), dtype.max))
        with np.errstate(over="ignore"):
            return self.constant(ir.Tensor(np.array(value, dtype.numpy())))

    def call(self, name: str, given: list[Any]) -> object:
        self.check_open()
        operator = self.graph.operator(name)
        arguments = _as_webidl(operator, given)
        if self._computed:
            arguments = list(map(self._with_formulas, arguments))
        label = arguments[-1].get("label", "")
        try:
            results = call.call(self.graph, name, arguments, self._own)
            for result in results:
                within_limits(result.desc)
        except NnconvError as error:
            # WPT looks for the label in brackets, where browsers put it.
            raise error.at(f"[{label}]") if label else error from None
        for result in results[:1]:
            result.name = label
        return list(map(self._result, results)) if operator.multiple else self._result(results[0])

    def build(self, named: Mapping[str, object]) -> Graph:
        """The graph of these outputs, with the inputs that they depend on."""
        self.check_open()
        require(named, "build() was given no outputs")
        built = Graph(self.graph.operators)
        built.nodes = self.graph.nodes
        for name, given in named.items():
            built.output(name, x := self._own(given))
            if x.constant is not None or x in self._inputs:
                cause = f"the output {quoted(name)} is an input or a constant"
                raise InputError(cause, "pass it through identity()")
        used = {x for node in built.live_nodes() for x in node.inputs}
        for x in filter(used.__contains__, self._inputs):
            built.input(x.name, x.desc)
            built.inputs[x.name] = x
        self.graph = built
        return built

    def _own(self, given: object) -> Operand:
        if not isinstance(given, ScriptOperand):
            kind = "undefined" if given is None else quoted(str(given)[:40])
            raise InputError(f"{kind} is not an MLOperand")
        require(given.builder is self, "an operand comes from another MLGraphBuilder")
        return given.operand

    def _with_formulas(self, value: Any) -> Any:
        """An argument, with the dimensions that the strings in its lists stand for."""
        if isinstance(value, dict):
            return {key: self._with_formulas(item) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        return [self._computed.get(x, x) if isinstance(x, str) else x for x in value]

    def _result(self, operand: Operand) -> dict[str, object]:
        for dim in operand.shape:
            if isinstance(dim, Symbol) and not dim.name:
                self._computed[str(dim)] = dim
        return {"handle": ScriptOperand(self, operand), **described(operand.desc)}


def _as_webidl(operator: Operator, given: list[Any]) -> list[Any]:
    """A call's arguments as a browser takes them, ending in the options."""
    required = sum(not p.optional for p in operator.operands)
    count = required + len(operator.arguments)
    # Older calls leave out an argument that has since become positional, such as softmax's axis.
    found = (i for i in range(required, count) if i >= len(given) or isinstance(given[i], dict))
    end = next(found, count)
    options = given[end] if end < len(given) and given[end] is not None else {}
    if not isinstance(options, dict):
        raise InputError(f"argument {end + 1} of {operator.name}() must be an object of options")

    casts = _casts(operator.options)
    others: dict[str, Callable[[Any], object]] = {"label": str}
    others |= {p.name: _same for p in operator.operands if p.optional}
    taken = {}
    for key, value in options.items():
        if cast := casts.get(operator.aliases.get(key, key)) or others.get(key):
            taken[key] = cast(value)
        else:
            text = f"{operator.name}() has no option {quoted(key)}: it is ignored, as in a browser"
            warnings.warn(text, stacklevel=1)
    positional = zip(operator.arguments, given[required:end], strict=False)
    operands = [*given, *[None] * required][:required]
    return [*operands, *(casts[name](value) for name, value in positional), taken]


@cache
def _casts(options: type[Options]) -> dict[str, Callable[[Any], object]]:
    info = msgspec.inspect.type_info(options)
    assert isinstance(info, msgspec.inspect.StructType)
    return {field.encode_name: _cast(field.type) for field in info.fields}


def _cast(kind: msgspec.inspect.Type) -> Callable[[Any], object]:
    """JavaScript has only doubles: WebIDL drops the fraction where an integer belongs."""
    leaves, pending = set(), [kind]
    while pending:
        kind = pending.pop()
        inner = [*getattr(kind, "types", ()), *getattr(kind, "item_types", ())]
        inner += [kind.item_type] if hasattr(kind, "item_type") else []
        pending += inner
        leaves.add(getattr(kind, "cls", type(kind)))
    if msgspec.inspect.BoolType in leaves:
        return bool
    takes_integers = leaves & {msgspec.inspect.IntType, Dims}
    return whole if takes_integers and msgspec.inspect.FloatType not in leaves else _same


def _same(value: object) -> object:
    return value
