"""Checks a model and writes it, with large weights streamed to a file of their own."""

import glob
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnx_ir as ir
import xxhash

from nnconv.converter.errors import InputError
from nnconv.converter.files import Staging, locked, remove_unused, reported_as_unwritable
from nnconv.converter.graph.weights import CHUNK_BYTES, StoredTensor
from nnconv.converter.settings import EXTERNAL_DATA_BYTES

# Runtimes read shapes, axes and scales from small constants only if those are in the model.
_SMALLEST_EXTERNAL_TENSOR = 1024
# Aligned tensors can be memory-mapped.
_PAGE_BYTES = 4096
_SOURCE_TENSORS = (ir.TensorProtoTensor, StoredTensor)

type _Place = tuple[str, int]
"""A data file's name, and an offset in it."""
_shared: ContextVar[_SharedWeights | None] = ContextVar("shared weights", default=None)


def serialize(model: ir.Model) -> bytes:
    """The model's bytes, weights included, once it has passed ONNX's full check."""
    data = _to_bytes(model)
    _check(data)
    return data


@contextmanager
def loadable(model: ir.Model) -> Iterator[bytes | Path]:
    """The checked model as a runtime takes it: bytes, or a temporary file if it is large."""
    if weight_bytes(model) <= EXTERNAL_DATA_BYTES:
        yield serialize(model)
        return
    if (shared := _shared.get()) and shared.process == os.getpid():
        with shared.model_file(model) as path:
            yield path
        return
    with _scratch_folder() as folder:
        yield save(model, Path(folder, "model.onnx"))[0]


@contextmanager
def sharing_weights() -> Iterator[None]:
    """Within the block, `loadable` writes a source's weights once for all its models."""
    with _SharedWeights() as shared, _shared.set(shared):
        yield


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="nnconv-", ignore_cleanup_errors=True)


class _SharedWeights(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.process = os.getpid()  # a forked worker can outlive the folder
        self._written: dict[int, tuple[ir.TensorProtocol, _Place]] = {}

    @cached_property
    def _names(self) -> Iterator[Path]:
        """Most models are small, and need no folder."""
        folder = self.enter_context(_scratch_folder())
        return (Path(folder, str(number)) for number in count())

    @contextmanager
    def model_file(self, model: ir.Model) -> Iterator[Path]:
        name, large = next(self._names), _large_weights(model)
        path, own = name.with_suffix(".onnx"), name.with_suffix(".data")
        # What a pass has derived is new in each conversion, and would only fill the disk.
        derived = {id(t): t for t in large.values() if not isinstance(t, _SOURCE_TENSORS)}
        known = self._written.keys() | derived
        new = {id(t): t for t in large.values() if id(t) not in known}
        try:
            with reported_as_unwritable(path):
                self._written |= _write_all(new, name.with_suffix(".shared"))
                places = self._written | _write_all(derived, own)
                path.write_bytes(
                    _to_bytes_with(model, {x: places[id(t)][1] for x, t in large.items()})
                )
            _check(path)
            yield path
        finally:
            with suppress(OSError):  # on Windows, while a session has it mapped
                own.unlink()


def _write_all(
    tensors: dict[int, ir.TensorProtocol], path: Path
) -> dict[int, tuple[ir.TensorProtocol, _Place]]:
    with path.open("wb") as file:
        offsets, _ = _stream([*tensors.values()], file)
    return {k: (t, (path.name, at)) for (k, t), at in zip(tensors.items(), offsets, strict=True)}


def save(model: ir.Model, path: Path, external_above: int = EXTERNAL_DATA_BYTES) -> list[Path]:
    """Write the checked model. Returns the files that it consists of, `path` first."""
    with Staging() as staging:
        return stage(staging, model, path, external_above)


def stage(
    staging: Staging, model: ir.Model, path: Path, external_above: int = EXTERNAL_DATA_BYTES
) -> list[Path]:
    """`save`, as one of several files that appear together or not at all."""
    with reported_as_unwritable(path):
        large = _large_weights(model)
        if large and weight_bytes(model) > external_above:
            return [path, _stage_with_data_file(staging, model, path, large)]
        staging.write(path, serialize(model))
        if path.exists() and _data_files(path):
            staging.while_committing(_pair_guard(path, keep=None))
        return [path]


def _stage_with_data_file(
    staging: Staging, model: ir.Model, path: Path, large: dict[ir.Value, ir.TensorProtocol]
) -> Path:
    # The data file is named after its content, so it never overwrites the one that the earlier
    # model reads, and replacing the model switches both in one step.
    data_scratch, model_scratch = staging.scratch(path), staging.scratch(path)
    with data_scratch.open("wb") as file:
        offsets, digest = _stream([*large.values()], file)
    data_path = path.with_name(f"{path.name}.{digest}.data")

    def write_model(location: str) -> None:
        places = {x: (location, offset) for x, offset in zip(large, offsets, strict=True)}
        model_scratch.write_bytes(_to_bytes_with(model, places))

    write_model(data_scratch.name)
    _check(model_scratch)
    write_model(data_path.name)
    staging.move(data_scratch, data_path, mode_of=path)
    staging.move(model_scratch, path)
    staging.while_committing(_pair_guard(path, keep=data_path))
    return data_path


def _stream(tensors: list[ir.TensorProtocol], file: BinaryIO) -> tuple[list[int], str]:
    digest, offsets = xxhash.xxh3_64(), []
    for tensor in tensors:
        digest.update(padding := bytes(-file.tell() % _PAGE_BYTES))
        file.write(padding)
        offsets.append(file.tell())
        for chunk in _chunks(tensor):
            digest.update(chunk)
            file.write(chunk)
    return offsets, digest.hexdigest()


def _chunks(tensor: ir.TensorProtocol) -> Iterator[bytes | memoryview]:
    if isinstance(tensor, StoredTensor):
        yield from tensor.chunks()
    elif tensor.dtype.bitwidth < 8:
        yield tensor.tobytes()
    else:
        # A filled or transposed array is only a view: lay it out a piece at a time.
        pieces = np.nditer(
            tensor.numpy(), ["external_loop", "buffered"], order="C", buffersize=CHUNK_BYTES
        )
        yield from (np.ascontiguousarray(piece).view(np.uint8).data for piece in pieces)


def _data_files(path: Path) -> list[Path]:
    return list(path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 16}.data"))


@contextmanager
def _pair_guard(path: Path, keep: Path | None) -> Iterator[None]:
    """Remove the earlier model's data file once the model has been replaced.

    The lock keeps one build from removing the file that another is about to point `path` at.
    """
    with locked(path):
        yield
        remove_unused((file for file in _data_files(path) if file != keep), path.parent)


def _weights(model: ir.Model) -> Iterator[tuple[ir.Value, ir.TensorProtocol]]:
    for x in model.graph.initializers.values():
        if x.const_value is not None and x.dtype != ir.DataType.STRING:
            yield x, x.const_value


def _large_weights(model: ir.Model) -> dict[ir.Value, ir.TensorProtocol]:
    return {x: t for x, t in _weights(model) if t.nbytes >= _SMALLEST_EXTERNAL_TENSOR}


def weight_bytes(model: ir.Model) -> int:
    return sum(tensor.nbytes for _, tensor in _weights(model))


def _to_bytes(model: ir.Model) -> bytes:
    data: bytes = ir.serde.serialize_model(model).SerializeToString()
    return data


def _to_bytes_with(model: ir.Model, places: Mapping[ir.Value, _Place]) -> bytes:
    """The model, with these weights as external data."""
    held = {x: tensor for x, tensor in _weights(model) if x in places}
    try:
        for x, tensor in held.items():
            shape = ir.Shape(tensor.shape.numpy())
            x.const_value = ir.ExternalTensor(
                *places[x], tensor.nbytes, tensor.dtype, shape=shape, name=x.name or ""
            )
        return _to_bytes(model)
    finally:
        for x, tensor in held.items():
            x.const_value = tensor


def _check(model: bytes | Path) -> None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise InputError(f"the model is not valid ONNX: {str(error).strip()}") from None
