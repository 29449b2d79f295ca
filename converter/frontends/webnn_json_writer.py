"""Writes graphs, with their data, as the WebNN JSON that `webnn_json` reads back exactly."""

import io
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import onnx_ir as ir
import xxhash

from nnconv.converter.errors import InputError
from nnconv.converter.files import Staging, remove_unused
from nnconv.converter.frontends.tensor_data import format_tensor
from nnconv.converter.frontends.webnn_json import VERSION
from nnconv.converter.graph.datatypes import NIBBLES, type_name
from nnconv.converter.graph.dims import Dim, Symbol
from nnconv.converter.graph.graph import Graph, Node, Operand
from nnconv.converter.source import Example

MOST_INLINE_VALUES = 4096
# File, tests, case, graph, inputs or operators: each entry of those gets one line.
_INDENTED_LEVELS = 5
_TENSOR_FILE = "[0-9a-f]" * 16 + ".*"


class Fixture(NamedTuple):
    name: str
    graph: Graph
    example: Example = Example()


def write_fixtures(path: Path, fixtures: Iterable[Fixture], *, force: bool = True) -> list[Path]:
    """Write the cases to `path`, and large tensors to a folder beside it. Returns the files."""
    with Staging(force=force) as staging:
        tensors = _Tensors(staging, path)
        cases = [_case(fixture, tensors) for fixture in fixtures]
        content = {"format": "nnconv-graph", "version": VERSION, "tests": cases}
        staging.write(path, _layout(content, 0) + "\n")
    remove_unused({*tensors.folder.glob(_TENSOR_FILE)} - {*tensors.files}, path.parent)
    return [path, *tensors.files]


class _Tensors:
    """Files are named after their content, so none that an earlier fixture reads is changed."""

    def __init__(self, staging: Staging, fixture: Path) -> None:
        self._staging = staging
        self._fixture = fixture
        self.folder = fixture.with_name(f"{fixture.name}.tensors")
        self.files: dict[Path, None] = {}

    def entry(
        self, tensor: ir.TensorProtocol, shape: Sequence[Dim] | None = None
    ) -> dict[str, object]:
        shape = tensor.shape.numpy() if shape is None else shape
        # A flat list can tell the size of one named dimension, and a .npy file of any number.
        names = sum(isinstance(dim, Symbol) for dim in shape)
        data: dict[str, object]
        if tensor.size <= MOST_INLINE_VALUES and names <= 1:
            data = {"data": format_tensor(tensor.numpy())}
        elif names and tensor.dtype in NIBBLES:
            cause = "WebNN JSON cannot hold this 4-bit tensor with its named dimensions"
            raise InputError(cause, "pin them with --shape")
        else:
            data = {"file": self._store(tensor)}
        return {**_descriptor(tensor.dtype, shape), **data}

    def _store(self, tensor: ir.TensorProtocol) -> str:
        if tensor.dtype in NIBBLES:
            content, suffix = tensor.tobytes(), "bin"
        else:
            np.save(buffer := io.BytesIO(), np.asarray(tensor.numpy(), order="C"))
            content, suffix = buffer.getvalue(), "npy"
        path = self.folder / f"{xxhash.xxh3_64_hexdigest(content)}.{suffix}"
        if path not in self.files:
            self._staging.write(path, content, mode_of=self._fixture)
            self.files[path] = None
        return f"{self.folder.name}/{path.name}"


class OperandNames(dict[Operand, str]):
    """A distinct name for each operand: its own, where it has one that is free."""

    def __init__(self, graph: Graph) -> None:
        super().__init__({x: name for name, x in graph.inputs.items()})
        for name, x in graph.outputs.items():
            self.setdefault(x, name)
        self._taken = {*graph.inputs, *graph.outputs}

    def __missing__(self, x: Operand) -> str:
        name, serial = x.name, len(self)
        while not name or name in self._taken:
            name, serial = f"{x.name or 'value'}_{serial}", serial + 1
        self._taken.add(name)
        self[x] = name
        return name


def _case(fixture: Fixture, tensors: _Tensors) -> object:
    title, graph, example = fixture
    names, nodes = OperandNames(graph), graph.live_nodes()
    inputs = {
        name: tensors.entry(ir.Tensor(example.inputs[name]), x.shape)
        if name in example.inputs
        else _descriptor(x.dtype, x.shape)
        for name, x in graph.inputs.items()
    }
    used = [*(x for node in nodes for x in node.inputs if x), *graph.outputs.values()]
    for x in dict.fromkeys(used):
        if x.constant is not None:
            inputs[names[x]] = {"constant": True, **tensors.entry(x.constant)}
    operators = [_operator(node, names) for node in nodes]
    operators += [
        {"name": "identity", "arguments": [{"input": names[x]}], "outputs": name}
        for name, x in graph.outputs.items()
        if names[x] != name
    ]
    body: dict[str, object] = {"inputs": inputs, "operators": operators}
    if [*example.expected] != [*graph.outputs]:
        body["outputs"] = [*graph.outputs]
    if example.expected:
        expected = example.expected.items()
        body["expectedOutputs"] = {name: tensors.entry(ir.Tensor(y)) for name, y in expected}
    case: dict[str, object] = {"name": title, "graph": body}
    if rule := example.tolerance:
        relative = {"relative": rule.relative} if rule.relative else {}
        case["tolerance"] = {"metricType": rule.metric, "value": rule.value, **relative}
    return case


def _descriptor(dtype: ir.DataType, shape: Sequence[Dim]) -> dict[str, object]:
    return {"descriptor": {"shape": _plain(shape), "dataType": type_name(dtype)}}


def _operator(node: Node, names: OperandNames) -> dict[str, object]:
    operator = node.operator
    try:
        options = {
            field.encode_name: _plain(value)
            for field in msgspec.structs.fields(node.options)
            # By their text, because -0.0 equals a default of 0.0.
            if repr(value := getattr(node.options, field.name)) != repr(field.default)
            or (field.encode_name in operator.arguments and value is not None)
        }
    except InputError as error:
        raise error.at(node) from None
    arguments: list[object] = []
    for position, parameter in enumerate(operator.operands):
        if parameter.variadic:
            arguments.append({parameter.name: [names[x] for x in node.inputs[position:] if x]})
        elif (x := node.inputs[position]) is not None and parameter.optional:
            options[parameter.name] = names[x]
        elif x is not None:
            arguments.append({parameter.name: names[x]})
    arguments += [{name: options.pop(name)} for name in operator.arguments if name in options]
    if node.label:
        options["label"] = node.label
    if options:
        arguments.append({"options": options})
    results = [names[x] for x in node.outputs]
    outputs = results if operator.multiple else results[0]
    return {"name": operator.name, "arguments": arguments, "outputs": outputs}


def _plain(value: object) -> object:
    """An option's value as JSON holds it."""
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    if isinstance(value, Symbol):
        if value.name is None:
            raise InputError(f"WebNN JSON cannot hold the computed size {value}")
        return value.name
    if isinstance(value, float) and not math.isfinite(value):
        return format_tensor(np.array(value))[0]
    try:
        return msgspec.to_builtins(value)
    except TypeError:
        raise InputError(f"WebNN JSON cannot hold a {type(value).__name__} as an option") from None


def _layout(value: Any, level: int) -> str:
    """JSON that diffs well: a line for each tensor and each operator."""
    if level >= _INDENTED_LEVELS or not value or not isinstance(value, dict | list):
        return json.dumps(value)
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {_layout(item, level + 1)}" for key, item in value.items()]
    else:
        items = [_layout(item, level + 1) for item in value]
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    lines = ",\n".join(" " * (level + 1) + item for item in items)
    return f"{opening}\n{lines}\n{' ' * level}{closing}"
