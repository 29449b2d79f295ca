"""Open sizes that meet in a broadcast: any of them may be 1, in every format."""

import numpy as np
import onnx
import pytest

import nnconv
from tests.core import graphs
from tests.core.graphs import graph, run, step, tensor
from tests.tfjs.models import floats, node, placeholder, write_graph

SIZES = [(1, 3), (3, 1), (3, 3)]


def convert(source, tmp_path):
    return nnconv.convert(source, tmp_path / "out")[0].path


@pytest.mark.parametrize(
    ("meeting", "compute"),
    [
        (step("add", "s", "a", "b"), np.add),
        (step("matmul", "s", "a", "b"), np.matmul),
        (step("prelu", "s", "a", "b"), lambda a, b: np.where(a < 0, a * b, a)),
        (step("where", "s", "c", "b", "b"), lambda a, b: b + 0 * a),
    ],
)
def test_webnn(tmp_path, meeting, compute):
    inputs = {
        "a": tensor(["n", 2, 2]),
        "b": tensor(["m", 2, 2]),
        "last": tensor([1], [2], "int32", constant=True),
    }
    steps = [step("equal", "c", "a", "a"), meeting, step("gather", "y", "s", "last")]
    model = convert(graphs.write(tmp_path / "net.json", graph(inputs, *steps)), tmp_path)
    for n, m in SIZES:
        a, b = floats(n, 2, 2), floats(m, 2, 2, seed=1)
        np.testing.assert_allclose(run(model, a=a, b=b)["y"], compute(a, b)[2:], atol=1e-6)


@pytest.mark.parametrize(
    "meeting",
    [
        "s = Max(a, b)",
        "s = MatMul(a, b)",
        "c = Equal(a, a) s = Where(c, b, b)",
        "to = Shape(b) s = Expand(a, to)",
        "c = Constant<value = float[3, 1, 1] {1, 2, 3}>() s = Mul(a, c)",
    ],
)
def test_onnx(tmp_path, write, meeting):
    text = f"""<ir_version: 8, opset_import: ["": 17]>
    net (float[n, 2, 2] a, float[m, 2, 2] b) => (float[n, 2, 2] y, int64[3] size)
    <float[n, 2, 2] s> {{ {meeting} size = Shape(s) y = Expand(a, size) }}"""
    model = convert(write("net.onnx", onnx.parser.parse_model(text).SerializeToString()), tmp_path)
    for n, m in SIZES:
        got = run(model, a=floats(n, 2, 2), b=floats(m, 2, 2))
        assert got["y"].shape == tuple(got["size"]) == (3, 2, 2)


@pytest.mark.parametrize("operator", ["Add", "BatchMatMulV2", "Prelu"])
@pytest.mark.parametrize("first", ["a", "rest"])
def test_tensorflow(tmp_path, operator, first):
    nodes = [
        placeholder("a", [-1, 2, 2]),
        placeholder("b", [-1, 2, 2]),
        node("rest", "StridedSlice", "a", "one", "one", "one", end_mask={"i": "1"}),
        node("s", operator, first, "b"),
        node("y", "Size", "s"),
    ]
    model = convert(write_graph(tmp_path, nodes, {"one": np.int32([1])}), tmp_path)
    for n, m in SIZES:
        a = floats(n + (first == "rest"), 2, 2)
        assert run(model, a=a, b=floats(m, 2, 2))["y"] == 12
