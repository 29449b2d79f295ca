"""WebNN JSON, the native format: the shape of a web-platform-tests case."""

import math
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import onnx_ir as ir

from nnconv.converter.errors import InputError, located, quoted
from nnconv.converter.frontends.document import Document, checked, refuse_misspelt, require_version
from nnconv.converter.frontends.names import Operands, refuse_unknown
from nnconv.converter.frontends.tensor_data import check_length, parse_tensor, saturate_near_misses
from nnconv.converter.graph import call
from nnconv.converter.graph.datatypes import Array, data_type
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dims, Symbol
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.graph.weights import Safetensors, StoredTensor, npy_tensor
from nnconv.converter.source import Example, Reading, Source

VERSION = 1


class _Descriptor(msgspec.Struct, rename="camel"):
    shape: Dims
    data_type: str


class _Tensor(msgspec.Struct):
    descriptor: _Descriptor
    data: Any = msgspec.UNSET
    constant: bool = False
    file: str | None = None
    key: str | None = None
    offset: int | None = None

    @property
    def desc(self) -> Desc:
        return Desc(data_type(self.descriptor.data_type), tuple(self.descriptor.shape)).checked()

    @property
    def has_data(self) -> bool:
        return self.data is not msgspec.UNSET or self.file is not None


class _Operator(msgspec.Struct, forbid_unknown_fields=True):
    """Any other key is likely an option that is out of place."""

    name: str
    arguments: list[dict[str, Any] | None]
    outputs: str | list[str]
    comment: Any = None


class _Graph(msgspec.Struct, rename="camel"):
    inputs: dict[str, Any]
    operators: list[_Operator]
    expected_outputs: dict[str, Any] = {}
    outputs: list[str] = []


class _Tolerance(msgspec.Struct, rename="camel"):
    metric_type: Literal["ULP", "ATOL", "SCALED", "MODEL"]
    value: Annotated[float, msgspec.Meta(ge=0)]
    relative: Annotated[float, msgspec.Meta(ge=0)] = 0.0


class _Case(msgspec.Struct):
    graph: _Graph
    tolerance: _Tolerance | None = None


def read(document: Document, reading: Reading) -> list[Source]:
    """A file holds one case, a list of them, `{tests: [...]}`, or a bare graph."""
    content, later_cases = document.opening
    if isinstance(content, dict):
        if content.get("format") == "nnconv-graph":
            require_version(content.get("version"), VERSION)
        content = content.get("tests", [content])
    cases = checked(content, list[Any])
    names = [f"{document.stem} {i}" for i in range(len(cases))] if cases[1:] else [document.stem]
    sources = [
        source_of(case, document.path, name, reading)
        for case, name in zip(cases, names, strict=False)
    ]
    files, stem = _Files(document.path, reading), document.stem
    for index, text in enumerate(later_cases, len(cases)):
        case = _UnparsedCase(text, document, files)
        name = str(case.name() or f"{stem} {index}")
        sources.append(Source(document.path, name, case.build, case.example))
    return sources


class _Named(msgspec.Struct):
    name: Any = None


class _UnparsedCase(msgspec.Struct):
    """One of a long file's cases, which stays text until it is used."""

    text: msgspec.Raw
    document: Document
    files: _Files

    def name(self) -> object:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self.text, type=_Named).name
        return None

    def build(self) -> Graph:
        return _build(self.document.parse(self.text), self.files)

    def example(self) -> Example:
        return _example(self.document.parse(self.text), self.files)


def source_of(case: object, path: Path, default_name: str, reading: Reading) -> Source:
    """One case, given as parsed JSON. Nothing in it is checked until it is built."""
    name = case.get("name") if isinstance(case, dict) else None
    files = _Files(path, reading)
    build, example = partial(_build, case, files), partial(_example, case, files)
    return Source(path, str(name or default_name), build, example)


class _Files:
    """Finds the data of one case's tensors, in the JSON or beside it."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path = path
        self.reading = reading
        self._indexes: dict[Path, Safetensors] = {}

    def tensor(self, name: str, spec: _Tensor) -> ir.TensorProtocol:
        desc = spec.desc
        if not spec.has_data:
            raise InputError('it has neither "data" nor "file"')
        if spec.file is None:
            return ir.Tensor(parse_tensor(spec.data, desc.dtype, _sizes(desc, spec.data)))
        path = self.reading.file_beside(self.path, spec.file)
        if path.suffix.lower() == ".npy":
            tensor = npy_tensor(path)
        elif path.suffix.lower() == ".safetensors":
            if path not in self._indexes:
                self._indexes[path] = Safetensors(path)
            tensor = self._indexes[path].tensor(spec.key or name)
        else:
            tensor = StoredTensor(path, spec.offset or 0, desc.dtype, _sizes(desc, None))
            if spec.offset is None and (size := path.stat().st_size) != tensor.nbytes:
                cause = f"{quoted(spec.file)} has {size:,} bytes, but {desc} has {tensor.nbytes:,}"
                raise InputError(cause, 'if it holds several tensors, give each an "offset"')
        stored = Desc(tensor.dtype, tuple(tensor.shape.numpy()))
        sizes = {str(a): b for a, b in zip(desc.shape, tensor.shape.numpy(), strict=False)}
        if stored != desc.pinned(sizes):
            raise InputError(f"{quoted(spec.file)} holds {stored}, but the descriptor says {desc}")
        return tensor

    def arrays(self, kind: str, specs: dict[str, _Tensor]) -> dict[str, Array]:
        arrays = {}
        for name, spec in specs.items():
            with located(f"{kind} {quoted(name)}"):
                arrays[name] = self.tensor(name, spec).numpy()
        return arrays


def _sizes(desc: Desc, data: object) -> list[int]:
    """The shape of a tensor's data. Its length gives the size of one named dimension."""
    numbers = [dim for dim in desc.shape if isinstance(dim, int)]
    if len(numbers) == desc.rank:
        return numbers
    if len(numbers) < desc.rank - 1 or not isinstance(data, list):
        hint = "keep the data in a .npy file, which has its own shape"
        raise InputError(f"the data does not tell the sizes in {desc}", hint)
    size = max(len(data) // math.prod(numbers), 1)
    return [size if isinstance(dim, Symbol) else dim for dim in desc.shape]


def _parsed(given: object) -> _Case:
    case = checked(given, dict[str, Any])
    graph = case.get("graph", case)
    # A bare graph holds its own tolerance.
    rule = case.get("tolerance") or (graph.get("tolerance") if isinstance(graph, dict) else None)
    parsed = checked({"graph": graph, "tolerance": rule}, _Case)
    refuse_misspelt(case, _Case)
    refuse_misspelt(graph, _Graph)
    refuse_misspelt(rule or {}, _Tolerance)
    return parsed


def _tensors(kind: str, given: dict[str, Any]) -> dict[str, _Tensor]:
    tensors = {}
    for name, entry in given.items():
        with located(f"{kind} {quoted(name)}"):
            tensors[name] = checked(entry, _Tensor)
            refuse_misspelt(entry, _Tensor)
    return tensors


def _build(case: object, files: _Files) -> Graph:
    spec = _parsed(case).graph
    graph = Graph(files.reading.extensions.operators)
    refuse_unknown(graph, (step.name for step in spec.operators))
    operands = Operands()

    for name, tensor in _tensors("input", spec.inputs).items():
        with located(f"input {quoted(name)}"):
            if tensor.constant:
                operands[name] = graph.constant(files.tensor(name, tensor), name)
                continue
            operands[name] = graph.input(name, desc := tensor.desc)
            if isinstance(tensor.data, list):
                check_length(tensor.data, _sizes(desc, tensor.data))

    for step in spec.operators:
        arguments = [
            value for argument in step.arguments if argument for value in argument.values()
        ]
        call.call(graph, step.name, arguments, operands.find)
        names = [step.outputs] if isinstance(step.outputs, str) else step.outputs
        operands.name_results(graph.nodes[-1], names)

    for name in spec.outputs or spec.expected_outputs:
        with located("outputs"):
            graph.output(name, operands.find(name))
    return files.reading.finish(graph)


def _example(case: object, files: _Files) -> Example:
    spec = _parsed(case)
    inputs = _tensors("input", spec.graph.inputs)
    given = {name: x for name, x in inputs.items() if x.has_data and not x.constant}
    expected, rule = _tensors("expected output", spec.graph.expected_outputs), spec.tolerance
    for x in expected.values():
        x.data = saturate_near_misses(x.data, x.desc.dtype, rule.value if rule else 0)
    return Example(
        files.arrays("input", given),
        files.arrays("expected output", expected),
        Tolerance(rule.metric_type, rule.value, rule.relative) if rule else None,
    )
