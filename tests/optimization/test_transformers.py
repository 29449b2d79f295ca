"""What is done to a transformer: dense layers as convolutions, and rows that nothing reads."""

import numpy as np
import onnx
import pytest

from nnconv.plugins.backends.ort.forms import dense_layers
from tests.optimization.harness import BLOCKED, build, check, optimize, session, weights

WIDTH, HIDDEN = 256, 272
END = 2**63 - 1


@pytest.fixture
def any_model_is_large(monkeypatch):
    monkeypatch.setattr(dense_layers, "_WEIGHTS_IN_ALL", range(1 << 27))


def dense(op, x, outputs, bias=True):
    y = op.MatMul(x, weights(x.shape[-1], outputs, seed=len(op.graph)))
    return op.Add(weights(outputs), y) if bias else y


def feed_forward(op, x):
    y = dense(op, x, HIDDEN)
    return op.Add(x, dense(op, op.Mul(y, op.Add(op.Erf(op.Div(y, 1.5)), 1.0)), WIDTH))


def gated(op, x):
    return dense(op, op.Mul(op.Relu(dense(op, x, HIDDEN, False)), dense(op, x, HIDDEN)), 300)


def flattened(op, x):
    y = op.Gemm(op.Reshape(x, [-1, WIDTH]), weights(WIDTH, HIDDEN), weights(HIDDEN))
    y = op.Reshape(op.Tanh(op.Reshape(y, [2, -1, HIDDEN])), [-1, HIDDEN])
    return op.Gemm(y, weights(WIDTH, HIDDEN), transB=1)


def broadcast(op, x):
    first = dense(op, op.ReduceMax(x, axes=[1]) if op.opset < 18 else op.ReduceMax(x, [1]), HIDDEN)
    return dense(op, op.Add(dense(op, x, HIDDEN), first), WIDTH)


def also_an_output(op, x):
    return [y := op.Relu(dense(op, x, HIDDEN)), dense(op, y, WIDTH)]


@pytest.mark.usefixtures("any_model_is_large")
@pytest.mark.parametrize(("shape", "opset"), [((2, 50), 21), (("N", "H"), 21), (("N", "H"), 11)])
@pytest.mark.parametrize("model", [feed_forward, gated, flattened, broadcast, also_an_output])
def test_dense_layers_become_convolutions(model, shape, opset):
    result = check(model, (*shape, WIDTH), target=BLOCKED, opset=opset)
    assert result.count("Conv") >= 2
    assert not result.count("MatMul") + result.count("Gemm")


@pytest.mark.usefixtures("any_model_is_large")
def test_a_feed_forward_block_stays_an_image_and_keeps_nan():
    result = check(feed_forward, (2, 9, WIDTH), target=BLOCKED, strict=True, awkward=True)
    assert result.count("Transpose") == 2


@pytest.mark.usefixtures("any_model_is_large")
@pytest.mark.parametrize("opset", [11, 21])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1)])
def test_dense_layers_take_empty_inputs(shape, opset):
    op = build(gated, ("N", "H", WIDTH), opset=opset)
    assert optimize(op, BLOCKED).count("Conv") == 3
    x = np.zeros((*shape, WIDTH), np.float32)
    assert session(op.model, optimized=True).run(None, {"x0": x})[0].shape == (*shape, 300)


def test_only_a_large_model_gets_convolutions():
    def large(op, x):
        return dense(op, dense(op, x, 8192), WIDTH)

    assert check(large, (3, WIDTH), target=BLOCKED).count("Conv") == 2
    assert not check(large, (3, WIDTH)).count("Conv")
    assert not check(feed_forward, (3, WIDTH), target=BLOCKED).count("Conv")


def last_layer(op, x):
    y = op.Add(feed_forward(op, x), weights(1, 1, WIDTH))
    centred = op.Sub(y, op.ReduceMean(y, [-1]))
    return op.LayerNormalization(centred, weights(WIDTH), weights(WIDTH))


def rows_in_products(result):
    return {node.inputs[0].shape[1] for node in result.graph if node.op_type == "MatMul"}


@pytest.mark.parametrize("shape", [(2, 5, WIDTH), ("N", "H", WIDTH)])
@pytest.mark.parametrize(
    "select",
    [
        lambda op, y: op.Gather(y, np.int64(0), axis=1),
        lambda op, y: op.Gather(y, np.int64([-1]), axis=-2),
        lambda op, y: op.Slice(y, [-1], [END], [1]),
        lambda op, y: op.Slice(y, [0], [1], [1]),
    ],
)
def test_only_the_selected_row_is_computed(select, shape):
    result = check(lambda op, x: select(op, last_layer(op, x)), shape)
    assert result.changes["select rows early"] == 1
    assert isinstance(shape[1], str) or rows_in_products(result) == {1}


@pytest.mark.parametrize(
    "select",
    [
        lambda op, y: op.Gather(y, np.int64(2), axis=1),
        lambda op, y: op.Gather(y, np.int64(0), axis=2),
        lambda op, y: op.Slice(y, [0], [2], [1]),
        lambda op, y: [op.Gather(y, np.int64(0), axis=1), y],
        lambda op, y: [op.Gather(y, np.int64(0), axis=1), op.Neg(y)],
        lambda op, y: op.Gather(op.Sub(y, op.ReduceMean(y, [1])), np.int64(0), axis=1),
        lambda op, y: op.Gather(
            op.LayerNormalization(y, weights(WIDTH), axis=1), np.int64(0), axis=1
        ),
    ],
)
def test_rows_that_are_needed_stay(select):
    result = check(lambda op, x: select(op, last_layer(op, x)), (2, 5, WIDTH))
    assert rows_in_products(result) == {5}


def test_the_runtime_keeps_a_residual_apart_from_its_norm(tmp_path):
    def model(op, x, y):
        return op.LayerNormalization(op.Add(x, y), weights(8), weights(8))

    result = check(model, (2, 5, 8), (2, 5, 8), target=BLOCKED)
    session(result.context.op.model, optimized=True, path=tmp_path / "run.onnx")
    operators = [node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node]
    assert operators == ["Sum", "LayerNormalization"]


@pytest.mark.parametrize(("keys", "axis", "moves"), [(12, -1, 1), (4, -1, 0), (12, 2, 0)])
def test_wholly_masked_rows_still_give_zeros(keys, axis, moves):
    mask = np.triu(np.full((12, keys), -np.inf, np.float32), k=-1)

    def model(op, scores, values):
        p = op.Softmax(op.Add(scores, mask), axis=axis)
        return op.MatMul(op.Where(op.IsNaN(p), 0.0, p), values)

    result = check(model, ("N", 3, 12, keys), ("N", 3, keys, 4), target=BLOCKED)
    assert result.changes["guard after products"] == moves
