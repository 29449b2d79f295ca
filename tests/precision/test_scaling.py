"""Scaling by measured ranges."""

import numpy as np
import pytest

from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.precision.probes import measure_peaks
from nnconv.converter.passes.precision.repairs import repair
from nnconv.converter.passes.precision.scaling import Scaling
from tests.optimization.harness import build, weights
from tests.precision.running import evaluator, run, run_rounded, worst_row_snr

ONES = np.ones(96, np.float32)
SAMPLE = {"x0": 10 * weights(4, 96)}


def dense(op, x, gain=1, seed=0):
    return op.MatMul(x, np.float32(gain) * weights(96, 96, seed=seed))


def rms_norm(op, x):
    return op.Div(x, op.Sqrt(op.Add(op.ReduceMean(op.Mul(x, x), [-1]), 1e-6)))


def residual_stream(op, x, norm=rms_norm):
    for layer, gain in enumerate([1, 300, 300]):
        hidden = op.Mul(op.Relu(dense(op, norm(op, x), gain)), dense(op, norm(op, x), gain, 1))
        x = op.Add(x, op.Add(dense(op, hidden, 3, layer), ONES))
    return norm(op, x)


def layer_normed_stream(op, x):
    return residual_stream(op, x, lambda op, x: op.LayerNormalization(x, ONES, epsilon=0.5))


def log_of_power(op, x):
    return op.Log(op.ReduceSum(op.Pow(dense(op, x, 400), 2.0), [-1]))


def large_and_back(op, x):
    return op.Tanh(dense(op, op.Relu(dense(op, x, 1e6)), 1e-6))


def faint_and_back(op, x):
    return op.Tanh(dense(op, op.Relu(dense(op, x, 1e-6)), 1e5))


def scaled(function):
    op = build(function, [4, 96])
    repair(Context(op))
    before = op.model.clone()
    scaling = Scaling(op, measure_peaks(op.model, evaluator(SAMPLE)))
    return before, op.model, scaling.run(), scaling.overflows


@pytest.mark.parametrize(
    "function", [residual_stream, layer_normed_stream, log_of_power, large_and_back, faint_and_back]
)
def test_scaling_keeps_float32_and_holds_in_float16_with_headroom(function):
    before, after, _, overflows = scaled(function)
    assert not overflows
    assert not worst_row_snr(run_rounded(before, SAMPLE), run(before, SAMPLE)) > 30
    for inputs in (SAMPLE, {"x0": 19 * weights(4, 96, seed=1)}):
        expected = run(before, inputs)
        assert worst_row_snr(run(after, inputs), expected) > 120
        assert worst_row_snr(run_rounded(after, inputs), expected) > 45


def test_a_model_in_range_is_left_alone():
    before, after, exponents, _ = scaled(lambda op, x: op.Relu(dense(op, dense(op, x, 100), 100)))
    assert not exponents
    assert str(before.graph) == str(after.graph)


def test_a_mask_that_cannot_be_repaired_is_not_taken_for_data():
    def smallest_positive(op, x):
        return op.ReduceMin(op.Where(op.Greater(x, 0.0), x, 3e38), [-1])

    assert not scaled(smallest_positive)[2]


def test_an_output_past_the_range_is_reported():
    *_, overflows = scaled(lambda op, x: dense(op, x, 1e5))
    assert [x.name for x in overflows] == ["y0"]
