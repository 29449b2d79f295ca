"""Graphs in the JSON that pywebnn loads. Translating them is never timed."""

from typing import Any

import msgspec

from nnconv.converter.graph.datatypes import type_name
from nnconv.converter.graph.graph import Graph, Node, Operand
from nnconv.converter.graph.weights import StoredTensor


def translate(graph: Graph) -> bytes:
    """`graph` as webnn-graph JSON. Constants that are in files are referred to by name."""
    operands = [x for node in graph.nodes for x in node.inputs if x]
    constants = [x for x in dict.fromkeys(operands) if x.constant is not None]
    # The peer numbers the inputs, then the constants, each in sorted order, then the results.
    ordered = [
        *(graph.inputs[name] for name in sorted(graph.inputs)),
        *sorted(constants, key=lambda x: x.name),
        *(x for node in graph.nodes for x in node.outputs),
    ]
    numbers = {x: number for number, x in enumerate(ordered)}
    content = {
        "format": "webnn-graph-json",
        "version": 2,
        "inputs": {name: _descriptor(x) for name, x in graph.inputs.items()},
        "consts": {x.name: {**_descriptor(x), "init": _data(x)} for x in constants},
        "nodes": [_node(node, numbers) for node in graph.nodes],
        "outputs": {name: x.name for name, x in graph.outputs.items()},
    }
    return msgspec.json.encode(content, enc_hook=list)


def _descriptor(x: Operand) -> dict[str, Any]:
    return {"dataType": type_name(x.dtype), "shape": x.shape}


def _data(x: Operand) -> dict[str, Any]:
    if x.constant is None or isinstance(x.constant, StoredTensor):
        return {"kind": "weights", "ref": x.name}
    if x.constant.size > 1 and not any((filled := x.constant.numpy()).strides):
        return {"kind": "scalar", "value": filled.flat[0].item()}
    return {"kind": "inlineBytes", "bytes": [*x.constant.tobytes()]}


def _node(node: Node, numbers: dict[Operand, int]) -> dict[str, Any]:
    fields = msgspec.to_builtins(node.options, enc_hook=list)
    options = {name: value for name, value in fields.items() if value is not None}
    if node.operator.name == "cast":
        options["to"] = options["dataType"]
    optional = [parameter.name for parameter in node.operator.operands if parameter.optional]
    required = node.inputs[: len(node.inputs) - len(optional)]
    given = zip(optional, node.inputs[len(required) :], strict=True)
    return {
        "id": f"node{node.index}",
        "op": node.operator.name,
        "inputs": [x.name for x in required if x],
        "options": options | {name: numbers[x] for name, x in given if x},
        "outputs": [x.name for x in node.outputs],
    }
