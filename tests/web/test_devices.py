"""The devices, in a real browser."""

import json
import math
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest

from nnconv.plugins.backend import MissingDeviceError, UnsupportedError
from nnconv.plugins.devices import open_device, target_for
from tests.devices.models import assert_same, fitted, noise, one_node, parse, reference, run

ABS = parse("(float[2] x) => (float[2] y) { y = Abs(x) }").SerializeToString()
X = {"x": np.float32([-1, 2])}


@pytest.fixture(scope="module")
def webgpu(open_web):
    with open_web("web:webgpu") as device:
        yield device


def test_a_result_names_the_library_and_the_browser(wasm, library):
    version = json.loads((library / "package.json").read_text())["version"]
    package, browser = wasm.info.runtime.split(", ")
    assert package == f"onnxruntime-web {version}" and browser[-1].isdigit()
    assert not wasm.info.options


@pytest.mark.parametrize(
    "x",
    [
        *(noise(2, 3, dtype=x) for x in ("f2", "f4", "f8", "i1", "u1", "i4", "u4", "i8", "u8")),
        np.array([[True, False]]),
        np.zeros((0, 3), np.float32),
        np.array([["a\N{SNOWMAN}", ""]], object),
    ],
    ids=lambda x: f"{x.dtype}{x.shape}",
)
def test_tensors_go_there_and_back(wasm, x):
    assert_same(run(wasm, *one_node("Transpose", x)), [x.T])


def test_an_int4_input_is_packed(wasm):
    model, inputs = one_node(
        "DequantizeLinear", np.array([-8, 7, 1], ml_dtypes.int4), np.float32(2)
    )
    assert_same(run(wasm, model, inputs), [np.float32([-16, 14, 2])])


def test_the_page_times_as_many_runs_as_asked_or_as_fit(wasm):
    timer = wasm.load(ABS).timer(X)
    assert len(timer(7, math.inf)) == 7 and len(timer(sys.maxsize, 0)) == 1


def test_a_refusal_and_an_error_leave_the_device_usable(wasm):
    model = parse("(float[2] x) => (float[2] y) { y = com.microsoft.NoSuchOperator(x) }")
    with pytest.raises(UnsupportedError, match="NoSuchOperator"):
        run(wasm, model, X)
    with pytest.raises(RuntimeError, match="out of data bounds"):
        run(wasm, *one_node("Gather", noise(2), np.array([5])))
    assert wasm.load(ABS).run(X)["y"].tolist() == [1, 2]


def test_external_weights_are_fetched(wasm, tmp_path):
    model, inputs = one_node("Add", noise(600), [*(weights := noise(600) * 2)])
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w #1%.data")
    assert (tmp_path / "w #1%.data").stat().st_size == weights.nbytes
    got = wasm.load(tmp_path / "m.onnx").run(inputs)
    assert_same(got.values(), [inputs["x0"] + weights])

    with (tmp_path / "w #1%.data").open("r+b") as file:
        file.truncate(5 << 30)
    with pytest.raises(UnsupportedError, match=r"5\.0 GiB: WebAssembly has 4 GiB"):
        wasm.load(tmp_path / "m.onnx")


def test_a_run_past_the_memory_is_refused_and_other_sessions_go_on(wasm):
    earlier = wasm.load(ABS)
    model = parse(
        "(int64[1] n) => (float y) { a = ConstantOfShape(n) y = ReduceSum<keepdims=0>(a) }"
    )
    with pytest.raises(UnsupportedError, match="WebAssembly has 4 GiB"):
        run(wasm, model, {"n": np.array([2**30 - 2**20])})
    assert earlier.run(X)["y"].tolist() == [1, 2]


def test_the_profile_names_each_node(wasm):
    model, inputs = one_node("Softmax", noise(64, 64))
    (kernel,) = wasm.profile(model.SerializeToString(), inputs, 0.01)
    assert kernel.kind == "Softmax" and "node" in kernel.names


def assert_right_once_fitted(device, plugins, model, x, expected=None):
    got = run(device, fitted(model, target_for(device.info.name, plugins.backends)), {"x": x})
    assert_same(got, expected or reference(model, {"x": x}), 1e-6)


@pytest.mark.parametrize("name", ["wasm", "webgpu"])
@pytest.mark.parametrize("zeros", [1, 2])
@pytest.mark.parametrize("pool", ["MaxPool<", "AveragePool<", "AveragePool<ceil_mode=1, "])
def test_a_pool_counts_the_zeros_of_a_pad(request, plugins, name, zeros, pool):
    model = parse(f"""(float[1,1,3,3] x) => (float[1,1,h,w] y)
        <int64[8] pads = {{0, 0, 0, 0, 0, 0, {zeros}, {zeros}}}> {{
        a = Pad(x, pads)  y = {pool}kernel_shape=[2, 2], strides=[3, 2]>(a) }}""")
    x = -1 - abs(noise(1, 1, 3, 3))
    assert_right_once_fitted(request.getfixturevalue(name), plugins, model, x)


def test_float16_is_quantized_by_a_float32_scale(wasm, plugins):
    text = "(float16[2] x) => (uint8[2] y) <float s = {0.5}> { y = QuantizeLinear(x, s) }"
    assert_right_once_fitted(wasm, plugins, parse(text, 23), np.float16([1, 3]), [np.uint8([2, 6])])


def test_webgpu_takes_an_old_clip_and_normalizes_a_vector(webgpu, plugins):
    model = parse("(float[2] x) => (float[2] y) { y = Clip<min=0.0, max=1.0>(x) }", 10)
    assert_right_once_fitted(webgpu, plugins, model, X["x"])
    model = parse("""(float[2] x) => (float[2] y) <float[1] a = {2}, float[1] b = {4}> {
        y = BatchNormalization<epsilon=0.0>(x, a, a, a, b) }""")
    assert_right_once_fitted(webgpu, plugins, model, X["x"], [X["x"]])


def test_webgpu_falls_back_only_when_asked(webgpu):
    model = parse('(float[2] x) => (float[2] y) { a = Abs(x)  ["3_peak/n"] y = Hardmax(a) }')
    with pytest.raises(UnsupportedError, match=r"operator 3 \(peak\): .* Hardmax to the CPU"):
        run(webgpu, model, X)
    session = webgpu.load_with_fallback(model.SerializeToString())
    assert session.run(X)["y"].tolist() == [0, 1]
    assert session.fallback == ([("3_peak/n", "Hardmax")], 1)


def test_webgpu_is_loaded_for_each_size_if_shapes_are_computed(webgpu):
    model = parse("""(float[n,2] x) => (float[2,n] y) <int64[2] order = {1, 0}> {
        a = Shape(x)  b = Gather(a, order)  c = Abs(x)  y = Reshape(c, b) }""")
    session = webgpu.load(model.SerializeToString())
    for x in (noise(3, 2), noise(4, 2)):
        assert_same(session.run({"x": x}).values(), [abs(x).reshape(2, -1)])


def test_float16_on_webgpu_is_right_or_unsupported(webgpu):
    x = noise(8, dtype=np.float16)
    try:
        assert_same(run(webgpu, *one_node("Neg", x)), [-x])
    except UnsupportedError as refusal:
        assert "shader-f16" in refusal.cause
    assert webgpu.load(ABS).run(X)["y"].tolist() == [1, 2]


def test_swiftshader_is_labelled_as_software(webgpu):
    if "swiftshader" not in webgpu.info.hardware:
        pytest.skip("the adapter is not SwiftShader")
    assert (webgpu.info.kind, webgpu.info.processor) == ("software", "gpu")


def test_webnn_is_missing_or_says_what_it_cannot_know(plugins, library):
    try:
        device = open_device("web:webnn", plugins.backends, options={"library": str(library)})
    except MissingDeviceError as error:
        assert "WebNN" in error.cause
    else:
        device.close()
        assert "does not say where" in device.info.hardware
