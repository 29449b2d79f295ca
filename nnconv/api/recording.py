"""`nnconv record`."""

import shutil
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from nnconv.converter.errors import InputError, quoted, require
from nnconv.converter.files import AnyPath, Staging, refuse_overwriting, reported_as_unwritable
from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.formats import MODEL_NAMES
from nnconv.converter.frontends.webnn_json_writer import write_fixtures
from nnconv.converter.settings import Settings
from nnconv.converter.source import Example, Reading
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.accuracy.sample_data import complete
from nnconv.validators.cases.case import DataCase
from nnconv.validators.cases.data_cases import data_cases, placed
from nnconv.validators.cases.data_files import archive_paths, model_with_data
from nnconv.validators.cases.recording import as_example, as_fixture, stage_data, write_onnx_fixture
from nnconv.validators.models.source_model import SourceModel


def record(
    source: AnyPath,
    output: AnyPath,
    *,
    select: str | None = None,
    settings: Settings | None = None,
    seed: int = 0,
    force: bool = False,
) -> list[Path]:
    """Save each graph in `source` as a fixture, with the NumPy reference's outputs.

    Inputs that have no data are seeded. `output` is a `.json` file or a folder. In a folder, a
    TensorFlow.js or ONNX model keeps its format. Without `force`, no file that is there is
    changed. Returns the fixture's files.
    """
    require(seed >= 0, "--seed cannot be negative")
    settings, output = settings or Settings(), Path(output)
    reading = Reading(load_plugins(settings.plugins).extensions, settings)
    recorded = []
    for path, case in data_cases(_without_neighbours(Path(source)), reading, select):
        with placed(path, case):
            recorded.append((case.name, *_record(case, settings, seed)))
    reading.refuse_unused_shapes()

    read = [*reading.files]
    fixtures = [as_fixture(name, x.graph, data) for name, x, data in recorded if x.graph]
    (_, model, example), *others = recorded
    is_whole = not (others or settings.inputs or settings.outputs)
    is_tfjs = model.graph and model.graph.contract == "tfjs"
    if fixtures and not (is_tfjs and is_whole and output.suffix.lower() != ".json"):
        require(len(fixtures) == len(recorded), "ONNX models and graphs cannot share a fixture")
        if output.suffix.lower() != ".json":
            output /= f"{Document(read[0]).stem}.json"
        refuse_overwriting([output], read)
        return write_fixtures(output, fixtures, force=force)
    if others:
        raise InputError(f"a folder holds one of its {len(recorded)} cases", "choose one with -k")
    _, expected = archive_paths(output)
    if not force and expected.resolve() in map(Path.resolve, read):
        hint = "write to another folder, or record it again with --force"
        raise InputError(f"{expected} is one of the sources", hint)
    is_in_place = read[0].name in MODEL_NAMES and read[0].parent.resolve() == output.resolve()
    if model.graph or (is_in_place and is_whole):
        return _write_with_copies(output, [] if is_in_place else read, example, force)
    refuse_overwriting([output / "model.onnx"], read)
    return write_onnx_fixture(output, model, example, force=force)


def _without_neighbours(source: Path) -> Path:
    """A model's folder stands for the model, whatever other fixtures it holds."""
    return (model_with_data(source) if source.is_dir() else None) or source


def _record(case: DataCase, settings: Settings, seed: int) -> tuple[SourceModel, Example]:
    model, given = case.model(), case.example()
    sample = complete(model, replace(given, expected={}), settings, seed)
    if "seeded" in sample.labels and given.expected:  # their tolerance was chosen for other inputs
        sample = replace(sample, tolerance=None)
    if sample.remark:
        warnings.warn(f"{quoted(case.name)}: {sample.remark}", stacklevel=1)
    return model, as_example(sample)


def _write_with_copies(
    folder: Path, model_files: Sequence[Path], example: Example, force: bool
) -> list[Path]:
    """The first file is the model. The others keep their places around it."""
    copies = {
        file: folder / (file.relative_to(model_files[0].parent) if i else "model.json")
        for i, file in enumerate(model_files)
        if file.suffix.lower() != ".npz"
    }
    with Staging(force=force) as staging:
        for file, copy in copies.items():
            with reported_as_unwritable(copy):
                staging.move(shutil.copyfile(file, staging.scratch(copy)), copy)
        return [*copies.values(), *stage_data(staging, folder, example)]
