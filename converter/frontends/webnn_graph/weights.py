"""Finds a graph's weights: in a .safetensors file, or in a .weights file with its manifest."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
import onnx_ir as ir

from nnconv.converter.errors import InputError, did_you_mean, located, quoted
from nnconv.converter.frontends import raw_data
from nnconv.converter.frontends.document import Document, checked
from nnconv.converter.graph.datatypes import FLOAT32, data_type
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.weights import Safetensors, StoredTensor
from nnconv.converter.source import Reading

_MAGIC = b"WGWT"
_HEADER_BYTES = 8


class _Entry(msgspec.Struct, rename="camel"):
    byte_offset: int
    byte_length: int
    data_type: str | None = None
    shape: tuple[int, ...] | None = None
    layout: Literal["row-major"] | None = None


class _Manifest(msgspec.Struct):
    tensors: dict[str, _Entry]
    version: Literal[1] = 1
    endianness: Literal["little"] = "little"


class WeightFiles:
    """Nothing is opened until a constant needs it."""

    def __init__(self, graph: Path, reading: Reading) -> None:
        self._graph = graph
        self._reading = reading

    def tensor(self, ref: str, desc: Desc) -> ir.TensorProtocol:
        if isinstance(self._index, Safetensors):
            tensor = self._index.tensor(self._key(ref, self._index.entries))
            if (tensor.dtype, desc.dtype) == (ir.DataType.BFLOAT16, FLOAT32):
                self._expect(ref, Desc(FLOAT32, tensor.shape.numpy()), desc)
                return _widened(tensor)
            self._expect(ref, Desc(tensor.dtype, tensor.shape.numpy()), desc)
            return tensor
        entry = self._index.tensors[self._key(ref, self._index.tensors)]
        dtype = data_type(entry.data_type) if entry.data_type else desc.dtype
        self._expect(ref, Desc(dtype, desc.shape if entry.shape is None else entry.shape), desc)
        if entry.byte_length != raw_data.byte_length(desc):
            raise InputError(f"the manifest gives it {entry.byte_length:,} bytes, but it is {desc}")
        if entry.byte_offset < self._data_start:
            cause = f"its offset, {entry.byte_offset}, is before the data of {self._data.name}"
            raise InputError(cause, "offsets count from the start of the file, header included")
        return StoredTensor(self._data, entry.byte_offset, desc.dtype, raw_data.sizes_of(desc))

    @cached_property
    def _data(self) -> Path:
        stems = dict.fromkeys((self._graph.stem, "model"))
        return self._first(
            [f"{stem}.{kind}" for stem in stems for kind in ("safetensors", "weights")]
        )

    @cached_property
    def _data_start(self) -> int:
        with self._data.open("rb") as file:
            return _HEADER_BYTES if file.read(len(_MAGIC)) == _MAGIC else 0

    @cached_property
    def _index(self) -> Safetensors | _Manifest:
        if self._data.suffix == ".safetensors":
            return Safetensors(self._data)
        path = self._first([f"{self._graph.stem}.manifest.json", "manifest.json"])
        with located(path.name):
            return checked(Document(path).json, _Manifest)

    def _first(self, names: list[str]) -> Path:
        for name in names:
            if self._graph.with_name(name).exists():
                return self._reading.file_beside(self._graph, name)
        raise InputError("its weights are missing", f"put one beside the graph: {', '.join(names)}")

    def _key(self, ref: str, keys: Collection[str]) -> str:
        if ref in keys:
            return ref
        matches = self._by_identifier.get(ref, [])
        if len(matches) != 1:
            cause = "several tensors that may be" if matches else "no tensor"
            hint = did_you_mean(ref, [*keys])
            raise InputError(f"{self._data.name} has {cause} {quoted(ref)}", hint)
        return matches[0]

    @cached_property
    def _by_identifier(self) -> dict[str, list[str]]:
        """Graphs converted from ONNX spell `a.b::c` as `a_b__c`."""
        index, keys = self._index, dict[str, list[str]]()
        for key in index.entries if isinstance(index, Safetensors) else index.tensors:
            keys.setdefault(key.replace("::", "__").replace(".", "_"), []).append(key)
        return keys

    def _expect(self, ref: str, stored: Desc, declared: Desc) -> None:
        if stored != declared:
            cause = f"{quoted(ref)} in {self._data.name} is {stored}, but the graph says {declared}"
            raise InputError(cause)


def _widened(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    shape = ir.Shape(tensor.shape.numpy())
    return ir.LazyTensor(lambda: ir.Tensor(tensor.numpy().astype("float32")), FLOAT32, shape)
