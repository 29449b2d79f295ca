"""The forms that `--data` keeps its samples in. They give arrays by key, unchecked."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from nnconv.converter.errors import InputError, located, quoted
from nnconv.converter.frontends.onnx_model.loading import load_tensor
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import shape_text
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.source import Reading
from nnconv.validators.cases import data_files, tensor_files
from nnconv.validators.cases.archive import Archive
from nnconv.validators.cases.tolerance_file import read_tolerance
from nnconv.validators.models.source_model import SourceModel

_FORMS = (
    "--data takes a folder of .npz files, one .npz with an extra first axis, "
    "or a folder of test_data_set_N folders"
)


class Store(ABC):
    """One of the forms that samples are kept in."""

    count: int
    tolerance: Tolerance | None = None
    """For the expected values that it holds."""

    @abstractmethod
    def place(self, index: int) -> Path: ...

    @abstractmethod
    def read(self, start: int) -> Iterator[dict[str, Array]]: ...


class _Files(Store):
    """A file or a folder a sample."""

    def __init__(
        self, folder: Path, names: Sequence[str], read: Callable[[Path], dict[str, Array]]
    ) -> None:
        self._folder, self._names, self._read, self.count = folder, names, read, len(names)

    def place(self, index: int) -> Path:
        return self._folder / self._names[index]

    def read(self, start: int) -> Iterator[dict[str, Array]]:
        return (self._read(self.place(index)) for index in range(start, self.count))


class _Stacked(Store):
    """One archive, whose arrays have an extra first axis."""

    def __init__(self, path: Path, shapes: Mapping[str, Sequence[int]]) -> None:
        self._path, self._keys = path, [*shapes]
        first = self._keys[0]
        for key, shape in shapes.items():
            if not shape:
                raise InputError(f"the key {quoted(key)} has no first axis for the samples")
            if shape[0] != shapes[first][0]:
                counts = f"{shape[0]:,} samples, but {quoted(first)} has {shapes[first][0]:,}"
                raise InputError(f"the key {quoted(key)} has {counts}")
        self.count = shapes[first][0]
        if not self.count:
            raise InputError(f"there are no samples: the first axis of {quoted(first)} is empty")

    def place(self, index: int) -> Path:
        return self._path.with_name(f"{self._path.name}[{index}]")

    def read(self, start: int) -> Iterator[dict[str, Array]]:
        with Archive(self._path) as archive:
            columns = {key: archive.rows(key, start) for key in self._keys}
            while True:
                yield {key: next(rows) for key, rows in columns.items()}


def open_store(path: Path, model: SourceModel, reading: Reading) -> Store:
    with located(path):
        if path.is_dir():
            store = _folder_store(path, model, reading)
            store.tolerance = read_tolerance(path / "data.json", reading) or store.tolerance
            return store
        if not path.exists():
            raise InputError("there is no such file or folder", _FORMS)
        reading.files[path] = None
        with Archive(path) as archive:
            shapes = archive.shapes()
        if not shapes:
            raise InputError("there are no samples: it holds no arrays")
        if _is_one_sample(shapes, model):
            return _Files(path.parent, [path.name], _read_archive)
        return _Stacked(path, shapes)


def _is_one_sample(shapes: Mapping[str, Sequence[int]], model: SourceModel) -> bool:
    """Whether the inputs lack the extra axis, and fit as they are."""
    declared = {key: x for key, (_, x) in model.signature(shapes).items() if key in shapes}
    known = {key: x for key, x in declared.items() if x is not None}
    if not known or any(len(wanted) != len(shapes[key]) for key, wanted in known.items()):
        return False
    for key, wanted in known.items():
        if wanted and isinstance(wanted[0], int) and wanted[0] != (count := shapes[key][0]):
            cause = f"the input {quoted(key)} is {shape_text(wanted)}, but its data is "
            hint = f"with an extra first axis, {count:,} samples are {shape_text([count, *wanted])}"
            raise InputError(cause + shape_text(shapes[key]), hint)
    return True


def _folder_store(folder: Path, model: SourceModel, reading: Reading) -> Store:
    archives, sets = data_files.matching(folder, r".*\.npz"), data_files.data_sets(folder)
    reading.files |= dict.fromkeys(archives)
    if archives and sets:
        raise InputError(f"there are both {archives[0].name} and {sets[0]}", "keep one form")
    if archives and archives == data_files.spelt_archives(folder):  # inputs.npz and expected.npz
        return _Files(folder.parent, [folder.name], lambda _: _read_together(archives))
    if archives:
        return _Files(folder, sorted((x.name for x in archives), key=_naturally), _read_archive)
    if not sets and not data_files.matching(folder, r"input_\d+\.pb"):
        raise InputError("there are no samples in it", _FORMS)

    def read_set(place: Path) -> dict[str, Array]:
        names = {**model.signature(()), **model.signature()}  # those with a default come last
        inputs, expected = tensor_files.read(
            place,
            {name: dtype for name, (dtype, _) in names.items()},
            model.output_types,
            lambda file: load_tensor(reading.file_beside(place / file, file), reading),
        )
        return expected | inputs

    store = _Files(*((folder, sets) if sets else (folder.parent, [folder.name])), read_set)
    store.tolerance = tensor_files.TOLERANCE
    return store


def _read_archive(path: Path) -> dict[str, Array]:
    with Archive(path) as archive:
        return archive.read()


def _read_together(paths: Sequence[Path]) -> dict[str, Array]:
    return {key: x for path in paths for key, x in data_files.read_archive(path).items()}


def _naturally(name: str) -> list[tuple[str, int]]:
    """So that 2.npz comes before 10.npz."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]
