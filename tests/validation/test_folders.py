"""Model folders as people keep them: their data is used, or the run says why not."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import nnconv
from nnconv.api.compilation import CheckFailed
from tests.core.graphs import graph, step, tensor, write
from tests.validation.cases import relu, statuses

X = np.float32([1, -2])


def write_model(path, x="x"):
    text = f'<ir_version: 10, opset_import: ["": 21]> g (float[2] {x}) => (float[2] y)'
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(f"{text} {{ y = Neg({x}) }}"), path, "protobuf")
    return path


def write_data(folder, expected=-X, names=("inputs.npz", "expected.npz")):
    for name, arrays in zip(names, ({"x": X}, {"y": expected}), strict=False):
        with (folder / name).open("wb") as file:
            np.savez(file, **arrays)


def validate(path, **options):
    return nnconv.validate(path, jobs=1, runs=0, **options)


@pytest.mark.parametrize("model", ["model.onnx", "net.onnx", "Model.ONNX"])
@pytest.mark.parametrize(
    "names",
    [
        ("input.npz", "expected.npz"),
        ("Inputs.NPZ", "Expected.NPZ"),
        ("inputs.npz", "expected_output.npz"),
    ],
)
def test_other_spellings_are_used_and_not_counted_as_ignored(tmp_path, model, names):
    write_model(tmp_path / model)
    write_data(tmp_path, X, names)
    (tmp_path / "._inputs.npz").write_bytes(b"from macOS")
    report = validate(tmp_path)
    assert (statuses(report), report.ignored) == (["fail"], [])


@pytest.mark.parametrize("model", ["model.onnx", "net.onnx"])
@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["sample.npz"], '"sample.npz" would be passed over'),
        (["test_in.npz", "golden.npz"], '"golden.npz" would be passed over'),
        (["test_data_0.npz"], '"test_data_0.npz" would be passed over'),
        (["input_0.npy"], '"input_0.npy" would be passed over'),
        (["inputs.npz", "input.npz"], "both input.npz and inputs.npz"),
    ],
)
def test_data_that_cannot_be_used_is_bad_input(tmp_path, model, names, said):
    write_model(tmp_path / model)
    write_data(tmp_path, names=names)
    report = validate(tmp_path)
    assert (report.exit_status, said in report.results[0].message) == (2, True)


def test_a_misnamed_file_in_a_data_set_is_bad_input(tmp_path):
    write_model(tmp_path / "model.onnx")
    (data_set := tmp_path / "Test_Data_Set_0").mkdir()
    for name in ("Input_0.PB", "output0.pb"):
        (data_set / name).write_bytes(onnx.numpy_helper.from_array(X).SerializeToString())
    assert "output0.pb would be passed over" in validate(tmp_path).results[0].message
    (data_set / "output0.pb").rename(data_set / "output_0.pb")
    report = validate(tmp_path)
    assert (statuses(report), report.ignored) == (["fail"], [])


def test_an_archive_about_something_else_is_left_alone(tmp_path):
    write_model(tmp_path / "model.onnx")
    np.savez(tmp_path / "classes.npz", names=X)
    report = validate(tmp_path)
    assert (statuses(report), report.results[0].case) == (["pass"], "model")


@pytest.mark.parametrize("first", ["a.onnx", "model.onnx"])
def test_a_second_model_does_not_hide_the_data(tmp_path, first):
    write_model(tmp_path / first)
    second = write_model(tmp_path / "b.onnx")
    write_data(tmp_path, X)
    assert statuses(validate(tmp_path)) == ["fail", "fail"]
    assert statuses(validate(second)) == ["fail"]


@pytest.mark.parametrize(("first", "exit_status"), [("a.onnx", 2), ("model.onnx", 0)])
def test_a_model_that_the_data_does_not_fit_needs_another_to_own_it(tmp_path, first, exit_status):
    write_model(tmp_path / first)
    write_model(tmp_path / "b.onnx", "other")
    write_data(tmp_path)
    assert validate(tmp_path).exit_status == exit_status


def test_a_graph_without_data_takes_that_of_its_folder(tmp_path):
    write(tmp_path / "bare.json", graph({"x": tensor([2])}, step("neg", "y", "x")))
    write(tmp_path / "complete.json", relu("a"))
    write_data(tmp_path, X)
    assert statuses(validate(tmp_path)) == ["fail", "pass"]


@pytest.mark.parametrize(
    ("content", "status"),
    [({"atol": 0.5}, "pass"), ({"rtol": 0.01}, "fail"), (["cat"], "fail"), ({"atol": -1}, "error")],
)
def test_data_json_gives_the_tolerance_of_archives(tmp_path, content, status):
    write_model(tmp_path / "model.onnx")
    write_data(tmp_path, np.float32(0.25) - X)
    write(tmp_path / "data.json", content)
    report = validate(tmp_path)
    assert (statuses(report), report.ignored) == ([status], [])


def test_a_model_folder_hides_nothing(tmp_path):
    for folder, expected in ((tmp_path, -X), (tmp_path / "old", X)):
        write_model(folder / "model.onnx")
        write_data(folder, expected)
    write(tmp_path / "beside.json", relu("a"))
    (tmp_path / "notes.md").write_text("notes")
    report = validate(tmp_path)
    found = {Path(x.file).relative_to(tmp_path).name: x.status for x in report.results}
    assert found == {"": "pass", "beside.json": "pass", "old": "fail"}
    assert [Path(name).name for name in report.ignored] == ["notes.md"]
    assert [x.status for x in nnconv.explain(tmp_path)] == ["pass", "pass", "fail"]
    assert len(nnconv.record(tmp_path, tmp_path / "copy")) == 3


@pytest.mark.parametrize("named", ["", "model.onnx"])
def test_compile_checks_against_the_folder_s_data(tmp_path, named):
    folder, output = write_model(tmp_path / "net/model.onnx").parent, tmp_path / "net.ort"
    write_data(folder, X)
    with pytest.raises(CheckFailed):
        nnconv.compile(folder / named, output)
    assert not output.exists()
    write_data(folder)
    assert nnconv.compile(folder / named, output).check.labels == ()
