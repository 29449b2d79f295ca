"""The one graph that every frontend builds: WebNN operators, checked, with known shapes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, final

import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, NnconvError, blamed_on, did_you_mean, quoted
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Shape
from nnconv.converter.graph.operator import Operator, Options
from nnconv.converter.limits import MAX_OPERATORS

type Contract = Literal["webnn", "tfjs"]
"""Whose accuracy rule a graph's ONNX form has to meet."""


@final
@dataclass(slots=True, eq=False)
class Operand:
    """A tensor in a graph: an input, a constant, or an operator's result."""

    desc: Desc
    name: str = ""
    constant: ir.TensorProtocol | None = None

    @property
    def dtype(self) -> ir.DataType:
        return self.desc.dtype

    @property
    def shape(self) -> Shape:
        return self.desc.shape

    @property
    def rank(self) -> int:
        return self.desc.rank


@dataclass(slots=True, eq=False)
class Node:
    """One use of an operator. `index` is its place in the source."""

    index: int
    operator: Operator
    options: Options
    inputs: Sequence[Operand | None]
    outputs: Sequence[Operand]
    label: str = ""

    def __str__(self) -> str:
        return operator_place(self.index, self.operator.name, self.label)


def operator_place(index: int, name: str, label: str = "") -> str:
    """How messages refer to an operator."""
    return f"operator {index} ({name}{f', label {quoted(label)}' if label else ''})"


class Graph:
    """Nodes in the order that they run. Each is checked as it is added."""

    def __init__(self, operators: Mapping[str, Operator], contract: Contract = "webnn") -> None:
        self.operators = operators
        self.contract = contract
        self.inputs: dict[str, Operand] = {}
        self.defaults: dict[str, Array] = {}
        """The data of each input that may be left out."""
        self.nodes: list[Node] = []
        self.outputs: dict[str, Operand] = {}

    def input(self, name: str, desc: Desc) -> Operand:
        _check_name(name, self.inputs, "input")
        operand = self.inputs[name] = Operand(desc.checked(), name)
        return operand

    def constant(self, data: Array | np.generic | ir.TensorProtocol, name: str = "") -> Operand:
        tensor = ir.Tensor(np.asarray(data)) if isinstance(data, np.ndarray | np.generic) else data
        return Operand(Desc(tensor.dtype, tuple(tensor.shape.numpy())).checked(), name, tensor)

    def output(self, name: str, operand: Operand) -> None:
        _check_name(name, self.outputs, "output")
        self.outputs[name] = operand

    def operator(self, name: str) -> Operator:
        if name not in self.operators:
            hint = did_you_mean(name, list(self.operators)) or "`nnconv ops` lists the operators"
            raise InputError(f"unknown operator {quoted(name)}", hint)
        return self.operators[name]

    def add(
        self, name: str, operands: Iterable[Operand | None], options: Mapping[str, Any]
    ) -> Sequence[Operand]:
        """Apply an operator and return its results.

        `options` is spelt as in WebNN, and may also hold `label`, the positional arguments
        and the optional operands.
        """
        rest = {key: value for key, value in options.items() if value is not None}
        label = rest.pop("label", "")
        try:
            operator = self.operator(name)
            inputs = list(operands)
            for parameter in operator.operands[len(inputs) :]:
                inputs.append(rest.pop(parameter.name, None))
            parsed = operator.parse_options(rest)
        except NnconvError as error:
            raise error.at(operator_place(len(self.nodes), name, label)) from None
        return self.append(len(self.nodes), operator, parsed, inputs, str(label)).outputs

    def call(self, name: str, /, *operands: Operand | None, **options: Any) -> Operand:
        """`add`, for an operator with one result: `graph.call("softmax", x, axis=1)`."""
        (result,) = self.add(name, operands, options)
        return result

    def append(
        self,
        index: int,
        operator: Operator,
        options: Options,
        inputs: Sequence[Operand | None],
        label: str,
    ) -> Node:
        """Add a node whose options are already parsed."""
        if len(self.nodes) >= MAX_OPERATORS:
            raise InputError(f"the graph is past the limit of {MAX_OPERATORS:,} operators")
        node = Node(index, operator, options, inputs, (), label)
        with blamed_on(node, "shape rule"):
            descs = [x and x.desc for x in inputs]
            if options.__struct_fields__:
                node.outputs = [*map(Operand, _results(operator, options, descs))]
            else:
                node.outputs = [*map(Operand, _results_without_options(operator, *descs))]
        self.nodes.append(node)
        return node

    def live_nodes(self) -> list[Node]:
        """The nodes that the outputs depend on."""
        return nodes_between(self.nodes, (), self.outputs.values())


def _results(operator: Operator, options: Options, descs: Sequence[Desc | None]) -> list[Desc]:
    return [desc.checked() for desc in operator.describe(options, descs)]


@lru_cache(maxsize=1024)
def _results_without_options(operator: Operator, *descs: Desc | None) -> list[Desc]:
    """Most operators of a graph are such, and meet the same few shapes."""
    return _results(operator, operator.options(), descs)


def nodes_between(
    nodes: Sequence[Node], sources: Iterable[Operand], results: Iterable[Operand]
) -> list[Node]:
    """The nodes needed to compute `results` when `sources` are given."""
    given = set(sources)
    needed: set[Operand | None] = {x for x in results if x not in given}
    live = []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            live.append(node)
            needed.update(x for x in node.inputs if x not in given)
    return live[::-1]


def _check_name(name: str, taken: Mapping[str, Operand], kind: str) -> None:
    if not name:
        raise InputError(f"an {kind} has an empty name")
    if name in taken:
        raise InputError(f"two {kind}s are named {quoted(name)}")
    if name.encode(errors="ignore").decode() != name:
        raise InputError(f"the {kind} name {quoted(name)} is not valid Unicode")
