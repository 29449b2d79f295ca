"""What the GPU providers lack or get wrong. Rewrites for CUDA are also tried on the CPU."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from nnconv.plugins.devices import target_for
from tests.devices.models import (
    assert_same,
    fitted,
    noise,
    one_node,
    opened,
    operators,
    parse,
    reference,
    run,
)

SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
BYTES = noise(2, 600, dtype=np.uint8) | 0xF0
IMAGE, FILTER = noise(1, 2, 3, 4), noise(2, 3, 3, 3)
SCALES = np.float32([0.5, 2, 3, 0.25])
CUDA_LACKS = {
    "uneven padding": one_node("ConvTranspose", IMAGE, FILTER, pads=[0, 1, 1, 0], strides=[2, 2]),
    "auto_pad": one_node("ConvTranspose", IMAGE, FILTER, auto_pad="SAME_UPPER", strides=[2, 2]),
    "a scalar": one_node("Gelu", np.array(0.5, np.float32)),
    "tangent": one_node("Tan", noise(5)),
    "celu": one_node("Celu", noise(5), alpha=2.0),
    "mean": one_node("Mean", noise(5), noise(2, 5)),
    "a scale for each element": one_node("DequantizeLinear", BYTES[0, :4], SCALES, axis=0),
    "8-bit blocks": one_node("QuantizeLinear", 9 * abs(noise(8)), SCALES, axis=0, block_size=2),
    "4-bit vector": one_node(
        "DequantizeLinear", np.array([1, -8, 7, 0], ml_dtypes.int4), SCALES, axis=0
    ),
    "from 4 bits": one_node("Cast", np.array([1, -8, 7], ml_dtypes.int4), to=TensorProto.INT32),
    "to 4 bits": one_node("Cast", np.int32([1, -8, 7, 9, -20]), to=TensorProto.INT4),
    "largest integer": one_node("ArgMax", np.int32([2**30, 2**30 + 1, 2**30 + 1, 0])),
    "smallest integer": one_node("ArgMin", np.int64([2**60 + 1, 2**60, 2**60, 2**61])),
    "tiled bytes": one_node("Tile", BYTES[:, :3], [2, 2]),
    "long sums of bytes": one_node("MatMulInteger", BYTES, BYTES.T, np.array(3, np.uint8)),
    "dynamic quantization": one_node("DynamicQuantizeLinear", noise(9), outputs=3),
}


@pytest.mark.parametrize("name", ["ort:cpu", "ort:cuda"])
@pytest.mark.parametrize("case", CUDA_LACKS)
def test_what_cuda_lacks_is_written_another_way(plugins, name, case):
    model, inputs = CUDA_LACKS[case]
    rewritten = fitted(model, target_for("ort:cuda", plugins.backends))
    assert operators(rewritten) != operators(model) or case == "4-bit vector"
    got = run(opened(name, plugins), rewritten, inputs)
    assert_same(got, reference(model, inputs), tolerance=1e-6)


@pytest.mark.skipif(not SWIFTSHADER.exists(), reason="needs the Vulkan driver of Debian's chromium")
def test_an_adapter_without_float16_says_so(cli, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(SWIFTSHADER))
    monkeypatch.setenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    done = cli("validate", "--device", "ort:webgpu", "-k", "relu float16", "--jobs", 1)
    assert "UNSUPPORTED" in done.stdout and "lacks the feature shader-f16" in done.stdout


@pytest.mark.parametrize("name", ["ort:cpu", "ort:cuda"])
def test_a_quantized_layer_with_a_bias_stays_on_cuda(plugins, name):
    model = parse("""(int8[1,2] x) => (int8[1,2] y) <float one = {1}, int8 zero = {0},
        int8[2,2] levels = {1,2,3,4}, int32[2] sums = {5,-6}> {
        a = DequantizeLinear(x, one, zero)  w = DequantizeLinear(levels, one, zero)
        b = DequantizeLinear(sums, one)  c = Gemm(a, w, b)  y = QuantizeLinear(c, one, zero) }""")
    rewritten = fitted(model, target_for("ort:cuda", plugins.backends))
    assert_same(
        run(opened(name, plugins), rewritten, {"x": np.int8([[1, 2]])}), [np.int8([[12, 4]])]
    )


def test_webgpu_loads_a_convolution_in_the_runtimes_own_format(plugins, tmp_path):
    device, (model, inputs) = opened("ort:webgpu", plugins), one_node("Conv", IMAGE, FILTER[:, :2])
    (file,) = device.compile(model.SerializeToString(), tmp_path / "m.ort")
    session = device.load_compiled(file, model.SerializeToString())
    assert_same(session.run(inputs).values(), reference(model, inputs), tolerance=1e-5)
    assert session.options["preferredLayout"] == "NCHW"
