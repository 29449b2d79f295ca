"""Constants that stay in their files until they are needed."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, did_you_mean, quoted
from nnconv.converter.graph.datatypes import Array

CHUNK_BYTES = 1 << 20

_SAFETENSORS_TYPES = {"F32": "FLOAT", "F16": "FLOAT16", "BF16": "BFLOAT16", "F64": "DOUBLE"} | {
    f"{letter}{bits}": f"{kind}{bits}"
    for letter, kind in (("I", "INT"), ("U", "UINT"))
    for bits in (8, 16, 32, 64)
}


class StoredTensor(ir.LazyTensor):
    """A little-endian, row-major tensor at an offset in a file."""

    def __init__(self, path: Path, offset: int, dtype: ir.DataType, shape: Sequence[int]) -> None:
        super().__init__(self._load, dtype, ir.Shape(shape, frozen=True))
        self.path = path
        self.offset = offset
        self._length = math.ceil(math.prod(shape) * dtype.bitwidth / 8)
        size = path.stat().st_size
        if offset < 0 or offset + self._length > size:
            cause = f"needs {self._length:,} bytes at offset {offset:,}, but has only {size:,}"
            raise InputError(f"{quoted(path.name)} {cause}")

    def _load(self) -> ir.TensorProtocol:
        data = np.fromfile(self.path, np.uint8, self._length, offset=self.offset)
        if self.dtype.bitwidth < 8:
            return ir.PackedTensor(data, self.dtype, shape=self.shape)
        return ir.Tensor(data.view(self.dtype.numpy()).reshape(self.shape.numpy()))

    def chunks(self) -> Iterator[bytes]:
        """The tensor's bytes, a little at a time."""
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.offset)
            left = self._length
            while left:
                if not (chunk := file.read(min(left, CHUNK_BYTES))):
                    raise InputError(f"{quoted(self.path.name)} shrank while it was being read")
                left -= len(chunk)
                yield chunk


def npy_tensor(path: Path) -> ir.TensorProtocol:
    """The array in a .npy file. Nothing is unpickled."""
    try:
        array = np.lib.format.open_memmap(path, "r")  # type: ignore[no-untyped-call,unused-ignore]
        dtype = ir.DataType.from_numpy(array.dtype.newbyteorder("="))
    except Exception as error:  # NumPy parses the header as Python, and raises whatever that does
        raise InputError(f"{quoted(path.name)} is not a .npy file of numbers: {error}") from None
    if array.flags.c_contiguous and array.dtype.isnative:
        return StoredTensor(path, array.offset, dtype, array.shape)
    rearranged: Array = np.array(array, dtype.numpy(), order="C")
    return ir.Tensor(rearranged)


class _Entry(msgspec.Struct):
    dtype: str
    shape: list[int]
    data_offsets: tuple[int, int]


class Safetensors:
    """The index of a .safetensors file. The format's own library does not give out offsets."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                length = int.from_bytes(file.read(8), "little")
                header = json.loads(file.read(min(length, path.stat().st_size)))
            header.pop("__metadata__", None)
            self.entries = msgspec.convert(header, dict[str, _Entry])
        except ValueError, TypeError, AttributeError, RecursionError, msgspec.ValidationError:
            raise InputError(f"{quoted(path.name)} is not a safetensors file") from None
        self._data_start = 8 + length

    def tensor(self, key: str) -> StoredTensor:
        where = f"{quoted(key)} in {quoted(self.path.name)}"
        if key not in self.entries:
            raise InputError(f"there is no tensor {where}", did_you_mean(key, [*self.entries]))
        entry = self.entries[key]
        if entry.dtype not in _SAFETENSORS_TYPES:
            raise InputError(f"{where} has the unsupported type {quoted(entry.dtype)}")
        dtype = ir.DataType[_SAFETENSORS_TYPES[entry.dtype]]
        start, end = entry.data_offsets
        if min([start, *entry.shape]) < 0 or end - start != math.prod(entry.shape) * dtype.itemsize:
            raise InputError(f"the offsets of {where} do not match its shape")
        return StoredTensor(self.path, self._data_start + start, dtype, entry.shape)
