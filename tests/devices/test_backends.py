"""What every backend promises, tried on each runtime that this machine has."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from nnconv.converter.errors import InputError, MissingDeviceError, UnsupportedError
from nnconv.plugins.devices import device_names, full_name, open_device, target_for
from tests.conftest import ROOT
from tests.devices.models import assert_same, noise, opened, parse, run

DEVICES = ["ort:cpu", "ort:cuda", "ort:webgpu", "openvino:cpu", "tvm:llvm"]


@pytest.mark.parametrize("name", DEVICES)
def test_inputs_and_outputs_keep_their_names(plugins, name):
    model = parse("""(float[2,3] "b:0", float "1 🙂", float[4] unused, float[2,3] a)
        => (float[2,3] "z/y", float[2,3] same, float[2,3] twin) {
        "z/y" = Sub(a, "1 🙂")  same = Identity("b:0")  twin = Identity("z/y") }""")
    a, b = noise(3, 2).T, noise(2, 3)
    inputs = {"a": a, "unused": noise(4), "1 🙂": np.array(2, np.float32), "b:0": b}
    session = opened(name, plugins).load(model.SerializeToString())
    first = session.run(inputs)
    session.timed_call(inputs | {"a": b, "b:0": a})()
    assert list(first) == ["z/y", "same", "twin"]
    assert_same(first.values(), [a - 2, b, a - 2])


@pytest.mark.parametrize("name", DEVICES)
def test_one_session_takes_several_sizes(plugins, name):
    model = parse("""(float[N,3] x) => (float[N,2,3] y)
        <int64[1] axis = {1}, int64[2] rest = {2,3}> {
        n = Shape<end=1>(x)  sizes = Concat<axis=0>(n, rest)
        rows = Unsqueeze(x, axis)  y = Expand(rows, sizes) }""")
    session = opened(name, plugins).load(model.SerializeToString())
    for x in (noise(2, 3), noise(5, 3)):
        assert_same(session.run({"x": x}).values(), [np.stack([x, x], 1)])


@pytest.mark.parametrize("name", ["ort:cpu", "openvino:cpu"])
def test_four_bit_inputs_and_outputs(plugins, name):
    model = parse("""(int4[5] x, float scale) => (float[5] wide, uint4[5] narrow) {
        wide = DequantizeLinear(x, scale)
        narrow = QuantizeLinear<output_dtype=21>(wide, scale) }""")
    inputs = {"x": np.array([1, -8, 7, 0, 5], ml_dtypes.int4), "scale": np.array(2, np.float32)}
    expected = [np.float32([2, -16, 14, 0, 10]), np.array([1, 0, 7, 0, 5], ml_dtypes.uint4)]
    assert_same(run(opened(name, plugins), model, inputs), expected)


@pytest.mark.parametrize("name", DEVICES)
def test_a_refusal_is_unsupported_and_quiet(plugins, name, capfd):
    device = opened(name, plugins)
    model = parse("(float[2] x) => (float[2] y) { y = com.microsoft.NoSuchOperator(x) }")
    capfd.readouterr()
    with pytest.raises(UnsupportedError, match="NoSuchOperator"):
        device.load(model.SerializeToString())
    assert capfd.readouterr().out == ""


def test_a_gpu_never_falls_back_to_the_cpu(plugins):
    model = parse('(float[2] x) => (float[2] y) { a = Abs(x)  ["3_peak/n"] y = Hardmax(a) }')
    with pytest.raises(UnsupportedError, match=r"operator 3 \(peak\): .* Hardmax to the CPU"):
        run(opened("ort:webgpu", plugins), model, {"x": noise(2)})


def test_a_device_says_what_it_is_or_what_to_try(plugins, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # away from any node_modules, so that no browser starts
    for name in set(device_names(plugins.backends)) - {"tvm:llvm"}:
        try:
            info = open_device(name, plugins.backends).info
        except MissingDeviceError as error:
            assert name in error.cause and error.hint and error.exit_status == 3
        else:
            assert info.name == name and info.hardware and any(map(str.isdigit, info.runtime))
            assert (info.precision == "float16") == (info.processor == "npu")


def test_lavapipe_is_labelled_as_software(plugins):
    if "lvp_icd" not in os.environ.get("VK_ICD_FILENAMES", ""):
        pytest.skip("the Vulkan driver is not lavapipe")
    assert opened("gpu", plugins).info.kind == "software"


def test_short_and_unknown_names(plugins):
    assert full_name("npu", plugins.backends) == target_for("npu", plugins.backends).name
    assert full_name("gpu", plugins.backends).startswith("ort:")
    with pytest.raises(InputError, match='did you mean "openvino:npu"'):
        full_name("openvino:NPU", plugins.backends)
    with pytest.raises(InputError, match="simulation"):
        full_name("sim:fp16", plugins.backends)
    with pytest.raises(InputError, match=r"4000 \(Lunar Lake\)"):
        open_device("npu", plugins.backends, compile_only=True, platform="4001")


def test_a_target_needs_no_runtime():
    program = """
import sys
from nnconv.plugins.devices import device_names, target_for
from nnconv.plugins.discovery import load_plugins
backends = load_plugins().backends
assert all(target_for(name, backends).name == name for name in device_names(backends))
assert not {"onnxruntime", "openvino", "tvm"} & {*sys.modules}
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=ROOT)
