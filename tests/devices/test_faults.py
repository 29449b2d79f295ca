"""Each runtime's known faults, met with awkward values on the runtime itself."""

import itertools

import numpy as np
import onnx
import pytest

from nnconv.converter.emit.saving import serialize
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.reference import evaluate
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.plugins.api import DataType
from nnconv.plugins.devices import target_for
from tests.devices.models import (
    assert_same,
    edges,
    fitted,
    model_of,
    noise,
    one_node,
    opened,
    parse,
    reference,
    run,
)

DEVICES = ["ort:cpu", "openvino:cpu", "ort:cuda", "ort:webgpu"]
TYPES = [
    *((name, dtype) for name in DEVICES for dtype in (np.int32, np.uint32, np.uint8)),
    *itertools.product(["ort:cpu", "ort:cuda"], [np.int64, np.uint64, np.int8]),
    ("openvino:cpu", np.int8),
]


def check(plugins, name, build, **inputs):
    device, graph = opened(name, plugins), Graph(plugins.operators)
    operands = [
        graph.input(key, Desc(DataType.from_numpy(x.dtype), x.shape)) for key, x in inputs.items()
    ]
    for key, result in build(graph, *operands).items():
        graph.output(key, result)
    model = convert_graph(graph, target_for(name, plugins.backends), Settings()).model
    got = device.load(serialize(model)).run(inputs)
    for key, expected in evaluate(graph, inputs).items():
        np.testing.assert_array_equal(got[key], expected, key, strict=True)


def awkward(dtype):
    return np.concatenate([edges(dtype), noise(20, dtype=dtype), noise(20, dtype=dtype) // 97])


@pytest.mark.parametrize(("name", "dtype"), TYPES)
def test_one_over_an_integer_truncates_before_it_is_multiplied(plugins, name, dtype):
    def build(graph, x):
        quotient = graph.call("div", graph.constant(np.ones((1, 1), dtype)), x)
        return {"y": graph.call("mul", quotient, x)}

    check(plugins, name, build, x=awkward(dtype))


@pytest.mark.parametrize(("name", "dtype"), TYPES)
def test_integer_arithmetic_is_exact_and_never_traps(plugins, name, dtype):
    def build(graph, a, b):
        names = ["add", "sub", "mul", "div", "max", "min", "greater", "lesserOrEqual"]
        return {key: graph.call(key, a, b) for key in names}

    check(plugins, name, build, a=awkward(dtype)[:, None].copy(), b=awkward(dtype))


@pytest.mark.parametrize(("name", "dtype"), TYPES)
def test_integer_powers_are_exact(plugins, name, dtype):
    exponents = np.array([0, 1, 2, 3, 19, 39, 127] + [-1, -2] * (np.iinfo(dtype).min < 0), dtype)
    bases = np.array([[0], [1], [2], [3], [-1], [-3]]).astype(dtype)
    check(plugins, name, lambda g, a, b: {"y": g.call("pow", a, b)}, a=bases, b=exponents)


@pytest.mark.parametrize(("name", "dtype"), [x for x in TYPES if np.dtype(x[1]).itemsize > 1])
def test_integer_reductions_are_exact(plugins, name, dtype):
    def build(graph, x):
        names = ["Sum", "L1", "SumSquare", "Product", "Max", "Min"]
        results = {key: graph.call(f"reduce{key}", x, axes=[0, 2]) for key in names}
        return results | {"index": graph.call("argMax", x, axis=2)}

    check(plugins, name, build, x=noise(3, 4, 7, dtype=dtype) | 1)


@pytest.mark.parametrize("name", ["ort:cpu", "openvino:cpu"])
def test_a_cast_to_float16_and_back_rounds(plugins, name):
    halves = np.arange(0, 0x7C01, 7, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = halves + np.spacing(halves.astype(np.float16)) / np.float32(2)
    near = [np.nextafter(ties, np.float32(side)) for side in (0, np.inf)]
    special = np.float32([np.inf, -np.inf, np.nan, 65519.99, 65520, -1e9, 2**-25, 0.99999994])

    def build(graph, x):
        return {"y": graph.call("cast", graph.call("cast", x, type="float16"), type="float32")}

    check(plugins, name, build, x=np.concatenate([halves, ties, -ties, *near, special]))


@pytest.mark.parametrize("name", DEVICES)
def test_quantizing_and_back_needs_no_integer_kernel(plugins, name):
    def build(graph, x):
        parameters = graph.constant(np.float32([[0.25]])), graph.constant(np.int8([[-3]]))
        y = graph.call(
            "dequantizeLinear", graph.call("quantizeLinear", x, *parameters), *parameters
        )
        return {"y": graph.call("transpose", y)}

    check(plugins, name, build, x=np.arange(-40, 40, 0.125, np.float32).reshape(-1, 8))


@pytest.mark.parametrize("name", DEVICES)
def test_backward_slices(plugins, name):
    def build(graph, x):
        sides = {"beginningPadding": [2, 1], "endingPadding": [1, 3]}
        return {
            "mirrored": graph.call("pad", x, mode="symmetric", **sides),
            "reversed": graph.call("reverse", x),
        }

    check(plugins, name, build, x=noise(3, 4))


def test_empty_tensors_do_not_crash_webgpu(plugins):
    device, target = opened("ort:webgpu", plugins), target_for("ort:webgpu", plugins.backends)
    model = parse("""(float[2,0] a, float[0,3] b) => (float[2,3] product, float[2,0] soft) {
        product = MatMul(a, b)  soft = Softmax(a) }""")
    a, b = np.zeros((2, 0), np.float32), np.zeros((0, 3), np.float32)
    assert_same(run(device, fitted(model, target), {"a": a, "b": b}), [a @ b, a])


def test_a_wide_split_fits_a_shader(plugins):
    def build(graph, x):
        parts = graph.add("split", [x], {"splits": [1, 2] * 15, "axis": 1})
        return {f"y{i}": part for i, part in enumerate(parts)}

    check(plugins, "ort:webgpu", build, x=noise(2, 45))


@pytest.mark.parametrize("name", DEVICES)
def test_integers_are_moved_along_a_named_axis(plugins, name):
    model = parse("""(int32[N,3] x, int32[4] picks) => (int32[M,2] y, int32[4,3] z)
        <int64[2] starts = {-1,1}, int64[2] ends = {0,9}, int64[2] axes = {0,1},
         int64[2] steps = {-2,1}, int64[1] one = {1}> {
        y = Slice(x, starts, ends, axes, steps)
        n = Shape<end=1>(x)  last = Sub(n, one)  wide = Cast<to=7>(picks)
        clamped = Min(wide, last)  z = Gather(x, clamped) }""")
    device, rewritten = opened(name, plugins), fitted(model, target_for(name, plugins.backends))
    for rows in (4, 7):
        inputs = {"x": noise(rows, 3, dtype=np.int32), "picks": np.int32([0, 3, 5, 99])}
        assert_same(run(device, rewritten, inputs), reference(model, inputs))


def test_tied_weights_on_openvino(plugins):
    model = parse("""(float[2,2] x) => (float[2,2] a, float[2,2] b, float[2,2] c)
        <float[2,2] w = {1,2,3,4}> {
        a = Gemm(x, w)  b = Gemm<transB=1>(x, w)  t = Transpose(w)  c = MatMul(x, t) }""")
    device, inputs = opened("openvino:cpu", plugins), {"x": np.float32([[1, 5], [7, -2]])}
    rewritten = fitted(model, target_for("openvino:cpu", plugins.backends))
    assert_same(run(device, rewritten, inputs), reference(model, inputs))


@pytest.mark.parametrize("name", DEVICES)
def test_a_gather_of_a_range_that_counts_down(plugins, name):
    model = parse("""(float[N] x) => (float[M] y)
        <int64 zero = {0}, int64 one = {1}, int64 end = {-1}, int64 step = {-2}> {
        shape = Shape(x)  n = Gather(shape, zero)  last = Sub(n, one)
        picks = Range(last, end, step)  y = Gather(x, picks) }""")
    rewritten, x = fitted(model, target_for(name, plugins.backends)), noise(5)
    assert_same(run(opened(name, plugins), rewritten, {"x": x}), [x[::-2]])


def test_doubles_are_gathered_by_a_range_from_the_end(plugins, cpu):
    model = parse("""(double[4] x, int64 end) => (double[M] y) <int64 last = {-1}, int64 one = {1}>
        { picks = Range(last, end, one)  y = Gather(x, picks) }""")
    rewritten, x = fitted(model, target_for("ort:cpu", plugins.backends)), noise(4, dtype=float)
    assert_same(run(cpu, rewritten, {"x": x, "end": np.array(2)}), [x[[-1, 0, 1]]])


@pytest.mark.parametrize(("axis", "largest"), [(0, 1), (1, 0), (-1, 1)])
def test_top_k_keeps_ties_in_order_on_openvino(plugins, axis, largest):
    x = np.round(noise(6, 7, 20))
    model, inputs = one_node("TopK", x, [5], outputs=2, axis=axis, largest=largest)
    rewritten = fitted(model, target_for("openvino:cpu", plugins.backends))
    order = np.argsort(-x if largest else x, axis, "stable").take(range(5), axis)
    got = run(opened("openvino:cpu", plugins), rewritten, inputs)
    assert_same(got, [np.take_along_axis(x, order, axis), order])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("channels", [3, 16])
def test_a_max_pool_keeps_negative_infinity(plugins, dtype, channels):
    def build(graph, x):
        window = {"windowDimensions": [2, 2], "strides": [2, 2]}
        return {
            "windows": graph.call("maxPool2d", x, **window),
            "padded": graph.call("maxPool2d", x, padding=[1, 1, 1, 1], **window),
            "whole": graph.call("maxPool2d", x),
            "after relu": graph.call("maxPool2d", graph.call("relu", x), **window),
        }

    x = np.full((1, channels, 4, 4), -np.inf, dtype)
    x[0, 1, 0, 0], x[0, 2, 3, 3] = np.finfo(dtype).min, -1
    check(plugins, "ort:cpu", build, x=x)


@pytest.mark.parametrize("name", DEVICES)
@pytest.mark.parametrize(("stored", "computed"), [("f2", "f2"), ("f2", "f4"), ("i4", "f4")])
@pytest.mark.parametrize("order", [[1, 0, 2], [1, 2, 0], [1, 2, 0, 3], [1, 2, 3, 0]])
def test_a_transposed_operand_meets_one_of_another_rank(plugins, name, stored, computed, order):
    def whole_numbers(rank, dtype):
        return np.round(3 * noise(*[2] * rank)).astype(dtype)

    x = whole_numbers(len(order), stored)
    y = x.transpose(order).astype(computed)
    to = DataType.from_numpy(y.dtype).value
    device, target = opened(name, plugins), target_for(name, plugins.backends)
    for rank, first in itertools.product([1, 2, 5], [True, False]):
        w = whole_numbers(rank, computed)
        nodes = [
            onnx.helper.make_node("Transpose", ["x"], ["t"], perm=order),
            onnx.helper.make_node("Cast", ["t"], ["y"], to=to),
            onnx.helper.make_node("MatMul", ["y", "w"] if first else ["w", "y"], ["z"]),
        ]
        model = model_of(nodes, {"x": x}, {"w": w}, ["z"])
        assert_same(run(device, fitted(model, target), {"x": x}), [y @ w if first else w @ y])


def test_one_operator_at_two_ranks_with_a_named_size(plugins):
    low, high = "float[1,3,5,N]", "float[1,N,3,N,N,3,N]"
    model = parse(f"""({low} a, {low} b, {high} c, {high} d) => ({low} y, {high} z) {{
        y = Add(a, b)  z = Add(c, d) }}""")
    a, c = noise(1, 3, 5, 2), noise(1, 2, 3, 2, 2, 3, 2)
    rewritten = fitted(model, target_for("openvino:cpu", plugins.backends))
    got = run(opened("openvino:cpu", plugins), rewritten, {"a": a, "b": 2 * a, "c": c, "d": 2 * c})
    assert_same(got, [a + 2 * a, c + 2 * c])


@pytest.mark.parametrize("outputs", [["y"], ["y", "", ""], ["y", "keys", "values"]])
def test_attention_reads_its_past_whichever_outputs_are_named(plugins, outputs):
    q, k, v = noise(3, 1, 1, 4)
    past_k, past_v = noise(2, 1, 1, 3, 4)
    inputs = {"q": q, "k": k, "v": v, "past_k": past_k, "past_v": past_v}
    operands = ["q", "k", "v", "", "", "", "past_k", "past_v"]
    model = parse(
        """(float[1,1,4] q, float[1,1,4] k, float[1,1,4] v, float[1,1,3,4] past_k,
        float[1,1,3,4] past_v) => (float[1,1,4] y) { y = Identity(q) }"""
    )
    node = onnx.helper.make_node(
        "MultiHeadAttention", operands, outputs, domain="com.microsoft", num_heads=1
    )
    model.graph.node[0].CopyFrom(node)
    weights = np.exp(q @ np.concatenate([past_k[0], k], 1)[0].T / 2)
    expected = weights / weights.sum() @ np.concatenate([past_v[0], v], 1)
    after = fitted(model, target_for("ort:cpu", plugins.backends))
    assert_same(run(opened("ort:cpu", plugins), after, inputs), [expected], tolerance=1e-6)
