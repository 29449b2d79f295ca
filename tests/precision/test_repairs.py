"""What the repairs leave alone, and what cannot be repaired. The differential test has the rest."""

import numpy as np
import pytest

from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.precision.overflows import certain_overflows
from nnconv.converter.passes.precision.repairs import repair
from tests.optimization.harness import build, weights
from tests.precision.running import run, run_rounded, worst_row_snr
from tests.precision.test_rounding import in_a_branch

CAUSAL = np.triu(np.ones((8, 8), np.float32), 1)


def stable_softmax(op, x):
    e = op.Exp(op.Sub(x, op.ReduceMax(x, [-1])))
    return op.Div(e, op.ReduceSum(e, [-1]))


def rms_norm(op, x):
    return op.Div(x, op.Sqrt(op.Add(op.ReduceMean(op.Mul(x, x), [-1]), 1e-3)))


def masked_mean(op, x):
    kept = op.Cast(op.Greater(x, 0.0), to=FLOAT32)
    return op.Div(op.ReduceSum(op.Mul(x, kept), [-1]), op.Max(op.ReduceSum(kept, [-1]), 1.0))


def tanh_in_pieces(op, x):
    e = op.Exp(x)
    return op.Div(op.Sub(e, 1.0), op.Add(e, 1.0))


def root_of_einsum(equation):
    return lambda op, x: op.Sqrt(op.Einsum(x, x, equation=equation))


@pytest.mark.parametrize(
    "function",
    [
        stable_softmax,
        lambda op, x: op.Softmax(op.Where(op.Less(x, 0.0), x, -np.inf)),
        lambda op, x: op.Softmax(op.Where(op.Less(x, 0.0), x, -1e4)),
        lambda op, x: op.Softmax(op.Add(x, CAUSAL * -1e4)),
        lambda op, x: op.Softmax(op.Add(x, weights(8, 8) * 2e4)),
        lambda op, x: rms_norm(op, op.Tanh(x)),
        lambda op, x: masked_mean(op, op.Tanh(x)),
        lambda op, x: tanh_in_pieces(op, op.Tanh(x)),
        lambda op, x: op.LogSoftmax(op.Add(x, CAUSAL * -1e9)),
        *map(root_of_einsum, ["ij,kj->ik", "ij,ji->i", "ii,ii->", "ij,ij->ji"]),
        lambda op, x: op.ReduceL2(x, [-1]),
        lambda op, x: op.ReduceSum(op.Mul(x, x), [-1]),
        lambda op, x: op.Log(op.Add(op.Exp(op.Neg(op.Abs(x))), 1.0)),
        lambda op, x: op.Div(op.Mul(x, op.Clip(op.Add(x, 3.0), 0.0, 6.0)), 6.0),
        lambda op, x: op.Clip(x, -3e38, 3e38),
        lambda op, x: op.Div(x, op.Add(op.Abs(x), 1e-3)),
    ],
)
def test_what_float16_holds_is_not_changed(function):
    op = build(function, [8, 8])
    before = str(op.graph)
    assert not repair(Context(op))
    assert str(op.graph) == before
    assert not [*certain_overflows(op.graph)]


@pytest.mark.parametrize(
    ("function", "scale"),
    [
        (root_of_einsum("ij,ij->j"), 1000),
        (root_of_einsum("i...,i..."), 1000),
        (tanh_in_pieces, 15),
        (masked_mean, 4e4),
    ],
)
def test_an_overflowing_step_is_repaired(function, scale):
    op = build(function, [8, 8])
    inputs = {"x0": np.linspace(-scale, scale, 64, dtype=np.float32).reshape(8, 8)}
    expected = run(op.model, inputs)
    assert not np.isfinite(run_rounded(op.model, inputs)).all()
    assert repair(Context(op)) == 1
    assert worst_row_snr(run(op.model, inputs), expected) > 100
    assert worst_row_snr(run_rounded(op.model, inputs), expected) > 50


@pytest.mark.parametrize("fill", [-1e4, -1e6, -1e9])
def test_a_log_softmax_still_shows_its_fills(fill):
    def masked(op, x):
        return op.LogSoftmax(op.Add(x, op.Mul(op.Cast(op.Less(x, 0.0), to=FLOAT32), fill)))

    op = build(masked, [8, 8])
    inputs = {"x0": np.arange(-28, 36, dtype=np.float32).reshape(8, 8) / 4}
    expected = run(op.model, inputs)
    assert repair(Context(op))
    np.testing.assert_allclose(run(op.model, inputs), expected, rtol=1e-6)
    fits = expected > -65504
    np.testing.assert_allclose(run_rounded(op.model, inputs)[fits], expected[fits], rtol=2e-3)


def test_a_branch_is_repaired_too():
    def masked_norm(op, x):
        return op.Softmax(op.Add(rms_norm(op, x), np.ones((8, 1), np.float32) * -1e9 * CAUSAL[3]))

    op, inputs = build(in_a_branch(masked_norm), [8, 8]), {"x0": 1e4 * weights(8, 8)}
    expected = run(op.model, inputs)
    assert repair(Context(op)) == 4
    assert worst_row_snr(run_rounded(op.model, inputs), expected) > 50


@pytest.mark.parametrize(
    ("function", "op_type", "cause"),
    [
        (lambda op, x: op.Relu(op.MatMul(x, CAUSAL * 7e4)), "MatMul", "reaches 70000"),
        (lambda op, x: op.Mul(op.Add(x, 1e5), 2.0), "Add", "reaches 100000"),
        (lambda op, x: op.Mul(x, -1e6), "Mul", "reaches 1e+06"),
        (lambda op, x: op.Exp(op.Add(op.Relu(x), 12.0)), "Exp", "never smaller than 162755"),
    ],
)
def test_a_certain_overflow_is_found_where_it_starts(function, op_type, cause):
    op = build(function, [8, 8])
    repair(Context(op))
    ((node, found),) = certain_overflows(op.graph)
    assert node.op_type == op_type
    assert cause in found
