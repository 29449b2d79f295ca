"""The samples of `--data`. They are read one at a time, so memory does not grow with them."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nnconv.converter.errors import InputError, did_you_mean, located, quoted
from nnconv.converter.frontends.onnx_model.loading import load_tensor
from nnconv.converter.graph.datatypes import Array, type_name
from nnconv.converter.graph.dims import shape_text
from nnconv.converter.source import Example, Reading
from nnconv.validators.accuracy.comparison import is_inexact
from nnconv.validators.accuracy.sample_data import as_type, complete_inputs
from nnconv.validators.cases import data_files, tensor_files
from nnconv.validators.cases.archive import Archive
from nnconv.validators.models.source_model import SourceModel

_FORMS = (
    "--data takes a folder of .npz files, one .npz with an extra first axis, "
    "or a folder of test_data_set_N folders"
)


@dataclass(frozen=True, kw_only=True)
class NamedExample(Example):
    """One sample. Its inputs are complete, and in the model's types."""

    name: str
    """`07.npz`, `all.npz[7]` or `test_data_set_7`."""
    position: int = 0


def shapes_of(arrays: Mapping[str, Array]) -> tuple[tuple[int, ...], ...]:
    return tuple(x.shape for x in arrays.values())


def open_data(
    path: Path,
    model: SourceModel,
    reading: Reading,
    *,
    extra_keys: Collection[str] = (),
    visit: Callable[[NamedExample], object] = lambda _: None,
) -> DataSet:
    """Reads and checks every sample once, so that bad data is refused before any long work.

    `extra_keys` are inputs of another model. `visit` is given each sample, and may refuse it.
    """
    data = DataSet(store := _store(path, model, reading), model, reading, extra_keys)
    sizes: dict[object, int] = {}
    groups = []
    for sample in data:
        with located(store.place(sample.position)):
            visit(sample)
        groups.append(sizes.setdefault(shapes_of(sample.inputs), len(sizes)))
    data.order_by_size = sorted(range(len(data)), key=groups.__getitem__)
    return data


class DataSet:
    """It can be indexed, and iterated any number of times."""

    order_by_size: Sequence[int]
    """Every position, with samples of the same shapes together."""

    def __init__(
        self, store: _Store, model: SourceModel, reading: Reading, extra_keys: Collection[str]
    ) -> None:
        self._store, self._model, self._extra_keys = store, model, extra_keys
        self._is_cut = bool(reading.settings.inputs or reading.settings.outputs)
        self._first_keys: tuple[str, set[str]] | None = None

    def __len__(self) -> int:
        return self._store.count

    def __iter__(self) -> Iterator[NamedExample]:
        return self.read(range(len(self)))

    def __getitem__(self, position: int) -> NamedExample:
        return next(self.read([range(len(self))[position]]))

    def read(self, positions: Iterable[int]) -> Iterator[NamedExample]:
        """These samples. Positions that follow one another are read in one pass."""
        following = None
        for position in positions:
            if position != following:
                samples = self._store.read(position)
            place, following = self._store.place(position), position + 1
            with located(place):
                sample = self._checked(place.name, position, next(samples))
            yield sample

    def _checked(self, name: str, position: int, arrays: Mapping[str, Array]) -> NamedExample:
        model = self._model
        signature, outputs = model.signature(arrays), model.output_types
        given = {**model.defaults, **arrays}
        strays = [
            key
            for key, x in arrays.items()
            if not (key in signature or key in outputs or key in self._extra_keys)
            if not model.has_weight(key, x)
        ]
        for key in signature:
            if key not in given:
                keys = f"its keys are: {', '.join(map(quoted, arrays)) or 'none'}"
                raise InputError(f"there is no data for the input {quoted(key)}", keys)
        if strays and not self._is_cut:  # a cut drops inputs and outputs, and their data with them
            names = [*signature, *outputs]
            hint = did_you_mean(strays[0], names) or f"those are: {', '.join(map(quoted, names))}"
            raise InputError(f"the key {quoted(strays[0])} is no input or output", hint)
        first, keys_of_first = self._first_keys = self._first_keys or (name, {*arrays})
        for key in sorted(keys_of_first ^ arrays.keys()):
            has, lacks = (name, first) if key in arrays else (first, name)
            raise InputError(f"{has} has the key {quoted(key)}, but {lacks} does not")
        inputs = complete_inputs(model, given)
        inputs |= {key: arrays[key] for key in self._extra_keys if key in arrays.keys() - inputs}
        expected = {key: _expected(model, key, arrays[key]) for key in outputs if key in arrays}
        tolerance = tensor_files.TOLERANCE if expected and self._store.is_onnx_test_data else None
        return NamedExample(inputs, expected, tolerance, name=name, position=position)


def _expected(model: SourceModel, name: str, data: Array) -> Array:
    """Floats of another width are kept, as from the float32 original of a float16 model."""
    dtype, shape = model.output_types[name], model.output_shapes()[name]
    data = as_type(data, dtype)
    type_fits = dtype is None or dtype.is_string() or data.dtype == dtype.numpy()
    type_fits = type_fits or bool(dtype and dtype.is_floating_point() and is_inexact(data))
    shape_fits = shape is None or (
        len(shape) == data.ndim
        and all(a == b for a, b in zip(shape, data.shape, strict=True) if isinstance(a, int))
    )
    if type_fits and shape_fits:
        return data
    declared = f"{type_name(dtype) if dtype else ''}{'' if shape is None else shape_text(shape)}"
    got = f"{data.dtype.name}{shape_text(data.shape)}"
    raise InputError(f"the output {quoted(name)} is {declared}, but its data is {got}")


class _Store(ABC):
    """One of the forms that samples are kept in."""

    count: int
    is_onnx_test_data = False

    @abstractmethod
    def place(self, index: int) -> Path: ...

    @abstractmethod
    def read(self, start: int) -> Iterator[dict[str, Array]]: ...


class _Files(_Store):
    """A file or a folder a sample."""

    def __init__(
        self, folder: Path, names: Sequence[str], read: Callable[[Path], dict[str, Array]]
    ) -> None:
        self._folder, self._names, self._read, self.count = folder, names, read, len(names)

    def place(self, index: int) -> Path:
        return self._folder / self._names[index]

    def read(self, start: int) -> Iterator[dict[str, Array]]:
        return (self._read(self.place(index)) for index in range(start, self.count))


class _Stacked(_Store):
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


def _store(path: Path, model: SourceModel, reading: Reading) -> _Store:
    with located(path):
        if path.is_dir():
            return _folder_store(path, model, reading)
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


def _folder_store(folder: Path, model: SourceModel, reading: Reading) -> _Store:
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
    store.is_onnx_test_data = True
    return store


def _read_archive(path: Path) -> dict[str, Array]:
    with Archive(path) as archive:
        return archive.read()


def _read_together(paths: Sequence[Path]) -> dict[str, Array]:
    return {key: x for path in paths for key, x in data_files.read_archive(path).items()}


def _naturally(name: str) -> list[tuple[str, int]]:
    """So that 2.npz comes before 10.npz."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]
