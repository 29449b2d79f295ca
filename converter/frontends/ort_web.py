"""ONNX Runtime Web's operator fixtures. Each case is an ONNX model of one node."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, located, quoted
from nnconv.converter.frontends.document import Document, checked
from nnconv.converter.frontends.onnx_model import prepare
from nnconv.converter.frontends.tensor_data import parse_tensor
from nnconv.converter.graph.datatypes import NIBBLES, NUMBERS, Array, type_name
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.settings import DEFAULT_OPSET
from nnconv.converter.source import Example, Reading, Source

TOLERANCE = Tolerance("ATOL_OR_RTOL", 1e-4, 1e-6)
ACCELERATOR_TOLERANCE = Tolerance("ATOL_OR_RTOL", 1e-3, 1e-5)

_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_Size = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
_ATTRIBUTE_TYPES: dict[str, Any] = {
    "int": _Int64,
    "ints": list[_Int64],
    "float": float,
    "floats": list[float],
    "string": str,
    "strings": list[str],
}
_NOT_IN_WEBNN = (ir.DataType.DOUBLE, ir.DataType.INT16, ir.DataType.UINT16, ir.DataType.BOOL)
_TENSOR_TYPES = {type_name(dtype): dtype for dtype in (*NUMBERS, *NIBBLES, *_NOT_IN_WEBNN)}
_TENSOR_TYPES["string"] = ir.DataType.STRING


class _Tensor(msgspec.Struct):
    type: str
    data: list[Any] | None
    dims: list[_Size] | msgspec.UnsetType = msgspec.UNSET

    @property
    def dtype(self) -> ir.DataType:
        if self.type not in _TENSOR_TYPES:
            raise InputError(f"unknown type {quoted(self.type)}", f"use {', '.join(_TENSOR_TYPES)}")
        return _TENSOR_TYPES[self.type]

    @property
    def shape(self) -> list[int]:
        if self.dims is msgspec.UNSET:
            raise InputError('a tensor has data, but no "dims"')
        return self.dims


class _Case(msgspec.Struct):
    inputs: list[_Tensor]
    outputs: list[_Tensor]


class _Attribute(msgspec.Struct):
    name: str
    type: Literal["int", "ints", "float", "floats", "string", "strings"]
    data: Any


class _Opset(msgspec.Struct, frozen=True):
    domain: str = ""
    version: _Size = DEFAULT_OPSET


class _Suite(msgspec.Struct, rename="camel"):
    operator: str
    cases: list[dict[str, Any]]
    name: str = ""
    attributes: list[_Attribute] = []
    opset: _Opset = _Opset()
    input_shape_definitions: (
        Literal["none", "rankOnly", "static"] | list[list[_Size | str] | None]
    ) = "none"


def read(document: Document, reading: Reading) -> list[Source]:
    content = document.json
    return [
        Source(
            document.path,
            f"{suite.name or suite.operator}: {case.get('name', index)}",
            partial(_build, suite, case, reading),
            partial(_example, case),
        )
        for suite in checked(content if isinstance(content, list) else [content], list[_Suite])
        for index, case in enumerate(suite.cases)
    ]


def _named(kind: str, tensors: Sequence[_Tensor]) -> Iterator[tuple[str, _Tensor]]:
    """An optional input or output that is left out has no name."""
    return (("" if x.data is None else f"{kind}_{i}", x) for i, x in enumerate(tensors))


def _build(suite: _Suite, given: object, reading: Reading) -> ir.Model:
    case = checked(given, _Case)
    inputs = [
        _value(name, x, _declared_shape(suite, index, x)) if name else None
        for index, (name, x) in enumerate(_named("input", case.inputs))
    ]
    # Only the rank is declared, so that a wrong shape is found by comparing.
    outputs = [
        _value(name, x, [None] * len(x.shape)) if name else ir.Value(name="")
        for name, x in _named("output", case.outputs)
    ]
    domain = "" if suite.opset.domain == "ai.onnx" else suite.opset.domain
    attributes = list(map(_attribute, suite.attributes))
    node = ir.Node(domain, suite.operator, inputs, attributes, outputs=outputs, name=suite.operator)
    graph = ir.Graph(
        [x for x in inputs if x is not None],
        [x for x in outputs if x.name],
        nodes=[node],
        opset_imports={"": DEFAULT_OPSET, domain: suite.opset.version},
    )
    return prepare(ir.Model(graph, ir_version=10, producer_name="nnconv"), reading)


def _value(name: str, tensor: _Tensor, shape: Sequence[int | str | None]) -> ir.Value:
    return ir.Value(name=name, type=ir.TensorType(tensor.dtype), shape=ir.Shape(shape))


def _declared_shape(suite: _Suite, index: int, tensor: _Tensor) -> Sequence[int | str | None]:
    """Valid ONNX needs a rank, so an input that the suite leaves open takes its data's shape."""
    definitions = suite.input_shape_definitions
    if definitions == "rankOnly":
        return [None] * len(tensor.shape)
    listed = definitions[index : index + 1] if isinstance(definitions, list) else []
    return listed[0] if listed and listed[0] is not None else tensor.shape


def _attribute(given: _Attribute) -> ir.Attr:
    with located(f"attribute {quoted(given.name)}"):
        value = checked(given.data, _ATTRIBUTE_TYPES[given.type])
    return ir.Attr(given.name, ir.AttributeType[given.type.upper()], value)


def _example(given: object) -> Example:
    case = checked(given, _Case)
    inputs, expected = _arrays("input", case.inputs), _arrays("output", case.outputs)
    return Example(inputs, expected, TOLERANCE, ACCELERATOR_TOLERANCE)


def _arrays(kind: str, tensors: Sequence[_Tensor]) -> dict[str, Array]:
    arrays = {}
    for name, x in _named(kind, tensors):
        with located(name):
            if name:
                arrays[name] = _array(x)
    return arrays


def _array(x: _Tensor) -> Array:
    if x.dtype is ir.DataType.STRING:
        texts = np.array(checked(x.data, list[str]), object)
        positions = parse_tensor([*range(texts.size)], ir.DataType.INT64, x.shape)
        return np.asarray(texts[positions], object)
    if x.dtype.is_integer() and x.dtype.bitwidth < 64:
        # Fixtures count on JavaScript's typed arrays, in which 256 is the byte 0.
        return parse_tensor(x.data, ir.DataType.INT64, x.shape).astype(x.dtype.numpy())
    return parse_tensor(x.data, x.dtype, x.shape)
