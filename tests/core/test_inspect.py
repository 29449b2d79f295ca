import json

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import nnconv
from nnconv.cli import build_app

HEADER = '<ir_version: 10, opset_import: ["": 21]>'
SCALE = """g (float[batch, 3] x) => (float[batch, 3] y) <float[3] w = {1, 2, 3}> {
    a = Mul(x, w)
    b = Mul(a, a)
    y = Relu(b)
}"""
PICK = """g (float[batch, 3] x, float[1,1,1,1,1,2] deep)
=> (int64[2, n] y, float[1,1,1,1,1,2] z) {
    ["pick"] y = NonZero(x)
    z = Neg(deep)
}"""
COUNT = "g (int64 end) => (int64[n] y) <int64 a = {0}, int64 b = {1}> { y = Range(a, end, b) }"
FROM_SHAPES = """g (float[4] x) => (float[4] y) <float[1] one = {1}> {
    size = Shape(x)
    ones = Expand(one, size)
    found = NonZero(ones)
    index = Reshape(found, size)
    y = Gather(x, index)
}"""


@pytest.fixture
def saved(tmp_path):
    def save(text):
        onnx.save(onnx.parser.parse_model(HEADER + text), tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    return save


def test_it_describes_an_onnx_model(saved):
    found = nnconv.inspect(saved(SCALE), devices="cpu")
    assert [(x.name, x.type, x.shape) for x in found.inputs] == [("x", "float32", ["batch", 3])]
    assert [x.name for x in found.outputs] == ["y"]
    assert found.operators == {"Mul": 2, "Relu": 1}
    assert (found.weights, found.weight_bytes) == (3, 12)
    assert [(x.name, x.obstacles) for x in found.devices] == [("ort:cpu", [])]


def test_it_describes_a_graph_as_json():
    arguments = ["inspect", "examples/first/scale.json", "--device", "openvino:npu", "--json"]
    found = json.loads(CliRunner().invoke(build_app(), arguments).stdout)
    assert (found["format"], found["version"]) == ("nnconv-inspection", 1)
    ((obstacle,),) = (device["obstacles"] for device in found["devices"])
    assert "--shape" in obstacle["remedy"]


def test_all_obstacles_are_listed_at_once(saved):
    (npu,) = nnconv.inspect(saved(PICK), devices="openvino:npu").devices
    remedies = {place: x.remedy for x in npu.obstacles for place in x.places}
    assert "--shape x=N,3" in remedies['input "x"']
    assert "no shape fixes" in remedies['node "pick"']
    assert "cut them off" in remedies['input "deep"']


@pytest.mark.parametrize(("text", "operator"), [(PICK, "NonZero"), (COUNT, "Range")])
def test_convert_names_sizes_that_depend_on_data(saved, text, operator):
    with pytest.raises(nnconv.UnsupportedError, match=f"{operator}'s sizes depend on data"):
        nnconv.to_onnx(saved(text), device="openvino:npu")


def test_a_bounded_size_is_left_to_the_compiler(saved):
    path = saved("g (float[4] x) => (int64[1, n] y) { y = NonZero(x) }")
    (npu,) = nnconv.inspect(path, devices="openvino:npu").devices
    assert not npu.obstacles
    assert "NonZero's sizes depend on data" in npu.notes[0]


def test_a_size_that_comes_from_shapes_is_no_obstacle(saved):
    assert not nnconv.inspect(saved(FROM_SHAPES), devices="openvino:npu").devices[0].obstacles


def test_data_shows_the_tensors_past_float16(saved, tmp_path):
    samples = np.array([[[1, 1, 1]], [[-400, 1, 1]]])
    np.savez(tmp_path / "all.npz", x=samples)
    np.savez(tmp_path / "small.npz", x=samples[:1])
    path = saved(SCALE)
    found = nnconv.inspect(path, devices=[], data=tmp_path / "all.npz").past_float16
    assert [(x.name, x.peak) for x in found] == [("b", 160_000), ("y", 160_000)]
    assert nnconv.inspect(path, devices=[], data=tmp_path / "small.npz").past_float16 == []


def test_a_mask_is_past_float16(saved, tmp_path):
    np.savez(tmp_path / "all.npz", x=[[1.0]])
    path = saved("g (float[1] x) => (float[1] y) <float m = {-1e9}> { y = Mul(x, m) }")
    (found,) = nnconv.inspect(path, devices=[], data=tmp_path / "all.npz").past_float16
    assert found.peak == 1e9


def test_names_stay_text(saved):
    path = saved(SCALE)
    model = onnx.load(path)
    model.graph.output[0].name = model.graph.node[-1].output[0] = "y\x1b[2J"
    onnx.save(model, path)
    printed = CliRunner().invoke(build_app(), ["inspect", str(path), "--device", "cpu"]).stdout
    assert "y\\x1b[2J: float32[batch, 3]" in printed
