"""--tune measures and checks the forms, and its file steers later builds."""

import json

import numpy as np
import onnx
import pytest

import nnconv
from nnconv.converter.passes.framework import Pass, rewrite
from nnconv.converter.target import Target
from nnconv.plugins.devices import open_device
from nnconv.validators.tuning import search
from nnconv.validators.tuning.file import Choice, add_choices, read_choices
from nnconv.validators.tuning.tuner import Tuner
from tests.core.graphs import relu, write
from tests.optimization.harness import build

TUNE = nnconv.Settings(tune=True)
SHUFFLE = {"channelShuffle": {"variant": "ConcatGatherUnsorted", "shape": [9, 8, 12], "groups": 2}}


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NNCONV_TUNING_FILE", raising=False)
    monkeypatch.setattr(search, "_TURN_MS", 0)
    return tmp_path / "nnconv-tuning.json"


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "shuffle.json", SHUFFLE)


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def test_choices_are_saved_reused_and_listed_in_the_depfile(source, file, tmp_path):
    (tuned,) = nnconv.convert(source, "tuned.onnx", settings=TUNE, depfile="first.d")
    ((site, choice),) = read_choices(file)["ort:cpu"].items()
    assert site.startswith("permutation ")
    assert len(choice.ms) > 4 and all(isinstance(ms, float) for ms in choice.ms.values())
    assert "onnxruntime" in choice.measured_on

    saved = file.read_bytes()
    for settings in (None, TUNE):
        (later,) = nnconv.convert(source, "later.onnx", settings=settings, depfile="later.d")
        assert later.path.read_bytes() == tuned.path.read_bytes()
        assert file.name in later.notes[0]
    assert file.read_bytes() == saved
    assert all(file.name in (tmp_path / name).read_text() for name in ("first.d", "later.d"))


def test_the_file_overrides_the_rule_for_its_device_only(source, file):
    nnconv.convert(source, "x.onnx", settings=TUNE)
    (site,) = read_choices(file)["ort:cpu"]
    add_choices(file, "ort:cpu", {site: Choice("runs")})
    nnconv.convert(source, "ort.onnx", settings=TUNE)
    nnconv.convert(source, "openvino.onnx", device="openvino:cpu")
    assert set(operators("ort.onnx")) == {"Concat", "Split"}
    assert "Gather" in operators("openvino.onnx")


def test_choices_from_another_machine_are_measured_again_and_others_kept(source, file):
    nnconv.convert(source, "x.onnx", settings=TUNE)
    (site,) = read_choices(file)["ort:cpu"]
    old, other = Choice("gather", "another machine"), Choice("plain", "another machine")
    add_choices(file, "ort:cpu", {site: old, "elsewhere": other})
    nnconv.convert(source, "x.onnx", settings=TUNE)
    choices = read_choices(file)["ort:cpu"]
    assert choices[site].ms and choices["elsewhere"] == other


def test_a_form_that_no_longer_exists_is_ignored(source, file):
    before = nnconv.to_onnx(source)
    nnconv.convert(source, "x.onnx", settings=TUNE)
    (site,) = read_choices(file)["ort:cpu"]
    add_choices(file, "ort:cpu", {site: Choice("teleport")})
    assert nnconv.to_onnx(source) == before


def test_an_onnx_source_and_a_file_of_another_name(source, file, tmp_path, monkeypatch):
    monkeypatch.setenv("NNCONV_TUNING_FILE", str(tmp_path / "build" / "forms.json"))
    nnconv.convert(source, "literal.onnx", settings=nnconv.Settings(optimize=False))
    nnconv.convert("literal.onnx", "x.onnx", settings=TUNE)
    assert read_choices(tmp_path / "build" / "forms.json")["ort:cpu"] and not file.exists()


def test_a_model_with_no_choice_says_so(tmp_path, file):
    (converted,) = nnconv.convert(write(tmp_path / "relu.json", relu()), settings=TUNE)
    assert "--tune found nothing" in converted.notes[0] and not file.exists()


def slow_relu(op, x):
    square = op.Expand(op.ReduceMax(op.Abs(x)), [400, 400])
    return op.Max(op.Relu(x), op.Neg(op.ReduceMax(op.MatMul(square, square), keepdims=0)))


RELUS = {
    "native": lambda op, x: None,
    "slow": slow_relu,
    "wrong": lambda op, x: op.Identity(x),
    "broken": lambda op, x: op.Gather(x, op.const(np.full(64, 99))),
}


def write_relu(context, node):
    form = context.choose("relu", list(RELUS))
    return RELUS[form](context.op, node.inputs[0])


def test_wrong_and_failing_forms_are_ruled_out(plugins, file):
    step = Pass("relu", lambda context: rewrite(context, {"Relu": write_relu}))
    target = Target("ort:cpu", [step], {"relu": lambda: "slow"})
    tuner = Tuner(target, TUNE, lambda: open_device("cpu", plugins.backends, threads=1))
    conversion = tuner.convert(build(lambda op, x: op.Relu(x), [64]).model)
    choice = read_choices(file)["ort:cpu"]["relu"]
    assert choice.form == conversion.choices["relu"][0] == "native"
    assert choice.ms["wrong"].startswith("wrong: ") and choice.ms["broken"].startswith("failed: ")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "malformed JSON"),
        ("[]", "expected `object`"),
        (json.dumps({"format": "nnconv-tuning", "version": 2}), "it has version 2"),
        (json.dumps({"format": "nnconv-tuning", "version": 1, "devices": 3}), "devices"),
    ],
)
@pytest.mark.parametrize("settings", [None, TUNE])
def test_a_damaged_file_is_refused_and_kept(source, file, content, message, settings):
    file.write_text(content)
    with pytest.raises(nnconv.InputError, match=message) as caught:
        nnconv.convert(source, settings=settings)
    assert file.name in str(caught.value) and file.read_text() == content


def test_tuning_needs_the_device(source, plugins):
    try:
        open_device("npu", plugins.backends)
    except nnconv.MissingDeviceError:
        with pytest.raises(nnconv.MissingDeviceError):
            nnconv.convert(source, device="npu", settings=TUNE)
    else:
        pytest.skip("this machine has an NPU")


@pytest.mark.parametrize("changed", [False, True])
def test_a_result_says_when_the_file_changed_the_model(source, file, changed):
    nnconv.convert(source, "x.onnx", settings=TUNE)
    ((site, choice),) = read_choices(file)["ort:cpu"].items()
    default, other, *_ = choice.ms
    add_choices(file, "ort:cpu", {site: Choice(other if changed else default)})
    (result,) = nnconv.validate(source, runs=0, jobs=1).results
    assert (result.status, "tuned" in result.labels) == ("pass", changed)
    (explained,) = nnconv.explain(source)
    assert ("tuning file" in "".join(explained.evidence)) == changed
