"""Parses a large ONNX file without reading the weights in it, which protobuf cannot do."""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx

SAME_FILE = "\0"
"""The location of external data that is in the model's own file. No real file has this name."""

_SMALLEST_SKIPPED = 1 << 16
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER << 3 | _SIZED
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER << 3 | _SIZED
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER << 3 | _SIZED


class _Field(NamedTuple):
    tag: int
    whole: slice
    content: range


def skim(path: Path) -> onnx.ModelProto:
    """The model, with large weights as external data. Damage raises ValueError or DecodeError."""
    model = onnx.ModelProto()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for outer in _fields(data, range(len(data))):
            if outer.tag != _GRAPH:
                model.MergeFromString(data[outer.whole])
                continue
            for field in _fields(data, outer.content):
                if field.tag == _INITIALIZER and len(field.content) > _SMALLEST_SKIPPED:
                    _skim_tensor(data, field.content, model.graph.initializer.add())
                else:
                    model.graph.MergeFromString(data[field.whole])
    return model


def _skim_tensor(data: mmap.mmap, span: range, tensor: onnx.TensorProto) -> None:
    raw = None
    for field in _fields(data, span):
        if field.tag == _RAW_DATA:
            raw = field.content
        else:
            tensor.MergeFromString(data[field.whole])
    if raw is not None and tensor.data_location != tensor.EXTERNAL:
        tensor.data_location = tensor.EXTERNAL
        for key, value in {"location": SAME_FILE, "offset": raw.start, "length": len(raw)}.items():
            tensor.external_data.add(key=key, value=str(value))


def _fields(data: mmap.mmap, span: range) -> Iterator[_Field]:
    end = span.start
    while (start := end) < span.stop:
        tag, at = _varint(data, start)
        if (kind := tag & 7) == _SIZED:
            size, at = _varint(data, at)
            end = at + size
        elif kind == _VARINT:
            _, end = _varint(data, at)
        else:
            end = at + _FIXED_BYTES.get(kind, len(data))
        if end > span.stop:
            raise ValueError("a field runs past its message")
        yield _Field(tag, slice(start, end), range(at, end))


def _varint(data: mmap.mmap, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for index, byte in enumerate(data[start : start + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, start + index + 1
    raise ValueError("a number has no end")
