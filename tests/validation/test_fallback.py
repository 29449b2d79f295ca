"""--allow-fallback, on WebGPU and on OpenVINO's HETERO plugin."""

from dataclasses import replace

import numpy as np
import pytest

import nnconv
from tests.devices.models import opened, parse
from tests.validation.onnx_folders import onnx_folder

PARTLY = '["stem"] a = Relu(x) ["volume"] d = Det(a) y = Neg(d)'
LARGE = "c = Constant<value_float=1e8>() f = Mul(x, c) n = Cast<to=6>(f) i = Cast<to=7>(n)"


def on_webgpu(path, **options):
    (result,) = nnconv.validate(path, devices="ort:webgpu", jobs=1, runs=0, **options).results
    return result


@pytest.mark.parametrize("batch", ["2", "n"])
def test_the_nodes_on_the_cpu_are_named(tmp_path, plugins, batch):
    path = onnx_folder(tmp_path, f"(float[{batch},3,3] x) => (float[{batch}] y)", PARTLY)
    try:
        assert on_webgpu(path).status == "unsupported"
    except nnconv.MissingDeviceError as error:
        pytest.skip(error.cause)
    result = on_webgpu(path, allow_fallback=True)
    assert (result.status, result.fails) == ("pass-fallback", False)
    assert result.fallback == ('node "volume": Det',)


@pytest.mark.parametrize(
    ("output", "body", "status"),
    [
        ("float[2] y", "y = Det(x)", "fail"),
        ("float[2,3,3] y", "y = Relu(x)", "pass"),
        # The profile refuses these. The runtime would take the second, and lose its high bits.
        ("int32[2,3,3] y", "i = Cast<to=6>(x) k = Mul(i, i) y = BitwiseXor(i, k)", "pass-fallback"),
        ("int64[2,3,3] y", f"{LARGE} y = Mul(i, i)", "pass-fallback"),
    ],
)
def test_how_much_the_device_took(tmp_path, output, body, status):
    path = onnx_folder(tmp_path, f"(float[2,3,3] x) => ({output})", body)
    try:
        result = on_webgpu(path, allow_fallback=True)
    except nnconv.MissingDeviceError as error:
        pytest.skip(error.cause)
    assert result.status == status
    assert ("took no part" in (result.message or "")) == (status == "fail")


def test_hetero_runs_the_split_that_is_reported(plugins, monkeypatch):
    """The CPU, behind the AUTO plugin, stands in for a GPU that lacks Sin."""
    cpu = opened("openvino:cpu", plugins)
    from nnconv.plugins.backends.openvino import device as module

    class Core(module.ov.Core):
        def query_model(self, network, plugin, config):
            lacking = {x.friendly_name for x in network.get_ops() if x.get_type_name() == "Sin"}
            supported = super().query_model(network, plugin, config)
            return {name: x for name, x in supported.items() if name not in lacking}

    core = Core()
    monkeypatch.setattr(module, "core", lambda: core)
    device = module.OpenVinoDevice(
        replace(cpu.info, processor="auto", options={}), {"MULTI_DEVICE_PRIORITIES": "CPU"}
    )
    body = 'a = Relu(x) ["wave"] s = Sin(a) c = Constant<value_float=2.0>() y = Mul(s, c)'
    model = parse(f"(float[4] x) => (float[4] y) {{ {body} }}").SerializeToString()
    session = device.load_with_fallback(model)
    x = np.float32([-1, 0.5, 1, 2])
    assert session.fallback == ([("wave", "Sin")], 2)
    np.testing.assert_allclose(session.run({"x": x})["y"], 2 * np.sin(x.clip(0)), rtol=1e-5)
