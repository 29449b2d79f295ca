"""explain --layers, on a user's data, and with --compile-only."""

import json

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from nnconv import InputError, MissingDeviceError, Settings, convert, explain
from nnconv.converter.emit import saving
from nnconv.validators.explain import layer_errors
from nnconv.validators.explain.bisection import _without_gaps
from nnconv.validators.measurements import by_own_error
from nnconv.validators.models.oracle import load_unoptimized
from nnconv.validators.results import EXACT_SNR
from tests.core.graphs import graph, step, tensor, write
from tests.explain.test_explain import FAULT, PLANTED, residual_net
from tests.validation.onnx_folders import onnx_folder
from tests.validation.test_fallback import PARTLY

ROUNDING = 100  # dB


def as_onnx(tmp_path, net, name="net"):
    convert(write(tmp_path / f"{name}.json", net), tmp_path, settings=Settings(optimize=False))
    return tmp_path / f"{name}.onnx"


def with_scaled_weight(original, path, factor=1.01):
    model = onnx.load(original)
    node = [x for x in model.graph.node if x.op_type == "MatMul"][4]
    (weight,) = (x for x in model.graph.initializer if x.name == node.input[1])
    scaled = onnx.numpy_helper.to_array(weight) * np.float32(factor)
    weight.CopyFrom(onnx.numpy_helper.from_array(scaled, weight.name))
    onnx.save(model, path)
    return node.name


@pytest.mark.parametrize(
    ("device", "faulty", "is_onnx"),
    [
        ("planted:kernel", "elu", False),
        ("planted:kernel", "elu", True),
        ("planted:pass", "elu", False),
        ("cpu", "planted.elu", False),
    ],
)
def test_only_the_faulty_layer_has_an_error_of_its_own(tmp_path, device, faulty, is_onnx):
    net = residual_net(faulty, "batch")
    source = as_onnx(tmp_path, net) if is_onnx else write(tmp_path / "net.json", net)
    (found,) = explain(source, device=device, settings=PLANTED, layers=True)
    worst, second, *_ = by_own_error(found.layers)
    assert (found.status, len(found.layers), worst.layer.index) == ("fail", 40, FAULT)
    assert "block 5" in worst.layer.name and "block 5" in found.operator
    assert worst.own.snr < 30 and second.own.snr > ROUNDING
    assert [x.accumulated.snr > ROUNDING for x in found.layers] == [i < FAULT for i in range(40)]


def test_a_fault_that_needs_a_fusion_is_not_hidden_by_exposing_layers(tmp_path):
    source = write(tmp_path / "net.json", residual_net())
    (found,) = explain(source, device="planted:fusion", settings=PLANTED, layers=True)
    worst = by_own_error(found.layers)[0]
    assert (worst.layer.index, [x.operator for x in worst.includes]) == (FAULT, ["neg"])
    assert found.cause == "runtime-optimizer"


@pytest.mark.parametrize("window_bytes", [1 << 30, 700])
def test_two_models_are_compared_by_name(tmp_path, monkeypatch, window_bytes):
    monkeypatch.setattr(layer_errors, "WINDOW_BYTES", window_bytes)
    original = as_onnx(tmp_path, residual_net())
    name = with_scaled_weight(original, tmp_path / "changed.onnx")
    (found,) = explain(tmp_path / "changed.onnx", against=original, layers=True)
    worst, second, *_ = by_own_error(found.layers)
    assert (worst.layer.name, len(found.layers)) == (name, 40)
    assert worst.own.snr == pytest.approx(40, abs=0.01)  # 1%
    assert second.own.snr > ROUNDING > found.layers[-1].accumulated.snr


def test_a_device_can_be_the_oracle(tmp_path):
    source = write(tmp_path / "net.json", residual_net())
    (found,) = explain(source, against="planted:kernel", settings=PLANTED, layers=True)
    assert (found.status, by_own_error(found.layers)[0].layer.index) == ("fail", FAULT)


def test_a_model_that_passes_shows_its_gradual_loss(tmp_path):
    source = write(tmp_path / "net.json", residual_net())
    (found,) = explain(source, device="sim:fp16", require="snr>=40", layers=True)
    assert (found.status, found.operator) == ("pass", None)
    assert all(60 < x.own.snr < 90 for x in found.layers if x.layer.operator == "tanh")
    assert all(x.own.snr == EXACT_SNR for x in found.layers if x.layer.operator == "neg")
    assert found.layers[-1].accumulated.snr < found.layers[-1].own.snr


def test_an_overflow_is_the_own_error_of_one_layer(tmp_path):
    steps = step("abs", "a", "x"), step("exp", "e", "a"), step("add", "y", "e", "x")
    source = write(tmp_path / "net.json", graph({"x": tensor([2], [12, 1])}, *steps))
    (found,) = explain(source, device="sim:fp16", layers=True)
    assert [x.own.problem for x in found.layers] == [None, "inf in place of 162755", None]
    assert found.layers[2].accumulated.problem


@pytest.fixture
def samples(tmp_path):
    """The planted Elu is wrong only for negative numbers, which only one sample has."""
    steps = step("neg", "n", "x"), step("elu", "e", "n"), step("tanh", "y", "e")
    np.savez(tmp_path / "data.npz", x=np.float32([[-1, -2], [-3, -1], [-1, 2], [-2, -2]]))
    source = write(tmp_path / "net.json", graph({"x": tensor([2])}, *steps))
    return {"path": source, "data": tmp_path / "data.npz", "device": "planted:kernel"}


def test_the_worst_sample_is_explained(samples):
    (found,) = explain(**samples, settings=PLANTED, require="snr>=60")
    assert (found.sample, found.operator) == ("data.npz[2]", "operator 1 (elu)")
    assert "snr>=60" in found.message


@pytest.mark.parametrize("criteria", [{"require": "snr>=10"}, {"atol": 1}])
def test_the_status_is_that_of_all_samples(samples, criteria):
    (found,) = explain(**samples, settings=PLANTED, **criteria)
    assert (found.status, found.cause) == ("pass", None)


def test_the_command_prints_layers_and_writes_reports(cli, tmp_path, samples):
    net = json.loads(samples["path"].read_text())
    steps = step("elu", "e", "x", label="<img src=x>\x1b"), step("tanh", "y", "e")
    write(tmp_path / "net.json", graph(net["inputs"], *steps))
    options = "--device", "planted:kernel", "--plugin", PLANTED.plugins[0], "--data", "data.npz"
    done = cli("explain", "net.json", *options, "--layers", "--html", "a.html", "--json", "a.json")
    assert done.returncode == 1
    assert "0 elu <img src=x>" in done.stdout and "\x1b" not in done.stdout
    page = (tmp_path / "a.html").read_text()
    assert "Error by layer" in page and "Error by sample" in page and "<img" not in page
    (result,) = json.loads((tmp_path / "a.json").read_text())["results"]
    assert [x["layer"]["operator"] for x in result["layer_errors"]] == ["elu", "tanh"]


@pytest.mark.parametrize(
    ("device", "status", "verb"),
    [
        ("refusal", "unsupported", "refuses"),
        ("crash", "crash", "crashes"),
        ("hang", "timeout", "hangs"),
    ],
)
def test_what_a_compiler_fails_on_is_found(tmp_path, device, status, verb):
    steps = [step("abs", "a", "x"), step("neg", "n", "a"), step("elu", "y", "n")]
    net = graph({"x": tensor([2])}, *steps) if device == "hang" else residual_net()
    options = {"device": f"planted:{device}", "settings": PLANTED, "compile_only": True}
    timeout, small = 1.5 if device == "hang" else 60, tmp_path / "small.json"
    (found,) = explain(write(tmp_path / "net.json", net), **options, timeout=timeout, output=small)
    assert (found.status, found.cause, found.device_kind) == (status, "compiler", "compiler")
    assert found.culprit == ("Neg, Elu" if device == "refusal" else "Elu")
    assert verb in found.summary
    operators = json.loads(small.read_text())["tests"][0]["graph"]["operators"]
    assert len(operators) == len(found.involved) == 1 + (device == "refusal")


def test_a_compiler_is_not_asked_for_right_values(tmp_path):
    source = write(tmp_path / "net.json", residual_net())
    (found,) = explain(source, device="planted:kernel", settings=PLANTED, compile_only=True)
    assert (found.status, found.cause) == ("compiled", None)
    with pytest.raises(InputError, match="--layers needs a run"):
        explain(source, compile_only=True, layers=True)


def test_operators_that_lie_far_apart_are_found():
    assert _without_gaps([*range(200)], lambda steps: {3, 90, 199} <= {*steps}) == [3, 90, 199]


def test_layers_behind_a_computed_shape_are_measured(tmp_path):
    text = """<ir_version: 6, opset_import: ["" : 11]>
    g (float[n, 4] x) => (float[n, 2, 2] y) <int64[1] first = {0}, int64[2] rest = {2, 2}> {
        shape = Shape(x)
        rows = Gather(shape, first)
        target = Concat <axis = 0> (rows, rest)
        cube = Reshape(x, target)
        bent = Elu(cube)
        y = Tanh(bent)
    }"""
    onnx.save(onnx.parser.parse_model(text), source := tmp_path / "net.onnx")
    (found,) = explain(source, device="planted:kernel", settings=PLANTED, layers=True)
    assert [x.layer.operator for x in found.layers] == ["Reshape", "Elu", "Tanh"]
    (found,) = explain(source, device="planted:kernel", settings=PLANTED)
    assert (found.culprit, len(found.involved)) == ("Elu", 1)


def test_large_models_share_one_copy_of_their_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "EXTERNAL_DATA_BYTES", 0)
    monkeypatch.setattr(saving, "_SMALLEST_EXTERNAL_TENSOR", 256)
    model = ir.load(as_onnx(tmp_path, residual_net()))
    changed, x = model.clone(), {"x": np.ones((2, 8), np.float32)}
    weight = next(iter(changed.graph.initializers.values()))
    weight.const_value = ir.tensor(weight.const_value.numpy() * 2)
    alone = [load_unoptimized(each)(x)["y9"] for each in (model, changed)]
    with saving.sharing_weights():
        shared = [load_unoptimized(each)(x)["y9"] for each in (model, changed)]
        with saving.loadable(model) as path:
            data = [x for x in path.parent.iterdir() if x.suffix != ".onnx" and x.stat().st_size]
    assert np.array_equal(alone, shared) and not np.array_equal(*shared)
    assert len(data) == 1 and not path.parent.exists()


def test_layers_are_measured_with_fallback(tmp_path):
    path = onnx_folder(tmp_path, "(float[2,3,3] x) => (float[2] y)", PARTLY)
    try:
        (found,) = explain(path, device="ort:webgpu", allow_fallback=True, layers=True)
    except MissingDeviceError as error:
        pytest.skip(error.cause)
    assert (found.status, len(found.layers)) == ("pass-fallback", 3)


def test_random_numbers_are_not_the_error_of_their_reader(tmp_path):
    body = "noise = RandomNormal<shape=[4]>() z = Add(x, noise) y = Neg(x)"
    path = onnx_folder(tmp_path, "(float[4] x) => (float[4] y, float[4] z)", body)
    (found,) = explain(path, layers=True)
    assert [(x.layer.operator, x.own.max_abs) for x in found.layers] == [("Add", 0), ("Neg", 0)]
