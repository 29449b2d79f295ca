"""The simulations of float16, and the float16 model that they are used on."""

import numpy as np
import onnx_ir as ir
import pytest

from nnconv.converter.passes.precision.retyping import narrow
from tests.optimization.harness import build, weights
from tests.precision.running import run, run_rounded, worst_row_snr

FLOAT, HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16


def root_of_square(op, x):
    return op.Sqrt(op.Mul(x, x))


def in_a_branch(function):
    def branched(op, x):
        branches = []
        for _ in range(2):
            with op.subgraph() as branch:
                branch.outputs.append(function(op, x))
            branches.append(branch)
        condition = op.Greater(op.ReduceMax(x, keepdims=0), 0.0)
        y = op.If(condition, then_branch=branches[0], else_branch=branches[1])
        y.type, y.shape = x.type, x.shape
        return y

    return branched


@pytest.mark.parametrize("function", [root_of_square, in_a_branch(root_of_square)])
@pytest.mark.parametrize("dtype", [FLOAT, HALF])
def test_every_step_is_rounded_as_numpy_rounds_it(function, dtype):
    x = np.array([1e-4, 3e-3, 0.1, 255.9, 300], dtype.numpy())
    model = build(function, [5], dtype=dtype).model
    with np.errstate(over="ignore"):
        expected = np.sqrt(x.astype(np.float16) ** 2)
    assert expected[0] == 0 and expected[-1] == np.inf
    np.testing.assert_array_equal(run_rounded(model, {"x0": x}), expected)
    declared = run_rounded(model, {"x0": x}, everything=False)
    np.testing.assert_array_equal(declared, expected if dtype == HALF else np.sqrt(x * x))


def test_an_operators_inner_steps_are_wide():
    model = build(lambda op, x: op.LayerNormalization(x, np.ones(2, np.float32)), [1, 2]).model
    assert run_rounded(model, {"x0": np.array([[-6e4, 6e4]], np.float32)}).tolist() == [[-1, 1]]


def test_sizes_and_scales_are_not_rounded():
    def resized(op, x):
        count = op.Cast(op.Shape(x, start=1), to=FLOAT)
        x = op.Slice(x, [0], op.Cast(op.Sub(count, 1.0), to=ir.DataType.INT64), [1])
        return op.Resize(x, None, np.array([1, 1 / 3], np.float32))

    op, inputs = build(resized, [1, "N"]), {"x0": np.ones((1, 4099), np.float32)}
    assert run_rounded(op.model, inputs).shape == (1, 1366)
    narrow(op)
    assert run_rounded(op.model, inputs, everything=False).shape == (1, 1366)


def two_layers(op, x):
    return op.MatMul(op.Sin(op.MatMul(x, weights(128, 128))), weights(128, 128, seed=1))


@pytest.mark.parametrize("function", [two_layers, in_a_branch(two_layers)])
def test_a_narrowed_model_has_half_the_weights_and_the_same_interface(function):
    op, inputs = build(function, [4, 128]), {"x0": weights(4, 128)}
    expected = run(op.model, inputs)
    narrow(op)
    assert [(x.name, x.dtype) for x in (*op.graph.inputs, *op.graph.outputs)] == [
        ("x0", FLOAT),
        ("y0", FLOAT),
    ]
    constants = [x for graph in op.model.graphs() for x in graph.initializers.values()]
    assert {x.dtype for x in constants} == {HALF}
    assert 55 < worst_row_snr(run_rounded(op.model, inputs, everything=False), expected) < 80


def test_a_kept_node_stays_in_float32():
    op = build(two_layers, [4, 128])
    narrow(op, [node.name for node in op.graph if node.op_type == "Sin"])
    types = {node.op_type: node.outputs[0].dtype for node in op.graph if node.op_type != "Cast"}
    assert types == {"MatMul": HALF, "Sin": FLOAT}
