"""Saves a model's inputs and expected outputs, so that they make a fixture."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

import msgspec
import onnx_ir as ir

from nnconv.converter.emit.saving import stage
from nnconv.converter.errors import InputError
from nnconv.converter.files import Staging
from nnconv.converter.frontends.webnn_json_writer import Fixture
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import Dims, Symbol
from nnconv.converter.graph.graph import Graph
from nnconv.converter.source import Example
from nnconv.validators.accuracy.budgets import MODEL_RULE, tolerances_for
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.cases.archive import archived
from nnconv.validators.cases.data_files import archive_paths, read_archive
from nnconv.validators.models.graph_model import GraphModel
from nnconv.validators.models.source_model import SourceModel


def as_example(sample: Sample) -> Example:
    """The sample's data, with its tolerance spelt out: a file does not say that data is seeded."""
    seeded = "seeded" in sample.labels
    each, _ = tolerances_for(sample.model, sample.expected, sample.tolerance, seeded=seeded)
    widest = max(each.values(), key=lambda tolerance: (tolerance.relative, tolerance.value))
    if widest.metric == "MODEL":  # or one float16 output would loosen the others
        widest = sample.tolerance or MODEL_RULE
    return Example(sample.inputs, sample.expected, widest)


def as_fixture(name: str, graph: Graph, example: Example) -> Fixture:
    """WebNN JSON holds names, but not sizes computed from them. With those, the graph is pinned."""
    options = (value for node in graph.nodes for value in msgspec.structs.astuple(node.options))
    shapes = [
        *(x.shape for x in graph.inputs.values()),
        *(x for x in options if isinstance(x, Dims)),
    ]
    if any(isinstance(dim, Symbol) and not dim.name for shape in shapes for dim in shape):
        graph = GraphModel(graph).pinned(example.inputs).graph
    return Fixture(name, graph, example)


def write_onnx_fixture(
    folder: Path, model: SourceModel, example: Example, *, force: bool
) -> list[Path]:
    if folder.suffix.lower() in (".json", ".onnx"):
        raise InputError("an ONNX model's fixture is a folder", "give -o a folder").at(folder)
    with Staging(force=force) as staging:
        files = stage(staging, cast(ir.Model, model.for_lowering()), folder / "model.onnx")
        return files + stage_data(staging, folder, example)


def stage_data(staging: Staging, folder: Path, example: Example) -> list[Path]:
    """The two archives that make a model's folder a fixture."""
    archives = dict(zip(archive_paths(folder), (example.inputs, example.expected), strict=True))
    for path, arrays in archives.items():
        if not _holds(path, arrays):
            staging.write(path, archived(arrays))
    return [*archives]


def _holds(path: Path, arrays: Mapping[str, Array]) -> bool:
    """Whether the archive has just these arrays, however it is ordered or compressed."""
    try:
        held = read_archive(path)
    except InputError:
        return False
    ordered = {name: held[name] for name in arrays if name in held}
    return held.keys() == arrays.keys() and archived(ordered) == archived(arrays)
