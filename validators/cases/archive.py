"""Reads a .npz file, whole or a row at a time, and writes one."""

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from nnconv.converter.errors import InputError, NnconvError, quoted
from nnconv.converter.graph.datatypes import Array


class Archive(ExitStack):
    """An open .npz file. Errors name the key, and the caller adds the file."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        with _readable():
            self._zip = self.enter_context(ZipFile(path))
        self._members = {name.removesuffix(".npy"): name for name in self._zip.namelist()}

    def read(self) -> dict[str, Array]:
        return {key: self._array(key) for key in self._members}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = {}
        for key in self._members:
            with self._opened(key) as member:
                shapes[key] = _header(member)[0]
        return shapes

    def rows(self, key: str, start: int = 0) -> Iterator[Array]:
        """The array's slices along its first axis. One is in memory at a time."""
        with self._opened(key) as member:
            (count, *shape), is_fortran, dtype = _header(member)
            if is_fortran or dtype.hasobject:  # its rows are not stored one after another
                yield from (_native(row) for row in self._array(key)[start:])
                return
            size = math.prod(shape) * dtype.itemsize
            if start:
                member.seek(start * size, io.SEEK_CUR)
            for _ in range(start, count):
                yield _native(np.ndarray(shape, dtype, bytearray(member.read(size))))

    def _array(self, key: str) -> Array:
        with self._opened(key) as member:
            return _native(npy.read_array(member, allow_pickle=False))

    @contextmanager
    def _opened(self, key: str) -> Iterator[IO[bytes]]:
        with _readable(f"key {quoted(key)}: "), self._zip.open(self._members[key]) as member:
            yield member


@contextmanager
def _readable(key: str = "") -> Iterator[None]:
    try:
        yield
    except NnconvError, MemoryError:
        raise
    except Exception as error:  # NumPy passes on whatever zipfile, zlib and its parser raise
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot read it: {error.strerror}") from None
        cause = f"it is not a .npz archive of numbers, or is cut short: {key}{error}"
        raise InputError(cause) from None


def _header(member: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[np.generic]]:
    is_first_version = npy.read_magic(member) == (1, 0)
    return (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(member)


def _native(array: Array) -> Array:
    array = np.asarray(array)
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def archived(arrays: Mapping[str, Array], comment: bytes = b"") -> bytes:
    """`np.savez`, which cannot take an array named "file"."""
    with ZipFile(content := io.BytesIO(), "w") as archive:
        archive.comment = comment
        for name, array in arrays.items():
            if array.dtype.kind in "VO" or "\0" in name:
                raise InputError(f"a .npz file cannot hold {quoted(name)}, of type {array.dtype}")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return content.getvalue()
