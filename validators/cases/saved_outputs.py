"""`--save-outputs`: each sample's inputs with a device's outputs, as a folder for `--data`."""

import hashlib
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from nnconv.converter.errors import InputError, OutputError, require
from nnconv.converter.files import Staging, refuse_overwriting, reported_as_unwritable
from nnconv.converter.graph.datatypes import Array
from nnconv.validators.accuracy.comparison import is_inexact
from nnconv.validators.cases import data_files
from nnconv.validators.cases.archive import archived
from nnconv.validators.options import RunOptions
from nnconv.validators.results import JUDGED, Result

_MARK = b"nnconv-outputs 1"
"""The comment in each archive. No file without it is replaced."""


def save_sample(scratch: Path, result: Result, name: str, arrays: Mapping[str, Array]) -> None:
    """A worker's part. `scratch` is that of the run's `SavedOutputs`."""
    path = _own_folder(scratch, result) / f"{_file_name(name.replace('.npz', ''))}.npz"
    while path.exists():  # two names differ only in what a file's name cannot hold
        path = path.with_stem(f"{path.stem}_")
    storable = {key: _storable(x) for key, x in arrays.items() if isinstance(x, np.ndarray)}
    with reported_as_unwritable(scratch):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(archived(storable, _MARK))


def saving_outputs(options: RunOptions, stack: ExitStack) -> tuple[RunOptions, SavedOutputs | None]:
    """The options for the workers, which save in a scratch folder, and what commits that."""
    if (criteria := options.criteria).save_outputs is None:
        return options, None
    require(not options.compile_only, "--save-outputs has nothing to save under --compile-only")
    saved = stack.enter_context(closing(SavedOutputs(criteria.save_outputs, criteria.data)))
    return replace(options, criteria=replace(criteria, save_outputs=saved.scratch)), saved


class SavedOutputs:
    """Outputs gather in a scratch folder, and take their places once the run has ended."""

    def __init__(self, folder: Path, data: Path | None) -> None:
        self._folder = folder
        self._cases: dict[str, list[tuple[str, int]]] = {}
        if data and data.exists() and folder.exists() and data.samefile(folder):
            raise InputError("--save-outputs would replace the samples of --data").at(folder)
        _earlier_outputs(folder, [data] if data else [])
        near = next(x for x in (folder, *folder.absolute().parents) if x.exists())
        if not near.is_dir():
            raise OutputError(f"cannot write it: {near.name} is not a folder").at(folder)
        with reported_as_unwritable(folder):
            self._scratch = tempfile.TemporaryDirectory(prefix=".nnconv-", dir=near)
        self.scratch = Path(self._scratch.name).absolute()

    def close(self) -> None:
        self._scratch.cleanup()

    def commit(self, results: Sequence[Result], read: Collection[Path], *, nested: bool) -> None:
        """With `nested`, each result gets a folder `CASE/DEVICE`."""
        with reported_as_unwritable(self._folder), Staging() as staging:
            for result in results:
                if result.status in JUDGED and (own := _own_folder(self.scratch, result)).exists():
                    folder = self._subfolder(result) if nested else self._folder
                    _stage(staging, own, folder, read)
                    result.saved_outputs = folder.as_posix()

    def _subfolder(self, result: Result) -> Path:
        """The second case of a name gets `NAME+2`."""
        name, case = _file_name(result.case), (result.file, result.index)
        if case not in (alike := self._cases.setdefault(name.lower(), [])):
            alike.append(case)
        number = alike.index(case) + 1
        return (
            self._folder / (f"{name}+{number}" if number > 1 else name) / _file_name(result.device)
        )


def _stage(staging: Staging, source: Path, folder: Path, read: Iterable[Path]) -> None:
    for earlier in _earlier_outputs(folder, read):
        if not (source / earlier.name).exists():
            hint = "give --save-outputs a new folder, or remove the earlier outputs"
            cause = f"it holds the outputs of other samples, such as {earlier.name}"
            raise InputError(cause, hint).at(folder)
    for path in sorted(source.iterdir()):
        staging.move(path, folder / path.name)


def _earlier_outputs(folder: Path, read: Iterable[Path]) -> list[Path]:
    """Any other samples there would be lost, or mixed with the new ones, and are refused."""
    archives = data_files.matching(folder, r".*\.npz")
    refuse_overwriting(archives, read)
    for path in [*archives, *map(folder.joinpath, data_files.data_sets(folder))]:
        with suppress(OSError, BadZipFile), ZipFile(path) as archive:
            if archive.comment == _MARK:
                continue
        hint = "give --save-outputs a new folder, or one that it has written"
        raise InputError(f"it holds other data, such as {path.name}", hint).at(folder)
    return archives


def _own_folder(scratch: Path, result: Result) -> Path:
    key = ascii((result.file, result.index, result.device))
    return scratch / hashlib.sha256(key.encode()).hexdigest()[:16]


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("._")[:100] or "_"


def _storable(values: Array) -> Array:
    """NumPy's files lack some types. Its default ones become the model's when they are read."""
    if values.dtype.kind == "O":
        return values.astype(str)
    if values.dtype.kind == "V":
        return values.astype(np.float64 if is_inexact(values) else np.int64)
    return values
