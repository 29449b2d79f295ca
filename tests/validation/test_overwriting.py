"""No command loses a file."""

import os
import stat
from pathlib import Path

import numpy as np
import pytest

import nnconv
from tests.core.graphs import adding, run, tensor, write
from tests.validation.cases import relu
from tests.validation.test_folders import X, validate, write_data, write_model


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("a.json"), relu("a"))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(said, command, *arguments, **options):
    before = contents()
    with pytest.raises(nnconv.InputError, match=said):
        command(*arguments, **options)
    assert contents() == before


def large(fill=1):
    np.save("w.npy", np.full(5000, fill, np.float32))
    return write(Path("large.json"), adding(tensor([5000], file="w.npy")))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mine.json", b'{"graph": {"inputs": {}, "operators": []}}'),
        ("cut.json", b'{"graph": {"inputs": '),
        ("model.json", b'{"modelTopology": {}}'),
        ("net.ONNX", b"\x08"),
        ("test.js", b"export default 1"),
        ("Expected.NPZ", b"PK"),
        ("group1-shard1of1", X.tobytes()),
        ("data.json", b'{"atol": 1}'),
        ("known.json", b'{"format": "nnconv-baseline"}'),
        ("tuned.json", b'{"format": "nnconv-tuning"}'),
    ],
)
def test_no_output_replaces_what_nnconv_reads(name, content):
    Path(name).write_bytes(content)
    refused("would be lost", validate, "a.json", junit=name, progress=pytest.fail)
    refused("would be lost", nnconv.bench, "a.json", json=name, progress=pytest.fail)
    refused("would be lost", nnconv.convert, "a.json", depfile=name)


def test_a_report_spares_weights_that_look_like_text():
    Path("w.txt").write_text("AAAA")
    write(Path("net.json"), adding(tensor([1], file="w.txt")))
    refused("one of the sources", validate, "net.json", html="w.txt")


def test_reports_replace_earlier_ones_even_among_fixtures():
    Path("r.md").write_text("another step's summary")
    for _ in range(2):
        assert validate(".", json="r.json", junit="r.xml", markdown="r.md", html="r.html").ok


def test_compile_spares_fixtures_and_other_models_weights():
    write(Path("b.json"), relu("b"))
    refused("would be lost", nnconv.compile, "a.json", "b.json")
    Path("net.bin").write_bytes(X.tobytes())
    write(Path("net.json"), adding(tensor([2], file="net.bin")))
    refused("net.json keeps its weights", nnconv.compile, "a.json", "net.bin")


@pytest.mark.parametrize("external_above", [0, 10**8])
@pytest.mark.parametrize("from_kept", [True, False])
def test_a_renamed_model_keeps_its_data_file(external_above, from_kept):
    nnconv.convert(large(), "m.onnx", external_above=0)
    Path("m.onnx").rename("kept.onnx")
    nnconv.convert("kept.onnx" if from_kept else large(2), "m.onnx", external_above=external_above)
    nnconv.convert(large(3), "m.onnx", external_above=external_above)
    assert {*run("kept.onnx", x=X[:1])["y"]} == {2}


def test_a_renamed_fixture_keeps_its_tensors():
    nnconv.record(large(), "out.json")
    Path("out.json").rename("kept.json")
    nnconv.record(large(2), "out.json")
    assert validate("kept.json").ok


@pytest.mark.parametrize(
    ("source", "output"), [("net.onnx", "out"), ("large.json", "out"), ("large.json", "out.JSON")]
)
def test_record_needs_force_to_change_golden_data(source, output):
    write_model(Path("net.onnx"))
    large()
    for _ in range(2):
        nnconv.record(source, output)
    before = contents()
    refused("--force", nnconv.record, source, output, seed=1)
    nnconv.record(source, output, seed=1, force=True)
    assert contents() != before and validate(output).ok


def test_record_in_place_keeps_the_inputs_that_it_is_given(cli):
    folder = write_model(Path("m/model.onnx")).parent
    np.savez_compressed(folder / "Input.npz", x=X)
    given = contents()
    nnconv.record(folder, folder)
    assert contents().items() > given.items()
    write_data(folder, X, ["Input.npz", "expected.npz"])
    refused("--force", nnconv.record, folder, folder)
    assert cli("record", folder, "-o", folder, "--force").returncode == 0
    assert validate(folder).ok


def test_explain_needs_force_to_replace_a_fixture():
    write(Path("wrong.json"), relu("wrong", expected=(0, 3)))
    refused("--force", nnconv.explain, "wrong.json", output="a.json")
    assert nnconv.explain("wrong.json", output="a.json", force=True)[0].fixture == Path("a.json")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_replaced_file_keeps_its_mode():
    def write_all(fill):
        source = large(fill)
        nnconv.convert(source, "out/m.onnx", depfile="out/m.d", external_above=0)
        nnconv.compile(source, "out/m.ort")
        nnconv.record(source, "out/m.json", force=True)
        validate(source, json="out/r.json", baseline="out/known.json", update_baseline=True)
        return [path for path in Path("out").rglob("*") if path.is_file()]

    for path in write_all(1):
        path.chmod(0o600)
    assert {stat.S_IMODE(path.stat().st_mode) for path in write_all(2)} == {0o600}


def test_a_suffix_in_upper_case_means_the_same():
    np.save("w.npy", X)
    Path("w.npy").rename("weights.NPY")
    source = write(Path("net.json"), adding(tensor([2], file="weights.NPY")))
    assert run(nnconv.to_onnx(source), x=X[:1])["y"].tolist() == [2, -1]
    pytest.importorskip("openvino")
    compiled = nnconv.compile(source, "NET.XML", device="openvino:cpu")
    assert [path.name for path in compiled.files] == ["NET.XML", "NET.bin"]
