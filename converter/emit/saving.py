"""Checks a model and writes it, with large weights streamed to a file of their own."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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


def serialize(model: ir.Model) -> bytes:
    """The model's bytes, weights included, once it has passed ONNX's full check."""
    data = _to_bytes(model)
    _check(data)
    return data


@contextmanager
def loadable(model: ir.Model) -> Iterator[bytes | Path]:
    """The checked model as a runtime takes it: bytes, or a temporary file if it is large."""
    if _weight_bytes(model) <= EXTERNAL_DATA_BYTES:
        yield serialize(model)
        return
    with tempfile.TemporaryDirectory(prefix="nnconv-", ignore_cleanup_errors=True) as folder:
        yield save(model, Path(folder, "model.onnx"))[0]


def save(model: ir.Model, path: Path, external_above: int = EXTERNAL_DATA_BYTES) -> list[Path]:
    """Write the checked model. Returns the files that it consists of, `path` first."""
    with Staging() as staging:
        return stage(staging, model, path, external_above)


def stage(
    staging: Staging, model: ir.Model, path: Path, external_above: int = EXTERNAL_DATA_BYTES
) -> list[Path]:
    """`save`, as one of several files that appear together or not at all."""
    with reported_as_unwritable(path):
        large = {x: t for x, t in _weights(model) if t.nbytes >= _SMALLEST_EXTERNAL_TENSOR}
        if large and _weight_bytes(model) > external_above:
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
        for (x, tensor), offset in zip(large.items(), offsets, strict=True):
            shape = ir.Shape(tensor.shape.numpy())
            x.const_value = ir.ExternalTensor(
                location, offset, tensor.nbytes, tensor.dtype, shape=shape, name=x.name or ""
            )
        try:
            model_scratch.write_bytes(_to_bytes(model))
        finally:
            for x, tensor in large.items():
                x.const_value = tensor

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


def _chunks(tensor: ir.TensorProtocol) -> Iterator[bytes]:
    if isinstance(tensor, StoredTensor):
        yield from tensor.chunks()
    elif tensor.dtype.bitwidth < 8:
        yield tensor.tobytes()
    else:
        # A filled or transposed array is only a view: lay it out a piece at a time.
        pieces = np.nditer(
            tensor.numpy(), ["external_loop", "buffered"], order="C", buffersize=CHUNK_BYTES
        )
        yield from (np.asarray(piece).tobytes() for piece in pieces)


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


def _weight_bytes(model: ir.Model) -> int:
    return sum(tensor.nbytes for _, tensor in _weights(model))


def _to_bytes(model: ir.Model) -> bytes:
    data: bytes = ir.serde.serialize_model(model).SerializeToString()
    return data


def _check(model: bytes | Path) -> None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise InputError(f"the model is not valid ONNX: {str(error).strip()}") from None
