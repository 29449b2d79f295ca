"""The samples of `--data`. They are read one at a time, so memory does not grow with them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from nnconv.converter.errors import InputError, did_you_mean, located, quoted
from nnconv.converter.graph.datatypes import Array, type_name
from nnconv.converter.graph.dims import shape_text
from nnconv.converter.source import Example, Reading
from nnconv.validators.accuracy.comparison import is_inexact
from nnconv.validators.accuracy.sample_data import as_type, complete_inputs
from nnconv.validators.cases.data_stores import Store, open_store
from nnconv.validators.models.source_model import SourceModel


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
    data = DataSet(store := open_store(path, model, reading), model, reading, extra_keys)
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
        self, store: Store, model: SourceModel, reading: Reading, extra_keys: Collection[str]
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
        tolerance = self._store.tolerance if expected else None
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
