"""`record`, and the WebNN JSON that it writes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nnconv import InputError, Settings, convert
from nnconv.api.recording import record
from nnconv.converter.frontends.formats import read_sources
from nnconv.converter.frontends.webnn_json_writer import Fixture, write_fixtures
from nnconv.converter.graph.reference import evaluate
from nnconv.converter.source import Reading
from nnconv.validators.accuracy.sample_data import complete
from nnconv.validators.cases.reader import read_cases
from tests.core.graphs import graph, relu, step, tensor, write

EXAMPLES = Path(__file__).parents[2] / "examples" / "plugins"


@pytest.fixture
def read(plugins):
    return lambda path: read_cases(path, Reading(plugins.extensions))


def test_it_saves_what_validate_would_have_used(tmp_path, read):
    source = write(tmp_path / "net.json", graph({"x": tensor(["n", 3])}, step("exp", "y", "x")))
    assert record(source, tmp_path / "out") == [tmp_path / "out" / "net.json"]
    (original,), (saved,) = read(source), read(tmp_path / "out" / "net.json")
    trial, example = complete(original.model(), original.example(), Settings()), saved.example()
    np.testing.assert_array_equal(example.inputs["x"], trial.inputs["x"], strict=True)
    np.testing.assert_array_equal(
        example.expected["y"], np.exp(trial.inputs["x"], dtype=float).astype("f")
    )
    assert example.tolerance.metric == "MODEL"
    assert str(saved.build().inputs["x"].desc) == "float32[n, 3]"


def test_large_tensors_go_beside_it_and_stale_ones_are_removed(tmp_path, read):
    source, output = write(tmp_path / "net.json", relu([100, 100])), tmp_path / "out.json"
    first = {path: path.read_bytes() for path in record(source, output)}
    assert {path: path.read_bytes() for path in record(source, output)} == first
    _, *tensors = record(source, output, seed=1, force=True)
    assert sorted(tensors) == sorted((tmp_path / "out.json.tensors").iterdir())
    assert first.keys().isdisjoint(tensors)
    example = read(output)[0].example()
    np.testing.assert_array_equal(example.expected["y"], np.maximum(example.inputs["x"], 0))


def test_wrong_expected_values_are_computed_again(tmp_path, read):
    case = graph({"x": tensor([2], [1, -1])}, step("neg", "y", "x"))
    source = write(tmp_path / "net.json", case | {"expectedOutputs": {"y": tensor([2], [5, 5])}})
    assert read(*record(source, tmp_path / "out.json"))[0].example().expected["y"].tolist() == [
        -1,
        1,
    ]


def test_an_onnx_model_becomes_a_folder(tmp_path, read):
    case = graph({"file": tensor([2])}, step("abs", "y", "file"))
    convert(write(tmp_path / "net.json", case), tmp_path)
    written = record(tmp_path / "net.onnx", tmp_path / "out")
    assert [path.name for path in written] == ["model.onnx", "inputs.npz", "expected.npz"]
    example = read(tmp_path / "out")[0].example()
    np.testing.assert_array_equal(example.expected["y"], abs(example.inputs["file"]))
    with pytest.raises(InputError, match="is a folder"):
        record(tmp_path / "net.onnx", tmp_path / "out.json")


def test_a_tfjs_model_keeps_its_format_and_its_data(tmp_path):
    settings = Settings(plugins=[EXAMPLES / "scaled_tanh.py"])
    model = shutil.copytree(EXAMPLES / "tfjs_model", tmp_path / "model")
    copied = record(model, tmp_path / "copy", settings=settings)
    assert [path.name for path in copied] == ["model.json", "inputs.npz", "expected.npz"]
    inputs, expected = map(np.load, record(model, model, settings=settings))
    np.testing.assert_allclose(expected["squash"], 1.7 * np.tanh(inputs["x"]), rtol=1e-6)
    with pytest.raises(InputError, match="one of the sources"):
        record(model, model, settings=settings)


def test_the_source_is_never_overwritten(tmp_path):
    source = write(tmp_path / "net.json", relu())
    with pytest.raises(InputError, match="one of the sources"):
        record(source, tmp_path)
    assert json.loads(source.read_text()) == relu()


def test_the_writer_keeps_awkward_names_and_numbers(tmp_path, plugins):
    inputs = {
        "x\0😀": tensor([3], ["NaN", "-Infinity", -0.0]),
        "big": tensor([1], ["-9007199254740993n"], "int64", constant=True),
        "nibbles": tensor([5001], 7, "int4", constant=True),
    }
    steps = step("pad", "y", "x\0😀", [1], [0], value=-0.0), step("clamp", "z", "y", minValue="NaN")
    case = graph(inputs, *steps, outputs=["z", "big", "nibbles", "x\0😀"])
    (source,) = read_sources(write(tmp_path / "a.json", case), Reading(plugins.extensions))
    original = source.build()
    original.output("twin", original.outputs["z"])
    write_fixtures(tmp_path / "b.json", [Fixture("case", original, source.example())])
    (copy,) = read_sources(tmp_path / "b.json", Reading(plugins.extensions))
    before, after = (
        {name: y.tobytes() for name, y in evaluate(model, each.example().inputs).items()}
        for model, each in ((original, source), (copy.build(), copy))
    )
    assert [*after.items()] == [*before.items()]
