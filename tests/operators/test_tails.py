import numpy as np
import pytest

from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.reference import evaluate
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.validators.accuracy.comparison import compare
from tests.operators.applying import applied, converted, plugins, session, tensor

MAGNITUDES = np.geomspace(1e-45, 3e38, 2000)
SWEEP = np.concatenate([np.linspace(-110, 20, 50_000), MAGNITUDES, -MAGNITUDES, [np.inf, np.nan]])
EVERY_FLOAT16 = np.arange(2**16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize(
    ("name", "x", "budget"),
    [
        ("sigmoid", SWEEP.astype(np.float32), 34),
        ("gelu", SWEEP.astype(np.float32), 18),
        ("softplus", SWEEP.astype(np.float32), 18),
        ("sigmoid", EVERY_FLOAT16, 10),
        ("gelu", EVERY_FLOAT16, 18),
    ],
)
def test_the_whole_range_is_within_budget(name, x, budget):
    graph = applied(name, tensor(x.size, dtype=x.dtype.name))
    got, expected = session(graph).run({"x0": x}), evaluate(graph, {"x0": x})
    assert compare(got, expected, Tolerance("ULP", budget)).problem is None


@pytest.mark.parametrize("name", ["sigmoid", "gelu"])
def test_fast_math_keeps_the_native_kernel_and_the_default_says_so(name):
    graph = applied(name, tensor(4))
    fast = converted(graph, fast_math=True)
    assert [node.op_type for node in fast.model.graph] == [name.title()]
    assert not fast.notes
    assert "--fast-math" in converted(graph).notes[0]


def hidden_layer(name, terms, offset, x_is_output=False):
    """An activation, then a product with positive weights, plus a number or the second input."""
    graph = Graph(plugins().operators)
    (x,) = graph.add(name, [graph.input("x", tensor(8, terms))], {})
    weights = np.random.default_rng(0).random((terms, 4), np.float32) / terms
    (y,) = graph.add("matmul", [x, graph.constant(weights)], {})
    if offset == "residual":
        (y,) = graph.add("add", [graph.input("residual", tensor(8, 4)), y], {})
    elif offset is not None:
        (y,) = graph.add("add", [y, graph.constant(np.full(4, offset, np.float32))], {})
    graph.output("y", y)
    if x_is_output:
        graph.output("hidden", x)
    return graph


@pytest.mark.parametrize("name", ["sigmoid", "gelu"])
@pytest.mark.parametrize(
    ("layer", "is_native"),
    [
        ((128, 0.1), True),
        ((128, "residual"), True),
        ((128, 0.1, True), False),
        ((128, 0.0), False),
        ((128, None), False),
        ((16, 0.1), False),
    ],
)
def test_a_hidden_layer_keeps_the_kernel_and_the_budget(name, layer, is_native):
    graph = hidden_layer(name, *layer)
    assert (name.title() in [node.op_type for node in converted(graph).model.graph]) == is_native
    # Some rows lie wholly in the tail.
    x = np.linspace(-10, 4, 8 * layer[0], dtype=np.float32).reshape(8, -1)
    inputs = {"x": x, "residual": np.full((8, 4), 0.1, np.float32)}
    inputs = {key: inputs[key] for key in graph.inputs}
    budget = Tolerance("ULP", 2 * layer[0] + 19)
    assert compare(session(graph).run(inputs), evaluate(graph, inputs), budget).problem is None


@pytest.mark.parametrize("relu", [False, True])
def test_a_max_pool_keeps_extreme_windows(relu):
    lowest = np.finfo(np.float32).min
    x = np.float32([-np.inf, lowest, -2e38, -1e-45, -0.0, 1e-45, -lowest, np.inf])
    x = np.tile(x.repeat(2), (1, 16, 2, 1))
    graph = Graph(plugins().operators)
    window = {"windowDimensions": [2, 2], "strides": [2, 2]}
    (y,) = graph.add("maxPool2d", [graph.input("x", tensor(*x.shape))], window)
    graph.output("y", graph.add("relu", [y], {})[0] if relu else y)
    pools = [node for node in converted(graph).model.graph if node.op_type == "MaxPool"]
    assert len(pools) == (1 if relu else 2)
    got, expected = session(graph).run({"x": x})["y"], evaluate(graph, {"x": x})["y"]
    np.testing.assert_array_equal(got, expected)
    assert relu or (np.signbit(got) == np.signbit(expected)).all()
