"""loop and branch, whose options hold graphs. A frontend builds them: no file can spell them.

A subgraph reads nothing from outside but its inputs, which are the operator's `inputs`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np
import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value, require


class Nested(Options, kw_only=True):
    shapes: list[api.Dims]
    """The shape of each result."""
    sizes: dict[str, int] = msgspec.field(default_factory=dict)
    """The named dimensions that are pinned outside the subgraphs."""

    def pinned(self, sizes: Mapping[str, int]) -> Self:
        return msgspec.structs.replace(self, sizes={**self.sizes, **sizes})

    def describe(self, graph: Any, inputs: Sequence[Desc], skipped: int = 0) -> list[Desc]:
        require(isinstance(graph, api.Graph), "it can come only from a TensorFlow.js model")
        require(len(graph.inputs) == len(inputs), "its subgraph takes other inputs")
        results = zip([*graph.outputs.values()][skipped:], self.shapes, strict=True)
        return [x.desc.with_shape(shape).pinned(self.sizes) for x, shape in results]

    def emit(self, op: Emitter, graph: api.Graph, inputs: Sequence[Value]) -> list[Value]:
        graph = api.pin(graph, self.sizes)
        return api.lower_nodes(op, graph, dict(zip(graph.inputs.values(), inputs, strict=True)))

    def run(self, graph: api.Graph, arrays: Sequence[Array]) -> list[Array]:
        pairs = zip(graph.inputs.items(), arrays, strict=True)
        inputs = {name: np.asarray(array, x.dtype.numpy()) for (name, x), array in pairs}
        return list(api.evaluate_graph(graph, inputs, self.sizes).values())


def _finish(op: Emitter, results: Sequence[Value]) -> None:
    """Each output of a subgraph has to be a value of its own, made inside it."""
    for x in results:
        is_own = x.producer() is not None and x.graph is op.graph and not x.is_graph_output()
        op.graph.outputs.append(x if is_own else op.Identity(x))


class Loop(Nested, kw_only=True):
    body: Any
    """Its first inputs are the variables. It returns whether to go on, and their next values."""


def infer_loop(o: Loop, condition: Desc, *inputs: Desc) -> list[Desc]:
    return o.describe(o.body, inputs, skipped=1)


def lower_loop(op: Emitter, o: Loop, condition: Value, *inputs: Value) -> list[Value]:
    count = len(o.shapes)
    variables = [x.desc.pinned(o.sizes) for x in o.body.inputs.values()][:count]
    descs = [Desc(api.INT64, ()), Desc(api.DataType.BOOL, ()), *variables]
    parameters = [Value(name=op.fresh_name("variable")) for _ in descs]
    with op.subgraph(parameters) as body:
        for parameter, desc in zip(parameters, descs, strict=True):
            op.describe(parameter, desc)
        goes_on, *results = o.emit(op, o.body, [*parameters[2:], *inputs[count:]])
        _finish(op, [op.cast(goes_on, api.DataType.BOOL), *results])
    starts = op.cast(condition, api.DataType.BOOL)
    return op.multi("Loop", count, None, starts, *inputs[:count], body=ir.AttrGraph("body", body))


def evaluate_loop(o: Loop, goes_on: Array, *inputs: Array) -> Sequence[Array]:
    variables: Sequence[Array] = inputs[: len(o.shapes)]
    while goes_on:
        goes_on, *variables = o.run(o.body, [*variables, *inputs[len(o.shapes) :]])
    return variables


class Branch(Nested, kw_only=True):
    then: Any
    otherwise: Any


def infer_branch(o: Branch, *inputs: Desc) -> list[Desc]:
    """The first input is the condition."""
    require(inputs[0] == Desc(api.UINT8, ()), f"the condition is {inputs[0]}, but must be uint8[]")
    o.describe(o.otherwise, inputs[1:])
    return o.describe(o.then, inputs[1:])


def lower_branch(op: Emitter, o: Branch, condition: Value, *inputs: Value) -> list[Value]:
    arms = {}
    for name, graph in (("then_branch", o.then), ("else_branch", o.otherwise)):
        with op.subgraph() as arm:
            _finish(op, o.emit(op, graph, inputs))
        arms[name] = ir.AttrGraph(name, arm)
    return op.multi("If", len(o.shapes), op.cast(condition, api.DataType.BOOL), **arms)


def evaluate_branch(o: Branch, condition: Array, *inputs: Array) -> list[Array]:
    return o.run(o.then if condition else o.otherwise, inputs)


OPERATORS = [
    Operator(
        "loop",
        Loop,
        infer_loop,
        lower_loop,
        evaluate_loop,
        types={"condition": (api.UINT8,), "inputs": api.NUMBERS},
        ranks={"condition": 0},
        multiple=True,
        positional=("body", "shapes"),
    ),
    Operator(
        "branch",
        Branch,
        infer_branch,
        lower_branch,
        evaluate_branch,
        types=api.NUMBERS,
        multiple=True,
        positional=("then", "otherwise", "shapes"),
    ),
]
