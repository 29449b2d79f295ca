"""Opening Qualcomm's NPU, and compiling for it."""

import json

import numpy as np
import onnx
import pytest

import nnconv
from nnconv.converter.errors import InputError, UnsupportedError
from nnconv.plugins.backends.ort import qnn
from nnconv.plugins.devices import full_name, npu_names, open_device
from tests.devices.models import noise, one_node, opened, parse, run
from tests.devices.test_commands import write_source

pytestmark = pytest.mark.skipif(qnn.is_snapdragon(), reason="these are about the emulator")


@pytest.fixture(scope="module")
def emulator(plugins):
    return opened("ort:qnn", plugins)


def test_the_emulator_says_so_and_is_not_the_npu(plugins, emulator):
    assert (emulator.info.kind, emulator.info.options["soc_model"]) == ("emulator", "SC8380XP")
    assert "ort:qnn" not in npu_names(plugins.backends)
    assert full_name("npu", plugins.backends) == "openvino:npu"


def test_it_computes_in_a_float16_that_has_no_infinity(emulator):
    model, inputs = one_node("Mul", np.float32([362]), np.float32([362]))
    assert round(run(emulator, model, inputs)[0].item()) == 131008


def test_an_emulator_in_float32_is_refused(cli, tmp_path, emulator):
    (tmp_path / "no_chip.py").write_text(
        "from nnconv.plugins.backends.ort.qnn import provider\n"
        "provider.DEFAULT_CHIP = '0'\n"
        "provider.CHIPS['0'] = 'none'\n"
        "BACKENDS = []"
    )
    done = cli("devices", "--json", "--device", "ort:qnn", "--plugin", "no_chip.py")
    (device,) = json.loads(done.stdout)["devices"]
    assert device["status"] == "missing" and "computes in float32" in device["message"]


def test_without_its_package_it_names_the_extra(cli, tmp_path):
    (tmp_path / "onnxruntime_qnn.py").write_text("raise ImportError('absent')")
    done = cli("validate", "--device", "ort:qnn", "-k", "relu float16", "--jobs", 1)
    assert done.returncode == 3 and "nnconv[qnn]" in done.stdout + done.stderr


def test_the_chip_is_not_an_option(plugins, emulator):
    with pytest.raises(InputError, match="use --platform"):
        open_device("ort:qnn", plugins.backends, options={"soc_model": "0"})


def test_a_refusal_names_the_operator(emulator):
    model = parse("(float[2,3] x) => (float[2,3] y) { a = Neg(x) y = Hardmax(a) }")
    with pytest.raises(UnsupportedError, match="leaves Hardmax to the CPU"):
        run(emulator, model, {"x": noise(2, 3)})


def test_a_context_model_is_written_for_the_chip_and_checked(tmp_path, emulator):
    output = tmp_path / "m.onnx"
    compiled = nnconv.compile(write_source(tmp_path), output, device="ort:qnn", platform="SM8750")
    assert compiled.files == [output] and "SM8750" in compiled.device.hardware
    assert compiled.check.status.startswith("pass") and "emulator" in compiled.check.labels
    model = onnx.load(output)
    assert [node.op_type for node in model.graph.node] == ["EPContext"]
    assert any(":79:69:" in x.value for x in model.metadata_props)  # its architecture and number


def test_a_large_model_keeps_its_graph_in_a_second_file(tmp_path, emulator):
    model, inputs = one_node("Neg", np.float32([2]))
    onnx.save(model, source := tmp_path / "source.onnx")
    files = emulator.compile(source, tmp_path / "m.onnx")
    assert {*files, source} == {*tmp_path.iterdir()} and len(files) == 2
    assert emulator.load_compiled(files[0], source).run(inputs)["y0"].round() == -2
