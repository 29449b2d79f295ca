"""Data that lies beside a model: two .npz files, or ONNX's `test_data_set_N` folders."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import onnx
import onnx_ir as ir

from nnconv.converter.errors import InputError, located, quoted
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.formats import MODEL_NAMES, read_sources
from nnconv.converter.frontends.onnx_model import loading
from nnconv.converter.source import Example, Model, Reading, Source, UnknownRankError
from nnconv.validators.cases import data_files, tensor_files
from nnconv.validators.cases.archive import Archive
from nnconv.validators.cases.case import DataCase, stopping_the_run
from nnconv.validators.cases.tensor_files import OtherModelError
from nnconv.validators.cases.tolerance_file import read_tolerance
from nnconv.validators.models.kinds import source_model


def cases(source: Source, reading: Reading) -> list[DataCase]:
    """One case for each set of data beside the source. With none, the source is its own case."""
    model, folder = source.path, source.path.parent
    if not data_files.may_have_data(folder):
        return [DataCase.of(source)]
    is_main = model.name in MODEL_NAMES
    is_graph = not (is_main or data_files.is_model(model))
    if is_graph and any(map(data_files.is_model, folder.iterdir())):
        return [DataCase.of(source)]

    examples, sets = {}, data_files.data_sets(folder)
    if data_files.spelt_archives(folder) or not sets:
        examples["inputs.npz"] = partial(_from_archives, source, reading)
    has_onnx = any(file.suffix.lower() == ".onnx" for file in folder.iterdir())
    if model.suffix.lower() == ".onnx" or not (examples or has_onnx):
        examples |= {name: partial(_from_data_set, model, name, reading) for name in sets}
    if is_graph or (not is_main and data_files.model_with_data(folder)):
        examples = {key: partial(_if_it_fits, source, x) for key, x in examples.items()}
    name = folder.resolve().name if is_main and data_files.has_data(folder) else source.name
    return [
        DataCase(
            f"{name} {key}" if len(examples) > 1 else name,
            partial(_build_for, source, example, reading),
            example,
        )
        for key, example in examples.items()
    ] or [DataCase.of(source)]


def case_for_data(source: Source, reading: Reading, data: Path) -> DataCase:
    """With --data, what lies beside the model is not read."""
    is_main = source.path.name in MODEL_NAMES
    name = source.path.parent.resolve().name if is_main else source.name
    return DataCase(
        name or source.name, partial(_build_for, source, partial(_first, data), reading)
    )


def _first(data: Path) -> Example:
    """The first sample in .npz files, for a model that has to be built before data is checked."""
    with stopping_the_run(), located(data):
        if data.is_dir():
            return Example(
                next(map(data_files.read_archive, data_files.matching(data, r".*\.npz")), {})
            )
        with Archive(data) as archive:
            rows = (key for key, shape in archive.shapes().items() if shape and shape[0])
            return Example({key: next(archive.rows(key)) for key in rows})


def _build_for(source: Source, example: Callable[[], Example], reading: Reading) -> Model:
    """An input that declares no shape takes that of its data."""
    try:
        return source.build()
    except UnknownRankError:
        shapes = {name: x.shape for name, x in example().inputs.items()} | {
            **reading.settings.shapes
        }
        shaped = replace(reading, settings=replace(reading.settings, shapes=shapes))
        return read_sources(source.path, shaped)[0].build()


def _names(source: Source) -> tuple[set[str], set[str]]:
    """Those of the inputs, and those of the outputs."""
    try:
        model = source_model(source.build())
    except UnknownRankError:
        graph = loading.parse_model(Document(source.path).data).graph
        return {x.name for x in graph.input}, {x.name for x in graph.output}
    return {*model.signature()}, {*model.output_types}


def _if_it_fits(source: Source, example: Callable[[], Example]) -> Example:
    """Data that may belong to something else is used if the source has its names, and no data."""
    own = source.example()
    if not (own.inputs or own.expected):
        with suppress(OtherModelError):
            found, (inputs, outputs) = example(), _names(source)
            if found.inputs and found.inputs.keys() <= inputs and found.expected.keys() <= outputs:
                return found
    return own


def _from_archives(source: Source, reading: Reading) -> Example:
    model = source.path
    paths = data_files.archive_paths(model.parent)
    given, expected = (
        data_files.read_archive(reading.file_beside(model, path.name)) if path.exists() else {}
        for path in paths
    )
    if expected and not paths[0].exists():
        raise InputError(f"there is an {paths[1].name}, but no inputs.npz")
    for path in [] if expected else data_files.archives(model.parent):
        if path != paths[0] and (paths[0].exists() or _is_meant_for(source, path, reading)):
            cause = f"{quoted(path.name)} gives no expected outputs, so it would be passed over"
            hint = "inputs belong in inputs.npz and outputs in expected.npz, under their names"
            raise InputError(cause if given else f"{quoted(path.name)} would be passed over", hint)
    if not paths[0].exists():
        return source.example()
    return Example(given, expected, read_tolerance(model, reading))


def _is_meant_for(source: Source, archive: Path, reading: Reading) -> bool:
    """An archive of another name may be anything, such as the weights that were exported."""
    names = set.union(*_names(source))  # building also finds the files that hold weights
    if archive in reading.files:
        return False
    with suppress(OSError, BadZipFile), ZipFile(archive) as content:
        if any(member.removesuffix(".npy") in names for member in content.namelist()):
            return True
    return data_files.is_named_like_data(archive)


def _from_data_set(model: Path, data_set: str, reading: Reading) -> Example:
    if model.suffix.lower() != ".onnx":
        raise OtherModelError(f"{data_set} is for an ONNX model", "use inputs.npz and expected.npz")
    graph = loading.parse_model(Document(model).data).graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs = sorted(graph.input, key=lambda x: x.name in constants)
    with located(data_set):
        given, expected = tensor_files.read(
            model.parent / data_set,
            _types(inputs),
            _types(graph.output),
            lambda file: loading.load_tensor(
                reading.file_beside(model, f"{data_set}/{file}"), reading
            ),
        )
    if missing := [x.name for x in inputs if x.name not in constants and x.name not in given]:
        raise OtherModelError(f"{data_set} has no file for the input {quoted(missing[0])}")
    return Example(given, expected, read_tolerance(model, reading) or tensor_files.TOLERANCE)


def _types(values: Sequence[onnx.ValueInfoProto]) -> tensor_files.Types:
    return {
        x.name: ir.DataType(x.type.tensor_type.elem_type)
        if x.type.HasField("tensor_type")
        else None
        for x in values
    }
