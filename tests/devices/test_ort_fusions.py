"""What ONNX Runtime's optimiser fuses wrongly, and what it must still be able to fuse."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest

from nnconv.plugins.devices import target_for
from nnconv.validators.models.onnx_reference import evaluate_onnx
from nnconv.validators.models.oracle import load_unoptimized
from tests.devices.models import assert_same, fitted, noise, opened, operators, run

FULL_RANGE = np.int8([[127, -128, 90, -3], [127, -128, 70, 5]] * 2)
CONSTANTS = {
    "one": np.float32([1.5]),
    "row": noise(4),
    "matrix": noise(4, 4),
    "filters": noise(4, 4, 1, 1),
    "unit": np.float32(1),
    "two": np.float32(2),
    "four": np.float32(4),
    "epsilon": np.float32(0.1),
    "deep": np.float32([[[[0.1]]]]),
    "deep_double": np.ones((1, 1, 1)),
    "scale": np.float32(0.0213),
    "squared": np.float32(0.0213) ** 2,
    "coarse": np.float32(0.2347),
    "fine": np.float32(1 / 255),
    "scales": np.float32([0.011, 0.023, 0.037, 0.041]),
    "middle": np.uint8(128),
    "middles": np.full(4, 128, np.uint8),
    "wide": np.int16(0),
    "zero": np.uint8(0),
    "signed": np.int8(0),
    "signs": np.zeros(4, np.int8),
    "levels": FULL_RANGE,
    "narrow": FULL_RANGE // 2,
    "column": FULL_RANGE[0],
    "stacked": np.stack([FULL_RANGE] * 2),
    "kernels": FULL_RANGE.T.reshape(4, 4, 1, 1),
    "taps": FULL_RANGE.T.reshape(4, 1, 4),
    "offsets": np.int8([-3, 0, 5, 1]),
    "middle_of_one": np.uint8([128]),
    "sums": np.int32([900, -4000, 70, 2500]),
}
ROUNDED = "q = QuantizeLinear(x, scale, middle) d = DequantizeLinear(q, scale, middle)"
ROUND_Y = "r = QuantizeLinear(p, coarse, middle) y = DequantizeLinear(r, coarse, middle)"


def written_out(centring="c = Identity(x)", exponent="two", epsilon="epsilon", keepdims=1):
    return f"""{centring} p = Pow(c, {exponent}) v = ReduceMean<axes=[-1], keepdims={keepdims}>(p)
        e = Add(v, {epsilon}) r = Sqrt(e) n = Div(c, r) s = Mul(n, row) y = Add(s, row)"""


def residual(norm):
    return f"m = MatMul(x, matrix) a = Add(m, x) n = LayerNormalization{norm} y = Relu(n)"


def qdq(product, weights="levels, scale, signed", axis=1, bias="sums, squared"):
    return f"""{ROUNDED} w = DequantizeLinear<axis={axis}>({weights}) b = DequantizeLinear({bias})
        p = {product} {ROUND_Y}"""


CENTRED = "m = ReduceMean<axes=[-1]>(x) c = Sub(x, m)"
MISFUSED = {
    "transpose by vector": ((4, 4), "t = Transpose(x) y = MatMul(t, row)"),
    "scaled transposes by vector": (
        (2, 4, 4),
        "t = Transpose<perm=[0, 2, 1]>(x) s = Mul(t, two) y = MatMul(s, row)",
    ),
    "transposed output": ((4, 4), "t = Transpose(x) y = Gemm(t, matrix) y2 = Transpose(y)"),
    "residual norm of two axes": ((2, 3, 4), residual("<axis=-2>(a, row, row)")),
    "residual norm with one scale": ((2, 3, 4), residual("(a, one)")),
    "norm of fourth powers": ((2, 3, 4), written_out(CENTRED, exponent="four")),
    "norm of the mean less x": ((2, 3, 4), written_out(CENTRED.replace("x, m", "m, x"))),
    "norm whose epsilon adds an axis": ((2, 3, 4), written_out(epsilon="deep")),
    "norm that drops the axis": ((4, 4), written_out(keepdims=0)),
    "float filters": ((2, 4, 5, 5), qdq("Conv(d, filters)")),
    "float data": ((8, 4), "w = DequantizeLinear(levels, scale, signed) y = MatMul(x, w)"),
    "bias in other units": ((8, 4), qdq("Gemm(d, w, b)", bias="sums, fine")),
    "scales of stacked weights": (
        (2, 3, 4),
        f"{ROUNDED} w = DequantizeLinear<axis=2>(stacked, scales, signs) y = MatMul(d, w)",
    ),
    "scales of input channels": ((2, 4, 5, 5), qdq("Conv(d, w)", "kernels, scales, signs")),
    "average past the edge": (
        (1, 2, 4),
        f"""{ROUNDED} p = AveragePool<kernel_shape=[3], strides=[3], ceil_mode=1,
        count_include_pad=1>(d) {ROUND_Y}""",
    ),
    "pool with a scale of one element": (
        (1, 2, 4),
        f"{ROUNDED} p = AveragePool<kernel_shape=[2]>(d) y = QuantizeLinear(p, one, middle_of_one)",
    ),
    "float bias at opset 10": (
        (2, 4, 5, 5),
        f"{ROUNDED} w = DequantizeLinear(kernels, scale, signed) p = Conv(d, w, row) {ROUND_Y}",
        10,
    ),
    "scales of the result": (
        (2, 4, 5, 5),
        f"""{ROUNDED} w = DequantizeLinear(kernels, scale, signed) p = Conv(d, w)
        y = QuantizeLinear(p, scales, middles)""",
    ),
    "scales of the data": (
        (2, 4, 5),
        f"{ROUNDED} e = DequantizeLinear(q, scales, middles) p = GlobalAveragePool(e) {ROUND_Y}",
    ),
    "16-bit data": (
        (8, 4),
        """q = QuantizeLinear(x, squared, wide) d = DequantizeLinear(q, squared, wide)
        w = DequantizeLinear(levels, scale, signed) y = MatMul(d, w)""",
        21,
    ),
    "no zero point": (
        (8, 4),
        "q = QuantizeLinear(x, scale, signed) d = DequantizeLinear(q, scale) y = Transpose(d)",
    ),
    "transposed doubles by vector": (
        (4, 4),
        "d = Cast<to=11>(x) n = Abs(d) v = Cast<to=11>(row) t = Transpose(n) y = MatMul(t, v)",
    ),
    "indices of a pool": (
        (2, 4, 30),
        f"p, y2 = MaxPool<kernel_shape=[5]>(x) {ROUND_Y}",
    ),
    "scale of another type": (
        (8, 4),
        "h = Cast<to=10>(x) t = Transpose(h) y = QuantizeLinear(t, scale, wide)",
        23,
    ),
    "relu above a clip": ((8, 4), "r = Relu(x) y = Clip<min=-3.0, max=-0.5>(r)", 9),
    "reciprocal of doubles that adds an axis": (
        (8, 4),
        "d = Cast<to=11>(x) a = Abs(d) r = Div(deep_double, a) y = Mul(r, d)",
    ),
    "clipped relu of doubles": (
        (8, 4),
        "d = Cast<to=11>(x) r = Relu(d) low = Cast<to=11>(epsilon) y = Clip(r, low)",
    ),
    "two roundings": ((8, 4), f"{ROUNDED} p = Identity(d) {ROUND_Y}"),
    "softmax": (
        (8, 1),
        f"""{ROUNDED} p = Softmax(d) r = QuantizeLinear(p, fine, zero)
        y = DequantizeLinear(r, fine, zero)""",
    ),
    "integer product with a vector": (
        (4, 4),
        """q, s, z = DynamicQuantizeLinear(x) i = MatMulInteger(q, column, z, signed)
        f = Cast<to=1>(i) both = Mul(s, scale) p = Mul(f, both) y = Add(p, row)""",
    ),
}
INTEGER_KERNELS = {
    "QDQ Conv": ("QLinearConv", (2, 4, 5, 5), qdq("Conv(d, w, b)", "kernels, scale, signed")),
    "depthwise with several zero points": (
        "QLinearConv",
        (2, 4, 9),
        qdq("Conv<group=4>(d, w)", "taps, scales, offsets", axis=0),
    ),
    "QDQ Gemm": ("QGemm", (8, 4), qdq("Gemm(d, w, b)")),
    "QDQ MatMul": ("QLinearMatMul", (8, 4), qdq("MatMul(d, w)", "levels, scales")),
    "QLinearMatMul": (
        "QLinearMatMul",
        (8, 4),
        f"{ROUNDED} y = QLinearMatMul(q, scale, middle, levels, scale, signed, coarse, middle)",
    ),
    "MatMulInteger": ("MatMulInteger", (8, 4), f"{ROUNDED} y = MatMulInteger(q, levels, middle)"),
    "ConvInteger": (
        "ConvInteger",
        (2, 4, 1, 1),
        "q = QuantizeLinear(x, fine, zero) y = ConvInteger(kernels, q)",
    ),
}


def model_of(shape, nodes, opset):
    header = f'<ir_version: 10, opset_import: ["": {opset}]>'
    signature = f"(float{list(shape)} x) => ({'y, y2' if 'y2' in nodes else 'y'})"
    model = onnx.parser.parse_model(f"{header} main {signature} {{{nodes}}}")
    used = {name for node in model.graph.node for name in node.input}
    for name in used & CONSTANTS.keys():
        model.graph.initializer.append(onnx.numpy_helper.from_array(CONSTANTS[name], name))
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)


@pytest.fixture
def checked(plugins, cpu):
    """Converts a model, and checks its values against the source's with the optimiser off."""

    def convert(shape, nodes, opset=17, device="ort:cpu"):
        source, inputs = model_of(shape, nodes, opset), {"x": noise(*shape)}
        if {"ConvInteger", "MatMulInteger", "QLinearMatMul"} & {*operators(source)}:
            expected = evaluate_onnx(ir.from_proto(source), inputs)  # the runtime may saturate
        else:
            expected = cpu.load(source.SerializeToString(), optimize=False).run(inputs)
        model = fitted(source, target_for(device, plugins.backends))
        assert_same(run(opened(device, plugins), model, inputs), expected.values(), 1e-5)
        return model

    return convert


def kernels_of(model, folder):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return operators(onnx.load(options.optimized_model_filepath))


@pytest.mark.parametrize("name", MISFUSED)
def test_a_near_miss_keeps_its_values(checked, name):
    checked(*MISFUSED[name])


@pytest.mark.parametrize("name", ["transposed output", "norm of fourth powers"])
def test_other_providers_share_the_optimiser(checked, name):
    checked(*MISFUSED[name], device="ort:webgpu")


@pytest.mark.parametrize(
    ("kernel", "nodes"),
    [
        ("SkipLayerNormalization", residual("(a, row, row)")),
        ("LayerNormalization", written_out(CENTRED)),
        ("SimplifiedLayerNormalization", written_out()),
        (
            "SimplifiedLayerNormalization",
            written_out().replace("n = Div(c, r)", "i = Div(unit, r) n = Mul(c, i)"),
        ),
    ],
    ids=["residual", "centred", "root mean square", "as in T5"],
)
def test_a_true_norm_is_still_fused(checked, tmp_path, kernel, nodes):
    assert kernel in kernels_of(checked((2, 3, 4), nodes), tmp_path)


def weight_types(model):
    return {x.data_type for x in model.graph.initializer if len(x.dims) > 1}


@pytest.mark.parametrize("name", INTEGER_KERNELS)
def test_weights_that_could_saturate_become_unsigned(checked, tmp_path, name):
    """The values are wrong without this only on a processor that lacks VNNI."""
    kernel, shape, nodes = INTEGER_KERNELS[name]
    model = checked(shape, nodes)
    assert weight_types(model) == {onnx.TensorProto.UINT8}
    assert kernel in kernels_of(model, tmp_path)


def test_the_oracle_does_not_saturate():
    source = ir.from_proto(model_of(*INTEGER_KERNELS["MatMulInteger"][1:], 17))
    inputs = {"x": np.full((8, 4), 2.5, np.float32)}
    assert_same(load_unoptimized(source)(inputs).values(), evaluate_onnx(source, inputs).values())


def test_weights_of_seven_bits_stay_signed(checked):
    model = checked((8, 4), qdq("MatMul(d, w)", "narrow, scale, signed"))
    assert weight_types(model) == {onnx.TensorProto.INT8}
