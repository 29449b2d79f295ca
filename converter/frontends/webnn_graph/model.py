"""Builds a graph from webnn-graph's JSON form."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, NnconvError, did_you_mean, located, quoted
from nnconv.converter.frontends import raw_data
from nnconv.converter.frontends.document import Document, checked, require_version
from nnconv.converter.frontends.names import Operands, refuse_unknown
from nnconv.converter.frontends.tensor_data import parse_tensor
from nnconv.converter.frontends.webnn_graph.calls import add_call, named_dims, operator_name
from nnconv.converter.frontends.webnn_graph.weights import WeightFiles
from nnconv.converter.graph.datatypes import Array, data_type
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dims
from nnconv.converter.graph.graph import Graph, Operand
from nnconv.converter.source import Example, Reading, Source

VERSIONS = (1, 2)


class _Weights(msgspec.Struct, tag_field="kind", tag="weights"):
    ref: str


class _Scalar(msgspec.Struct, tag_field="kind", tag="scalar"):
    value: int | float | str


class _InlineBytes(msgspec.Struct, tag_field="kind", tag="inlineBytes"):
    bytes: list[Annotated[int, msgspec.Meta(ge=0, le=255)]]


class _Tensor(msgspec.Struct, rename="camel"):
    data_type: str
    shape: list[Any]

    @property
    def desc(self) -> Desc:
        shape = checked(named_dims(self.shape), Dims)
        return Desc(data_type(self.data_type), tuple(shape)).checked()


class _Constant(_Tensor, rename="camel"):
    init: _Weights | _Scalar | _InlineBytes


class _Node(msgspec.Struct):
    id: str
    op: str
    inputs: list[Any]
    options: dict[str, Any] = {}
    outputs: list[str] | None = None


class _Graph(msgspec.Struct):
    inputs: dict[str, Any]
    nodes: list[_Node]
    outputs: dict[str, str]
    consts: dict[str, Any] = {}


class _Expected(msgspec.Struct):
    inputs: dict[str, Any]
    outputs: dict[str, Any]


def read(document: Document, reading: Reading) -> list[Source]:
    return [source_of(checked(document.json, dict[str, Any]), document, reading)]


def source_of(content: Mapping[str, Any], document: Document, reading: Reading) -> Source:
    require_version(content.get("version"), *VERSIONS)
    whole = partial(_build, checked(content, _Graph), document, reading)
    example = partial(_example, whole, document, reading)
    return Source(document.path, document.stem, lambda: reading.finish(whole()), example)


def _build(spec: _Graph, document: Document, reading: Reading) -> Graph:
    graph, operands = Graph(reading.extensions.operators), Operands()
    files = WeightFiles(document.path, reading)
    for name, given in spec.inputs.items():
        with located(f"input {quoted(name)}"):
            operands.define(name, graph.input(name, checked(given, _Tensor).desc))
    for name, given in spec.consts.items():
        with located(f"constant {quoted(name)}"):
            operands.define(name, graph.constant(_data(checked(given, _Constant), files)))
    refuse_unknown(graph, [operator_name(graph, node.op) for node in spec.nodes])
    for node in spec.nodes:
        add_call(graph, node.op, node.inputs, {"label": node.id, **node.options}, operands)
        operands.name_results(graph.nodes[-1], node.outputs or [node.id])
    for name, given in spec.outputs.items():
        with located("outputs"):
            graph.output(name, operands.find(given))
    return graph


def _data(constant: _Constant, files: WeightFiles) -> ir.TensorProtocol:
    desc, init = constant.desc, constant.init
    if isinstance(init, _Weights):
        return files.tensor(init.ref, desc)
    if isinstance(init, _Scalar):
        return ir.Tensor(parse_tensor(init.value, desc.dtype, raw_data.sizes_of(desc)))
    return raw_data.tensor_of(desc, bytes(init.bytes))


def _example(build: Callable[[], Graph], document: Document, reading: Reading) -> Example:
    """`<stem>.expected.json` holds inputs and outputs as nested lists."""
    name = f"{document.path.stem}.expected.json"
    if not document.path.with_name(name).exists():
        return Example()
    graph = build()
    with located(name):
        given = checked(Document(reading.file_beside(document.path, name)).json, _Expected)
        return Example(_arrays(given.inputs, graph.inputs), _arrays(given.outputs, graph.outputs))


def _arrays(given: Mapping[str, Any], operands: Mapping[str, Operand]) -> dict[str, Array]:
    arrays = {}
    for name, nested in given.items():
        if name not in operands:
            raise InputError(f"the graph has no {quoted(name)}", did_you_mean(name, [*operands]))
        try:
            items, x = np.array(nested, object), operands[name]
            is_flat = items.ndim == 1 and x.rank != 1
            shape = raw_data.sizes_of(x.desc) if is_flat else items.shape
            arrays[name] = parse_tensor(items.ravel().tolist(), x.dtype, shape)
        except ValueError:
            raise InputError("its lists do not form a tensor").at(quoted(name)) from None
        except NnconvError as error:
            raise error.at(quoted(name)) from None
    return arrays
