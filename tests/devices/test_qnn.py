"""Qualcomm's NPU, on its emulator. Each model is one that the provider refuses or gets wrong."""

import numpy as np
import pytest

from nnconv.converter.errors import UnsupportedError
from tests.devices.models import fitted, noise, one_node, opened, operators, parse, reference, run

F = np.float32
INT32 = np.iinfo(np.int32)
IMAGE = noise(1, 3, 5, 6)
DEEP = noise(2, 1, 3, 2, 4)


@pytest.fixture(scope="module")
def npu(plugins):
    return opened("ort:qnn", plugins)


@pytest.fixture(scope="module")
def target(plugins):
    return plugins.backends["ort"].target("qnn")


def floats(*values):
    return np.array(values, F)


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


def constant(array):
    return [*array]


def text(model, *inputs, opset=21):
    model = parse(model, opset)
    return model, {x.name: data for x, data in zip(model.graph.input, inputs, strict=True)}


def resize(**attributes):
    return one_node("Resize", IMAGE, None, None, [1, 3, 7, 4], **attributes)


MODELS = {
    "exp far below 0": one_node("Exp", floats(-1000, -100, 1)),
    "a large divisor": one_node("Div", floats(6e4, 1e-5, 1), floats(3e4, 1e-5, 3)),
    "a large constant divisor": one_node("Div", floats(6e4, 3e4), F(3e4)),
    "sigmoid's tail": one_node("Sigmoid", floats(-9, -5, 0, 30)),
    "softplus": one_node("Softplus", floats(-200, -5, 0.05, 3)),
    "erf": one_node("Erf", floats(-9, -1, 0.01, 2)),
    "hardSwish near 0": one_node("HardSwish", floats(-0.001, 0.001, -1)),
    "a norm of large and of small numbers": one_node(
        "ReduceL2", floats(600, 600, 1e-4, 1e-4).reshape(2, 2), [1]
    ),
    "logSumExp of distant numbers": one_node("ReduceLogSumExp", floats(0, -100, 30)),
    "a product": one_node("ReduceProd", noise(2, 5), [1]),
    "a subnormal bias": one_node(
        "Gemm", np.ones((1, 2), F), constant(np.zeros((2, 2), F)), constant(floats(2**-20, 1))
    ),
    "gemm with factors": one_node("Gemm", noise(2, 3), noise(3, 4), F(2), alpha=0.5, beta=3.0),
    "matmul at rank 5": one_node("MatMul", abs(DEEP), abs(noise(1, 2, 3, 4, 2))),
    "a constant at rank 5": one_node("Min", noise(1, 1, 2, 4, 4), constant(noise(2, 4, 1))),
    "a comparison at rank 5": one_node("Less", DEEP, constant(noise(2, 1, 3, 2, 4)[::-1])),
    "a shift by a vector, then a scale": one_node(
        "Mean", abs(noise(2, 4)), constant(abs(noise(4)))
    ),
    "a vector by matrices": one_node("MatMul", abs(noise(4)), constant(abs(noise(2, 4, 4)))),
    "a sum of one": one_node("Sum", IMAGE),
    "computed statistics": one_node(
        "BatchNormalization",
        abs(IMAGE),
        *map(abs, (noise(3), noise(3))),
        -abs(noise(3)),
        floats(1, 2, 3),
    ),
    "clip by attributes": text(
        "(float[3] x) => (float[3] y) { y = Clip<min = -3.0, max = -0.5>(x) }",
        floats(-4, -1, 2),
        opset=9,
    ),
    "two casts": text(
        "(float[3] x) => (float[3] y) { i = Cast<to = 6>(x) y = Cast<to = 1>(i) }",
        floats(0.6, 1.5, -1.7),
    ),
    "a cast to int64": one_node("Cast", floats(0.6, -1.7), to=7),
    "a cast to bool": one_node("Cast", ints(-1, 0, 256), to=9),
    "uint8 wraps": one_node("Add", ints(200, 3, dtype="u1"), ints(100, 4, dtype="u1")),
    "int8 wraps": one_node("Sub", ints(-100, -1, 5, dtype="i1"), ints(100, 0, 7, dtype="i1")),
    "uint32 is ordered": one_node(
        "Max", ints(2**32 - 5, 1, dtype="u4"), ints(7, 2**31, dtype="u4")
    ),
    "a large integer sum": one_node("ReduceSum", ints(2**24 + 1, 2**28, 2)),
    "a large integer bound": one_node("Clip", ints(INT32.max, 0), np.int32(1), np.int32(2**31 - 3)),
    "argMax of large integers": one_node("ArgMax", ints(2**24, 2**24 + 1)),
    "the last argMin": one_node("ArgMin", floats(1, 0, 0, 2), select_last_index=1),
    "a scale at rank 5": one_node("Mul", DEEP, F(3)),
    "negative indices": one_node("GatherElements", noise(2, 3), ints(-1, 0, -2)[None]),
    "negative places": one_node("ScatterND", noise(2, 3), np.array([[-1, -2]]), floats(9)),
    "a backward sum": one_node("CumSum", abs(noise(2, 4)), 1, exclusive=1, reverse=1),
    "edge padding": one_node("Pad", IMAGE, [0, 0, 1, 2, 0, 0, 2, 1], mode="edge"),
    "an average, rounded up": one_node(
        "AveragePool", abs(IMAGE), kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1
    ),
    "an average with padding at the end": one_node(
        "AveragePool",
        abs(IMAGE).astype("f2"),
        kernel_shape=[2, 2],
        strides=[2, 2],
        pads=[0, 0, 1, 1],
    ),
    "a dilated pool": one_node(
        "MaxPool", IMAGE, kernel_shape=[2, 2], dilations=[2, 3], pads=[1] * 4
    ),
    "a dilated transposed convolution": one_node(
        "ConvTranspose", abs(IMAGE), constant(abs(noise(3, 2, 2, 2))), dilations=[2, 3]
    ),
    "an average that counts uneven padding": one_node(
        "AveragePool", abs(IMAGE), kernel_shape=[2, 1], pads=[1, 0, 0, 0], count_include_pad=1
    ),
    "a pool that skips columns": one_node("MaxPool", IMAGE, kernel_shape=[2, 1], strides=[2, 2]),
    "a depthwise filter with two strides": one_node(
        "Conv", abs(noise(8, 1, 4, 4)), constant(abs(noise(1, 1, 3, 3))), strides=[2, 3]
    ),
    "padding as wide as the filter": one_node(
        "Conv", abs(IMAGE), constant(abs(noise(2, 3, 2, 3))), pads=[0, 3, 0, 0]
    ),
    "groups of a 3-D transposed convolution": one_node(
        "ConvTranspose", abs(noise(1, 4, 2, 2, 2)), constant(abs(noise(4, 2, 2, 2, 2))), group=2
    ),
    "zeros at the end": one_node("Pad", noise(1, 8, 4, 7), [0, 0, 2, 0, 0, 0, 2, 2]),
    "constant negative places": one_node("GatherND", noise(4, 2), [[-1, -2], [0, 1]]),
    "a place on an axis of one": one_node("GatherND", noise(4, 1), [[3, 0], [1, -1]]),
    "rows of an axis of one": one_node("GatherND", noise(1, 4), np.array([[0], [0]])),
    "a negative class": one_node("OneHot", np.array([[0, -1], [5, -3]]), 3, [F(2), F(7)], axis=1),
    "unequal pads of a 3-D transposed convolution": one_node(
        "ConvTranspose",
        abs(noise(1, 2, 2, 3, 2)),
        constant(abs(noise(2, 3, 2, 3, 3))),
        strides=[1, 3, 3],
        pads=[0, 1, 0, 1, 0, 0],
    ),
    "SAME padding of a 3-D transposed convolution": one_node(
        "ConvTranspose",
        abs(noise(1, 2, 2, 3, 2)),
        constant(abs(noise(2, 3, 3, 3, 3))),
        strides=[2, 2, 2],
        auto_pad="SAME_UPPER",
    ),
    "a negative row": one_node("Gather", noise(4, 3), ints(-1, 2)),
    "strides beyond the filter": one_node(
        "Conv", abs(IMAGE), constant(abs(noise(8, 3, 1, 2))), strides=[3, 2], auto_pad="SAME_LOWER"
    ),
    "a cast like bool": one_node("CastLike", ints(-1, 0, 256), [True]),
    "logSoftmax of one element": one_node("LogSoftmax", noise(8, 1) * 5),
    "mish": one_node("Mish", floats(-5, 0.5, 3)),
    "int8 levels between floats": text(
        """(float[3] x) => (float[3] y) <float s = {0.5}, int8 z = {3}> {
            a = Neg(x) q = QuantizeLinear(a, s, z) y = DequantizeLinear(q, s, z) }""",
        floats(3, -2, -500),
    ),
    "a fractional scale": one_node(
        "Resize", abs(IMAGE), None, [*floats(1, 1, 1.5, 2.5)], mode="linear"
    ),
    "cubic, as in Pillow": one_node(
        "Resize", IMAGE + 9, None, None, [1, 3, 7, 4], mode="cubic", cubic_coeff_a=-0.5
    ),
    "nearest, rounded down": resize(nearest_mode="floor"),
    "nearest, asymmetric": resize(coordinate_transformation_mode="asymmetric"),
    "quantization saturates": text(
        """(float[3] x) => (float[3] y) <float s = {0.5}, uint8 z = {0}> {
            a = Neg(x) q = QuantizeLinear(a, s, z) d = DequantizeLinear(q, s, z) y = Neg(d) }""",
        floats(3, -2, -500),
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_fitted_model_is_right_to_float16(npu, target, name):
    model, inputs = MODELS[name]
    results = run(npu, fitted(model, target), inputs)
    for got, expected in zip(results, reference(model, inputs), strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, rtol=1e-2, atol=1e-7, strict=True)
        else:
            np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("layer", ["Sigmoid(d)", "MatMul(d, weights)"])
def test_a_quantized_operator_stays_one_integer_kernel(npu, target, layer):
    weights = "weights = DequantizeLinear(w, s)" * ("weights" in layer)
    model, inputs = text(
        f"""(float[3,2] x) => (float[3,2] y)
        <float s = {{0.03125}}, uint8 z = {{128}}, int8[2,2] w = {{20, -30, 7, 12}}> {{
            q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) {weights} a = {layer}
            r = QuantizeLinear(a, s, z) y = DequantizeLinear(r, s, z) }}""",
        noise(3, 2),
    )
    converted = fitted(model, target)
    assert operators(converted) == operators(model)
    (got,), (expected,) = run(npu, converted, inputs), reference(model, inputs)
    assert abs(got - expected).max() <= 0.032  # one level


def test_a_3d_transposed_convolution_that_it_gets_wrong_is_refused(target):
    filter = constant(noise(2, 3, 2, 2, 1))
    model, _ = one_node("ConvTranspose", noise(1, 2, 2, 3, 2), filter, strides=[1, 1, 3])
    with pytest.raises(UnsupportedError, match="stride exceeds its filter"):
        fitted(model, target)
