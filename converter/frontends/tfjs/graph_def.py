"""TensorFlow's GraphDef, in the JSON form of protocol buffers."""

import base64
from typing import Any, NamedTuple, Self

import msgspec
import onnx_ir as ir

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.graph.datatypes import FLOAT32, INT32, UINT8

_TYPES = {
    spelling: dtype
    for dtype, names in {
        FLOAT32: {"FLOAT": 1, "DOUBLE": 2, "BFLOAT16": 14, "HALF": 19},
        INT32: {"INT32": 3, "UINT8": 4, "INT16": 5, "INT8": 6, "INT64": 9, "UINT16": 17},
        UINT8: {"BOOL": 10},
        ir.DataType.COMPLEX64: {"COMPLEX64": 8, "COMPLEX128": 18},
    }.items()
    for name, number in names.items()
    for spelling in (f"DT_{name}", number)
}
_REQUIRED: Any = object()
_OUTPUT_NAMES = {
    "TopKV2": ["values", "indices"],
    "Unique": ["y", "idx"],
    "UniqueV2": ["y", "idx"],
    "ListDiff": ["out", "idx"],
    "MaxPoolWithArgmax": ["output", "argmax"],
    "NonMaxSuppressionV4": ["selected_indices", "valid_outputs"],
    "NonMaxSuppressionV5": ["selected_indices", "selected_scores", "valid_outputs"],
    "Switch": ["output_false", "output_true"],
    "TensorArrayV3": ["handle", "flow"],
    "TensorListPopBack": ["output_handle", "tensor"],
}
"""Inside a function, an output is referred to by its name."""


class UnconvertibleError(InputError):
    """An operator or a type has no counterpart here. Others in the model may have none either."""


class Ref(NamedTuple):
    """One output of a node, written `name`, `name:1` or `name:indices:0`."""

    node: str
    output: int = 0
    argument: str = ""

    def __str__(self) -> str:
        return f"{self.node}:{self.output}" if self.output else self.node

    @classmethod
    def parse(cls, text: str) -> Self:
        name, *rest = text.removeprefix("^").split(":")
        if rest and not (rest[-1].isdecimal() and len(rest[-1]) < 9):
            raise InputError(f"{quoted(text)} does not name an output of a node")
        return cls(name, int(rest[-1]) if rest else 0, rest[0] if len(rest) > 1 else "")


class TfNode(msgspec.Struct, eq=False):
    name: str
    op: str
    input: list[str] = []
    attr: dict[str, dict[str, Any]] = {}

    @property
    def sources(self) -> list[Ref]:
        """Its inputs, other than the control inputs that only order the nodes."""
        return [Ref.parse(text) for text in self.input if not text.startswith("^")]

    def position(self, ref: Ref) -> int:
        names = _OUTPUT_NAMES.get(self.op, [])
        return names.index(ref.argument) if ref.argument in names else ref.output

    def get(self, name: str, default: Any = _REQUIRED) -> Any:
        """An attribute: a number, a bool, a string, a type, a shape, a function's name or a list.

        In a shape, None is a size that is not known. A shape of unknown rank is None itself.
        """
        if self.attr.get(name):
            return _decode(*next(iter(self.attr[name].items())))
        if default is _REQUIRED:
            raise InputError(f"the attribute {quoted(name)} is missing")
        return default


def _decode(kind: str, value: Any) -> Any:
    match kind:
        case "list":
            return [_decode(kind, item) for kind, items in value.items() for item in items]
        case "i":
            return int(value)
        case "f":
            return float(value)
        case "s":
            data = bytes(value) if isinstance(value, list) else base64.b64decode(value)
            return data.decode(errors="replace")
        case "type":
            if value not in _TYPES:
                raise UnconvertibleError(f"tensors of type {quoted(value)} are not supported")
            return _TYPES[value]
        case "shape":
            sizes = [int(dim.get("size", 0)) for dim in value.get("dim", [])]
            return None if value.get("unknownRank") else [n if n >= 0 else None for n in sizes]
        case "func":
            return value["name"]
    return value


class Argument(msgspec.Struct):
    name: str


class FunctionSignature(msgspec.Struct, rename="camel"):
    name: str
    input_arg: list[Argument] = []
    output_arg: list[Argument] = []


class Function(msgspec.Struct, rename="camel"):
    signature: FunctionSignature
    node_def: list[TfNode] = []
    ret: dict[str, str] = {}


class Library(msgspec.Struct):
    function: list[Function] = []


class GraphDef(msgspec.Struct):
    node: list[TfNode]
    library: Library | None = None


class TensorInfo(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_id: int | None = None


class Signature(msgspec.Struct):
    inputs: dict[str, TensorInfo] = {}
    outputs: dict[str, TensorInfo] = {}
