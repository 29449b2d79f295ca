"""ONNX's own operators, where OpenVINO alone is wrong or refuses. ONNX Runtime is the oracle."""

import numpy as np
import onnx
import pytest

from nnconv.converter.errors import UnsupportedError
from nnconv.plugins.backends.openvino.profiles import cpu as openvino_cpu
from nnconv.plugins.backends.openvino.profiles import gpu, npu
from tests.devices.models import assert_same, fitted, noise, opened, operators, parse, run

SIZES = {"N": 3, "H": 5, "W": 6, "T": 4}


def resize(options, size="6, 6", shape="1, 2, 28, 20"):
    return f"""(float[{shape}] x) => (float[?, ?, ?, ?] y) <int64[4] s = {{1, 2, {size}}}> {{
        y = Resize<{options}>(x, , , s) }}"""


def image(node, constants="", shape="N, 2, H, W", results="float[?, ?, ?, ?] y"):
    return f"(float[{shape}] x) => ({results}) {constants and f'<{constants}>'} {{ {node} }}"


def recurrent(kind, options, rest="", steps="T", directions=1):
    rows = 2 * {"GRU": 3, "LSTM": 4, "RNN": 1}[kind]
    return f"""(float[{steps}, N, 3] x, float[{directions}, {rows}, 3] w,
        float[{directions}, {rows}, 2] r, float[{directions}, 6] peepholes, int32[N] lengths)
        => (float[?, ?, ?, ?] y, float[?, ?, ?] h) {{
        y, h = {kind}<hidden_size=2 {options}>(x, w, r {rest}) }}"""


def transposed(options, shape):
    return f"""(float[{shape}] x, float[2, 1, 3, 4] w) => (float[?, ?, ?, ?] y) {{
        y = ConvTranspose<strides=[2, 2], {options}>(x, w) }}"""


POOL = "kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1"
TRANSFORMATION = "coordinate_transformation_mode"
CASES = {
    "ceil pool": (17, image(f"y = MaxPool<{POOL}, pads=[1, 1, 1, 1]>(x)")),
    "ceil pool, miscounted downstream": (
        11,
        image(f"p = MaxPool<{POOL}, pads=[1, 1, 1, 1]>(x)  y = Relu(p)", shape="1, 2, 5, 5"),
    ),
    "ceil pool, valid": (19, image(f'y = LpPool<{POOL}, auto_pad="VALID">(x)', shape="1, 2, 5, 5")),
    "column-major indices": (
        17,
        image(
            "y, i = MaxPool<kernel_shape=[2, 3], storage_order=1>(x)",
            results="float[?, ?, ?, ?] y, int64[?, ?, ?, ?] i",
        ),
    ),
    "transposed to a shape": (11, transposed("output_shape=[6, 7]", "1, 2, 3, 3")),
    "transposed, same": (21, transposed('auto_pad="SAME_LOWER"', "N, 2, H, W")),
    "antialias": (18, resize('mode="linear", antialias=1')),
    "antialias, open": (18, resize('mode="cubic", antialias=1', "3, 4", "1, 2, H, W")),
    "exclude outside": (13, resize('mode="cubic", exclude_outside=1', "31, 9")),
    "ties": (17, resize('nearest_mode="round_prefer_ceil"')),
    "symmetric": (19, resize(f'mode="linear", {TRANSFORMATION}="half_pixel_symmetric"')),
    "aspect ratio": (
        18,
        image(
            'y = Resize<axes=[3, 2], keep_aspect_ratio_policy="not_larger">(x, , , s)',
            "int64[2] s = {9, 9}",
        ),
    ),
    "crop": (
        13,
        image(
            f"""y = Resize<mode="linear", {TRANSFORMATION}="tf_crop_and_resize",
                extrapolation_value=7.0>(x, r, , s)""",
            "float[8] r = {0, 0, 0.2, -0.3, 1, 1, 1.3, 0.8}, int64[4] s = {3, 2, 4, 5}",
        ),
    ),
    "upsample": (9, image("y = Upsample(x, s)", "float[4] s = {1, 1, 1.7, 1.3}")),
    "old shrinking": (
        10,
        image("a = LpNormalization(x)  y = Resize(a, s)", "float[4] s = {1, 1, 0.6, 0.75}"),
    ),
    "old float16 bounds": (
        9,
        image(
            """f = Floor(x)  h = Cast<to=10>(f)  c = Clip<min=0.5>(h)
            a = Cast<to=1>(c)  y = LpNormalization(a)"""
        ),
    ),
    "old half pixels": (
        11,
        image(
            f"""a = LpNormalization(x)
            y = Resize<nearest_mode="floor", {TRANSFORMATION}="tf_half_pixel_for_nn">(a, r, s)""",
            "float[0] r = {}, float[4] s = {1, 1, 1.5, 2}",
        ),
    ),
    "regions": (
        17,
        image(
            "y = RoiAlign<output_height=2>(x, r, i)",
            "float[1, 4] r = {0, 0, 5, 4}, int64[1] i = {1}",
        ),
    ),
    "small norms": (13, image("s = Mul(x, c)  y = LpNormalization<p=1>(s)", "float c = {1e-9}")),
    "zero norms": (13, image("s = Floor(x)  r = Relu(s)  y = LpNormalization<axis=1>(r)")),
    "global norm": (11, image("y = GlobalLpPool<p=3>(x)")),
    "broadcast scale": (
        17,
        image("y = LayerNormalization<axis=2>(x, s)", "float[2] s = {2, 3}", "3, 2, 4, 2"),
    ),
    "no axes": (18, image("y = ReduceL2<noop_with_empty_axes=1>(x)")),
    "no elements": (13, image("y = ReduceMax<axes=[1]>(x)", shape="2, 0, 1, 3")),
    "mean square without its axis": (
        13,
        """(float[4, 1, 5] x) => (float[4, 4, 5] y) <float e = {0.1}> { s = Mul(x, x)
        m = ReduceMean<axes=[-1], keepdims=0>(s)  a = Add(m, e)  r = Sqrt(a)  y = Div(x, r) }""",
    ),
    "mean without its axis": (
        12,
        """(float[3, 3, 4] x) => (float[3, 3, 4] y) <float e = {0.1}, float two = {2}> {
        m = ReduceMean<axes=[1], keepdims=0>(x)  c = Sub(x, m)  s = Pow(c, two)
        v = ReduceMean<axes=[1]>(s)  a = Add(v, e)  r = Sqrt(a)  y = Div(c, r) }""",
    ),
    "scaled product with a vector": (
        19,
        """(float[1, 8, 1] x, float[2, 4, 2] z) => (float[1, 8] y, float[2, 4] w)
        <float[1] one = {0.3}, float[2] two = {0.5, -2}, float s = {1.7}> {
        a = MatMul(x, one)  y = Mul(a, s)  b = MatMul(z, two)  w = Mul(b, s) }""",
    ),
    "scaled sums of rows": (
        10,
        """(float[2, 3, 4] x) => (float[2, 3] y) <float[3] c = {1, -2, 5}> {
        s = ReduceSum<axes=[-1], keepdims=0>(x)  y = Mul(s, c) }""",
    ),
    "old cubic": (10, image('y = Resize<mode="cubic">(x, s)', "float[4] s = {1, 1, 2, 3}")),
    "doubles through float16": (
        21,
        image("d = Cast<to=11>(x)  a = Abs(d)  h = Cast<to=10>(a)  y = Cast<to=1>(h)"),
    ),
    "norm of doubles whose epsilon adds an axis": (
        11,
        """(float[1, 5, 4] x) => (double[1, 1, 5, 4] y) <double[1, 1, 1, 1] e = {0.1}> {
        d = Cast<to=11>(x)  s = Mul(d, d)  m = ReduceMean<axes=[2]>(s)
        a = Add(m, e)  r = Sqrt(a)  y = Div(d, r) }""",
    ),
    "like float16": (
        21,
        image("h = CastLike(x, c)  y = CastLike(h, x)", "float16 c = {0}"),
    ),
    "local norm of open channels": (
        11,
        image("y = LRN<size=5, alpha=0.1, bias=2.0>(x)", shape="2, N, H, 4"),
    ),
    "uneven split": (18, image("a, y = Split<axis=2, num_outputs=2>(x)", shape="1, 2, 5, 2")),
    "wrap": (
        19,
        image('y = Pad<mode="wrap">(x, p)', "int64[8] p = {0, 0, 1, 2, 0, 0, 2, 1}", "1, 2, 3, 4"),
    ),
    "corner": (
        13,
        image("y = GatherElements<axis=3>(x, i)", "int64[1, 1, 2, 2] i = {0, -1, 2, 1}"),
    ),
    "computed repeats": (13, image("s = Shape(x)  y = Tile(x, s)")),
    "through float16": (13, image("h = Cast<to=10>(x)  y = Cast<to=1>(h)")),
    "float8": (
        21,
        image(
            "b = Mul(x, c)  f = Cast<to=17>(b)  y = Cast<to=1>(f)", "float c = {400}", "1, 2, 3, 4"
        ),
    ),
    "fourier": (20, image("y = DFT(x, n)", "int64 n = {8}", "N, 2, 6, 2")),
    "fourier, inverse": (17, image("y = DFT<inverse=1, axis=-3>(x)", shape="N, 4, 2, 1")),
    "old top k": (
        7,
        image("y, i = TopK<k=2>(x)", "", "1, 2, 1, 4", "float[1, 2, 1, 2] y, int64[1, 2, 1, 2] i"),
    ),
    "requantized product": (
        21,
        """(float[N, 2] x) => (uint8[N, 2] y) <float[2, 2] f = {0.5, -0.7, 0.3, 0.6},
        float s = {0.02}, float t = {0.05}, int8 z = {0}, uint8 u = {120}> {
        a = QuantizeLinear(x, s, u)  b = DequantizeLinear(a, s, u)  q = QuantizeLinear(b, t, u)
        w = QuantizeLinear(f, s, z)  y = QLinearMatMul(q, t, u, w, s, z, t, u) }""",
    ),
    "peepholes": (14, recurrent("LSTM", "", ", , , , , peepholes", steps=3)),
    "coupled gates": (14, recurrent("LSTM", ", input_forget=1, clip=0.5")),
    "hard sigmoid": (11, recurrent("GRU", ', activations=["HardSigmoid", "Tanh"]')),
    "lengths": (14, recurrent("RNN", ', direction="reverse"', ", , lengths")),
    "constant lengths": (
        14,
        """(float[T, 1, 2] x, float[1, 2, 2] w) => (float[?, ?, ?, ?] y) <int32[1] n = {3}> {
        y = RNN<hidden_size=2, direction="reverse">(x, w, w, , n) }""",
    ),
    "two directions": (
        14,
        recurrent("RNN", ', direction="bidirectional", activations=["Relu", "Tanh"]', directions=2),
    ),
    "mask": (
        13,
        """(float[N, 2] x) => (bool[N, 1] a, bool[N, 1] b) { r = Relu(x)
        p, q = Split<axis=1>(r)  a = Cast<to=9>(p)  b = Cast<to=9>(q) }""",
    ),
    "integers": (
        13,
        """(int32[N] a) => (int32[N] m, int32 mean, uint32[N] s)
        <int32 big = {100000001}, int32 c = {-7}, uint32 one = {1}> { x = Mul(a, big)
        m = Mod(x, c)  mean = ReduceMean<keepdims=0>(x)
        u = Cast<to=12>(x)  s = BitShift<direction="RIGHT">(u, one) }""",
    ),
    "computed k": (
        11,
        """(int32[3] a) => (int64[?] i) <int32 c = {9}> {
        x = Div(a, c)  k = Shape(a)  v, i = TopK(x, k) }""",
    ),
    "scales for each column": (
        13,
        """(float[N, 2] x) => (uint8[N, 2] y) <int8[2, 2] w = {50, -7, 3, 64},
        float[2] s = {0.01, 0.02}, int8[2] z = {0, 0}> { q, scale, zero = DynamicQuantizeLinear(x)
        y = QLinearMatMul(q, scale, zero, w, s, z, scale, zero) }""",
    ),
}


def inputs_for(model):
    """Noise for floats, and 1, 2, 3... for integers."""
    inputs = {}
    for x in model.graph.input:
        tensor = x.type.tensor_type
        shape = [SIZES.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        is_float = tensor.elem_type == onnx.TensorProto.FLOAT
        inputs[x.name] = noise(*shape) if is_float else np.arange(1, shape[0] + 1, dtype=np.int32)
    return inputs


@pytest.fixture(scope="module")
def openvino(plugins):
    return opened("openvino:cpu", plugins)


@pytest.mark.parametrize("name", CASES)
def test_openvino_computes_what_onnx_runtime_does(cpu, openvino, name):
    opset, text = CASES[name]
    model = parse(text, opset)
    inputs = inputs_for(model)
    expected = cpu.load(model.SerializeToString(), optimize=False).run(inputs)
    got = run(openvino, fitted(model, openvino_cpu.TARGET), inputs)
    assert_same(got, expected.values(), 1e-5)


@pytest.mark.parametrize(
    ("test", "over_zero"), [("IsNaN", 0), ("IsInf", 1), ("IsInf<detect_positive=0>", -1)]
)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_value_outlives_the_test_of_whether_it_is_finite(cpu, openvino, test, over_zero, dtype):
    kind = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    model = parse(f"""({kind}[4] x, {kind}[4] z) => ({kind}[4] y) {{
        a = Div(x, z)  odd = {test}(a)  y = Where(odd, z, a) }}""")
    inputs = {"x": np.array([3, over_zero, 0, -2], dtype), "z": np.array([2, 0, 1, 4], dtype)}
    got = run(openvino, fitted(model, openvino_cpu.TARGET), inputs)
    assert_same(got, run(cpu, model, inputs))


@pytest.mark.parametrize("opset", [7, 21])
def test_softplus_keeps_its_small_results(openvino, opset):
    model = parse("(float[N] x) => (float[N] y) { y = Softplus(x) }", opset)
    x = np.float32([*np.linspace(-80, 100, 500), -np.inf, np.inf])
    (y,) = run(openvino, fitted(model, openvino_cpu.TARGET), {"x": x})
    np.testing.assert_allclose(y, np.logaddexp(0, x.astype(np.float64)), rtol=1e-5, atol=1e-37)


def test_a_mish_keeps_the_softplus_that_the_runtime_fuses():
    model = parse("(float[4] x) => (float[4] y) { s = Softplus(x)  t = Tanh(s)  y = Mul(x, t) }")
    assert "Softplus" in operators(fitted(model, openvino_cpu.TARGET))


def test_ties_are_quantized_by_an_exact_scale(openvino):
    model = parse("(float[6] x) => (uint8[6] y) { y, s, z = DynamicQuantizeLinear(x) }", 11)
    inputs = {"x": np.float32([0, 2, -3, -2.5, 1.34, 0.5])}
    (y,) = run(openvino, fitted(model, openvino_cpu.TARGET), inputs)
    assert y.tolist() == [153, 255, 0, 26, 221, 179]


@pytest.mark.parametrize("profile", [gpu, npu])
def test_every_plugin_gets_the_importers_workarounds(cpu, profile):
    model = parse(CASES["antialias"][1], 18)
    rewritten, inputs = fitted(model, profile.TARGET), inputs_for(model)
    assert "Resize" not in operators(rewritten)
    assert_same(run(cpu, rewritten, inputs), run(cpu, model, inputs), 1e-5)


@pytest.mark.parametrize(
    "text",
    [
        resize('mode="linear"'),
        resize('nearest_mode="round_prefer_ceil"', "56, 40"),
        image(f"y = MaxPool<{POOL}>(x)"),
    ],
)
def test_a_common_node_is_left_alone(text):
    model = parse(text, 12 + ("Resize" in text))
    rewritten = fitted(model, openvino_cpu.TARGET)
    assert operators(rewritten) == operators(model)
    assert rewritten.opset_import[0].version == model.opset_import[0].version


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CASES["regions"][1].replace("output_height=2", 'mode="max"'), "RoiAlign with mode=max"),
        (transposed("output_shape=[6, 7]", "1, 2, H, W"), "ConvTranspose wrongly unless"),
    ],
)
def test_what_cannot_be_put_right_is_refused(text, words):
    with pytest.raises(UnsupportedError, match=words):
        fitted(parse(text, 17), openvino_cpu.TARGET)
