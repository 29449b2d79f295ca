"""What the driver does for Intel's NPU. There is none here, so the CPU plugin stands in for it."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.devices.models import parse

pytest.importorskip("openvino")

from nnconv.plugins.backends.openvino import device, driver


def test_an_output_has_the_type_that_the_model_declares():
    """The NPU's compiler turns bool into uint8, as the second model does."""
    declared = parse("(float[2] x) => (bool[2] y) { y = IsNaN(x) }")
    as_run = parse("(float[2] x) => (uint8[2] y) { b = IsNaN(x) y = Cast<to = 2>(b) }")
    compiled = device.core().compile_model(
        device.core().read_model(as_run.SerializeToString()), "CPU"
    )
    session = device.OpenVinoSession(compiled, declared.SerializeToString())
    got = session.run({"x": np.float32([np.nan, 1])})["y"]
    np.testing.assert_array_equal(got, np.array([True, False]), strict=True)


def test_the_chip_its_driver_and_its_compiler_are_recorded(monkeypatch):
    """A stub gives the properties that the plugin's manual lists."""
    properties = {
        "AVAILABLE_DEVICES": ["3720"],
        "DEVICE_ARCHITECTURE": "3720",
        "FULL_DEVICE_NAME": "Intel(R) AI Boost",
        "NPU_COMPILER_TYPE": SimpleNamespace(name="DRIVER"),
        "NPU_COMPILER_VERSION": 0x70015,
        "NPU_DRIVER_VERSION": 1004512,
        "OPTIMIZATION_CAPABILITIES": ["FP16"],
    }
    configs = []

    def compile_model(model, plugin, config):
        configs.append(config)
        return SimpleNamespace(get_property=properties.get)

    stub = SimpleNamespace(get_property=lambda _, key: properties[key], compile_model=compile_model)
    monkeypatch.setattr(driver, "core", lambda: stub)
    info = driver.open_device("npu", {}, None, False, None).info
    assert info.hardware == "Intel(R) AI Boost (NPU 3720, driver 1004512)"
    assert info.runtime.endswith("the driver's NPU compiler 7.21")
    assert configs == [{"NPU_BYPASS_UMD_CACHING": True}] and not info.options
