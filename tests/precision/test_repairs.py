"""What the repairs leave alone, and what cannot be repaired. The differential test has the rest."""

import numpy as np
import pytest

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


@pytest.mark.parametrize(
    "function",
    [
        stable_softmax,
        lambda op, x: op.Softmax(op.Where(op.Less(x, 0.0), x, -np.inf)),
        lambda op, x: op.Softmax(op.Where(op.Less(x, 0.0), x, -1e4)),
        lambda op, x: op.Softmax(op.Add(x, CAUSAL * -1e4)),
        lambda op, x: op.Softmax(op.Add(x, weights(8, 8) * 2e4)),
        lambda op, x: rms_norm(op, op.Tanh(x)),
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
