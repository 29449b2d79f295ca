"""Writes files so that a failed or interrupted run leaves the earlier ones whole."""

import filecmp
import mmap
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Self

from nnconv.converter.errors import InputError, OutputError

type AnyPath = str | os.PathLike[str]

_STDOUT, _STDERR = 1, 2
_SCRATCH_PREFIX = ".nnconv-"
_ONNX_START = b"\x08"  # the tag of a model's first field, ir_version


class Staging:
    """Files that take their places together when the `with` block ends without an error.

    Without `force`, none is written if one would change a file that is there.
    """

    def __init__(self, *, force: bool = True) -> None:
        self.force = force
        self._scratches: list[Path] = []
        self._moves: list[tuple[Path, Path]] = []
        self._guards: list[AbstractContextManager[object]] = []

    def write(self, path: Path, content: bytes | str, *, mode_of: Path | None = None) -> None:
        """Stage a file. Text is written as UTF-8."""
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        with reported_as_unwritable(path):
            if (stream := _stream_at(path)) is not None:
                with open(stream, "wb", closefd=isinstance(stream, Path)) as file:
                    file.write(data)
                return
            target = path.resolve() if path.is_symlink() else path
            (scratch := self.scratch(target)).write_bytes(data)
            self.move(scratch, target, mode_of=mode_of)

    def scratch(self, path: Path) -> Path:
        """A free name on the file system of `path`. No folder is made before the commit."""
        if path.is_dir():
            raise OutputError("cannot write it: it is a folder").at(path)
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir():
            raise OutputError(f"cannot write it: {folder.name} is not a folder").at(path)
        self._scratches.append(folder / f"{_SCRATCH_PREFIX}{os.urandom(8).hex()}.tmp")
        return self._scratches[-1]

    def move(self, scratch: Path, path: Path, *, mode_of: Path | None = None) -> None:
        """The new file gets the permissions of the one that it replaces, or those of `mode_of`."""
        if not self.force and _would_change(path, scratch):
            hint = "write to another path, or replace it with --force"
            raise InputError("it exists, with other content", hint).at(path)
        # Some file systems have no permissions to set.
        with suppress(OSError):
            shutil.copymode(path if path.exists() else mode_of or path, scratch)
        self._moves.append((scratch, path))

    def while_committing(self, guard: AbstractContextManager[object]) -> None:
        self._guards.append(guard)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                self._commit()
        finally:
            for scratch in self._scratches:
                if scratch.exists():
                    scratch.unlink()

    def _commit(self) -> None:
        with ExitStack() as guards:
            for guard in self._guards:
                guards.enter_context(guard)
            for scratch, path in self._moves:
                with reported_as_unwritable(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    scratch.replace(path)


def _would_change(path: Path, new: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0 and not filecmp.cmp(path, new, shallow=False)


def write_file(path: Path, content: bytes | str) -> None:
    """Replace `path` in one step."""
    with Staging() as staging:
        staging.write(path, content)


def check_writable(path: Path) -> None:
    """Fail now, not after a long run, if `write_file` could not write `path`."""
    with reported_as_unwritable(path), Staging() as staging:
        if _stream_at(path) is None:
            staging.scratch(path).touch()


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    read = {_identity(path) for path in inputs if path.exists()}
    for path in outputs:
        if path.exists() and _identity(path) in read:
            raise InputError(f"{path} is one of the sources", "write to another path")


def _identity(path: Path) -> object:
    """The same for each name of a file, as on a file system that ignores case."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def naming(name: str, folder: Path) -> Iterator[Path]:
    """The ONNX and JSON files in `folder` that hold this file name, and so may need that file."""
    for path in folder.iterdir():
        if path.name.startswith(_SCRATCH_PREFIX) or not path.is_file():
            continue
        with suppress(OSError, ValueError), path.open("rb") as file:  # unreadable, or empty
            if file.read(1) == _ONNX_START or ".json" in path.name.lower():
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    if content.find(os.fsencode(name)) >= 0:
                        yield path


def remove_unused(files: Iterable[Path], folder: Path) -> None:
    """Remove earlier outputs, but none that a renamed or copied model in `folder` needs."""
    for path in files:
        if not any(naming(path.name, folder)):
            path.unlink(missing_ok=True)


def refuse_repeats(outputs: Iterable[Path]) -> None:
    taken = set()
    for path in outputs:
        if path.resolve() in taken and _stream_at(path) is None:
            raise InputError("two options name this file", "give each its own").at(path)
        taken.add(path.resolve())


def locked(path: Path) -> AbstractContextManager[object]:
    """Keeps other nnconv processes from changing `path`, without leaving a file beside it."""
    from filelock import FileLock

    key = zlib.crc32(bytes(path.resolve()))
    return FileLock(lock_folder() / f"nnconv-{key:08x}.lock", mode=0o666)


@cache
def lock_folder() -> Path:
    """Fixed at the first call, which a worker makes before it takes a private temporary folder."""
    return Path(tempfile.gettempdir())


@contextmanager
def reported_as_unwritable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write it: {error.strerror or error}").at(path) from error


def _stream_at(path: Path) -> int | Path | None:
    """What to open, for a path that is written to and never replaced.

    /dev/stdout may lead to a log file, which this process has open and others are adding to.
    """
    if is_stdout(path):
        return _STDOUT
    if _is_open_as(path, _STDERR):
        return _STDERR
    return path if path.is_char_device() or path.is_fifo() else None


def is_stdout(path: Path) -> bool:
    return str(path) == "-" or _is_open_as(path, _STDOUT)


def _is_open_as(path: Path, descriptor: int) -> bool:
    with suppress(OSError):
        status = path.stat()
        # Windows numbers no pipe or device, so all would seem the same.
        return status.st_ino != 0 and os.path.samestat(status, os.fstat(descriptor))
    return False
