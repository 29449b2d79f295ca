"""The rule for whole models: what it must fail, and what it must pass."""

from functools import partial

import numpy as np
import pytest

from nnconv import Settings
from nnconv.converter.graph.tolerance import MODEL_TOLERANCE
from nnconv.converter.source import Reading
from nnconv.validators.accuracy.budgets import FLOAT16_MODEL_TOLERANCE
from nnconv.validators.accuracy.comparison import compare
from nnconv.validators.accuracy.sample_data import complete
from nnconv.validators.cases.reader import read_cases
from nnconv.validators.models import onnx_model
from scripts import mutation
from tests.core.graphs import step, tensor, write
from tests.validation.cases import PLUGINS, case, run
from tests.validation.onnx_folders import onnx_folder

BOTH_PRECISIONS = pytest.mark.parametrize("tolerance", [MODEL_TOLERANCE, FLOAT16_MODEL_TOLERANCE])


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def outside(got, expected, tolerance):
    worst = compare({"y": got}, {"y": expected}, tolerance).worst
    return worst.outside if worst else 0


@pytest.fixture
def saved(tmp_path):
    return partial(onnx_folder, tmp_path)


def only_case(path):
    (found,) = read_cases(path, Reading(PLUGINS.extensions))
    return found


def trial_of(path):
    return complete(only_case(path).model(), only_case(path).example(), Settings())


@BOTH_PRECISIONS
@pytest.mark.parametrize("mask", [-1e4, -1e9, -1e30, np.finfo(np.float32).min, -np.inf])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
@pytest.mark.parametrize("shape", [(1000,), (2, 25, 20)])
def test_masks_widen_nothing(tolerance, mask, share, shape):
    masked = np.random.default_rng(1).random(shape) < share
    expected = np.where(masked, noise(*shape) + np.float32(mask), noise(*shape))
    got = np.where(masked, expected, expected + 0.2)
    assert outside(got, expected, tolerance) == np.count_nonzero(~masked)


@BOTH_PRECISIONS
def test_zeros_beside_only_masks_stay_zeros(tolerance):
    expected = np.triu(np.full((8, 8), -1e9, np.float32), 1)
    assert outside(expected + 0.1, expected, tolerance) == 36


@BOTH_PRECISIONS
@pytest.mark.parametrize("layout", [lambda x: x[None], np.transpose, lambda x: x.T.ravel()])
def test_scores_are_not_judged_as_pixels(tolerance, layout):
    expected = np.random.default_rng(0).random((7, 300), np.float32)
    expected[:4] *= 1280
    got = np.concatenate([expected[:4], 1 - expected[4:]])
    assert outside(layout(got), layout(expected), tolerance) > 800


@BOTH_PRECISIONS
def test_each_row_has_its_own_scale(tolerance):
    scales = np.random.default_rng(0).permutation(np.logspace(-4, 4, 48, dtype="f"))
    expected = noise(6, 8, 400) * scales.reshape(6, 8, 1)
    for row in np.ndindex(6, 8):
        got = expected.copy()
        got[row] *= 1 + 5 * tolerance.relative
        assert outside(got, expected, tolerance) > 300


@pytest.mark.parametrize(
    "expected", [1e-20 * noise(50), np.array(3e-9, "f"), np.float32([9, 1e-9])]
)
def test_tiny_values_are_checked(expected):
    assert (
        outside(np.asarray(expected * np.float32(1.01)), expected, MODEL_TOLERANCE) == expected.size
    )


@pytest.mark.parametrize("activation", [lambda x: x, lambda x: np.maximum(x - 1, 0)])
def test_rounding_near_zero_passes_unmeasured(activation):
    true = noise(64, 512)
    got = activation(true + 1e-7 * noise(64, 512, seed=1))
    assert not outside(got, activation(true), MODEL_TOLERANCE)


def test_precision_is_that_of_the_outputs_own_path(saved):
    path = saved(
        "(float[9] x) => (float16[9] half, float[9] through, float[9] whole, float[9] sized)",
        """half = Cast<to=10>(x)  through = Cast<to=1>(half)
        stored = Constant<value=float16[1] {15360}>()  one = Cast<to=1>(stored)  whole = Mul(x, one)
        size = Shape(half)  sized = Expand(x, size)""",
        {"x": noise(9)},
    )
    trial = trial_of(path)
    got = {name: (x * 1.005).astype(x.dtype) for name, x in trial.expected.items()}
    assert set(trial.judge(got).comparison.wrong_outputs) == {"whole", "sized"}


def magnifier(factor):
    """An integer picks rows of a table, whose sine is taken after scaling."""
    table = ", ".join(map(str, noise(200)))
    return (
        f"(int64[200] i) => (float[200] y) <float[200] t = {{{table}}}, float k = {{{factor}}}>",
        "x = Gather(t, i)  far = Mul(x, k)  y = Sin(far)",
        {"i": np.arange(200)},
        {"y": np.sin(noise(200).astype(float) * factor)},
    )


def test_magnified_rounding_is_measured_with_integer_inputs_and_stored_outputs(saved):
    path = saved(*magnifier(3001))
    result = run(path)
    assert (result.status, result.labels) == ("pass", ("magnified",))
    trial = trial_of(path)
    assert trial.judge({"y": trial.expected["y"] + np.float32(0.01)}).comparison.problem


def test_a_model_whose_answer_is_all_rounding_fails(saved):
    assert run(saved(*magnifier(1e7 + 1))).status == "fail"
    assert run(saved(*magnifier(3001)), "sim:fp16").status == "fail"


def test_an_overflow_of_float16_fails(saved):
    path = saved(
        "(float[50] x) => (float[50] y)",
        "square = Mul(x, x)  inverse = Reciprocal(square)  y = Mul(inverse, x)",
        {"x": np.float32([*range(1, 50), 300.5])},
    )
    assert "overflows float16" in run(path, "sim:fp16").message


def test_measuring_does_not_excuse_wrong_expected_values(saved):
    *model, expected = magnifier(3001)
    expected["y"][7] += 0.5
    assert run(saved(*model, expected)).worst.index == (7,)


def test_a_near_tie_may_go_either_way(saved):
    x = np.float32([0.3, 0.7, 0.1, 0.7])
    path = saved("(float[4] x) => (int64[1] y)", "e = Exp(x)  y = ArgMax(e)", {"x": x})
    trial = trial_of(path)
    passing = [i for i in range(4) if not trial.judge({"y": np.array([i])}).comparison.problem]
    assert passing == [1, 3]


def test_a_plain_pass_and_a_gross_failure_measure_nothing(saved, monkeypatch):
    monkeypatch.delattr(onnx_model, "nudged_onnx")
    trial = trial_of(saved(*magnifier(3)))
    assert not trial.judge({"y": trial.expected["y"] * np.float32(1.00001)}).comparison.problem
    assert trial.judge({"y": -trial.expected["y"]}).comparison.problem


def test_a_graphs_cancellation_is_measured(tmp_path):
    x = noise(100)
    inputs = {"x": tensor([100], x.tolist()), "k": tensor([1], [10000.3])}
    steps = [step("add", "a", "x", "k"), step("sub", "y", "a", "k")]
    content = case("", inputs, steps, tensor([100], x.tolist()), ("MODEL", 0))
    path = write(tmp_path / "case.json", content)
    assert (run(path).status, run(path).labels) == ("pass", ("magnified",))
    assert run(path, "sim:fp16").status == "fail"


def test_no_spoilt_output_of_a_small_model_passes(saved):
    weights = ", ".join(map(str, noise(16 * 12, seed=1) / 3))
    path = saved(
        "(float[20, 16] x) => (float[20, 12] scores, float[20, 12] sparse, float[20, 12] small)"
        f" <float[16, 12] w = {{{weights}}}, float k = {{0.001}}>",
        "h = MatMul(x, w)  scores = Softmax(h)  sparse = Relu(h)  small = Mul(h, k)",
        {"x": noise(20, 16)},
    )
    found = [*mutation.outcomes(only_case(path))]
    assert len(found) > 130
    assert [x for x in found if x.passes != (x.spoil is None)] == []


def test_in_float16_a_dead_channel_may_hold_subnormals(saved):
    signature = "(float[40, 2] x) => (float[40, 2] y) <float[2] k = {2, 1e-30}>"
    trial = trial_of(saved(signature, "y = Mul(x, k)", {"x": noise(40, 2)}))
    for residue, passes in ((1e-6, True), (1e-4, False)):
        got = {"y": trial.expected["y"] + np.float32([0, residue])}
        assert trial.judge(got).comparison.problem
        assert (not trial.judge(got, float16_device=True).comparison.problem) == passes


@pytest.mark.parametrize("operator", ["GRU", "LSTM"])
def test_a_saturated_gate_is_known_only_to_an_ulp_of_one(saved, operator):
    rows = {"GRU": 3, "LSTM": 4}[operator] * 4
    signature = f"(float[1,1,1] x, float[1,{rows},1] w, float[1,{rows},4] r) => (float[1,1,4] h)"
    w = np.ones((1, rows, 1), np.float32)
    w[0, :4, 0] = np.linspace(12, 13, 4) * (1 if operator == "GRU" else -1)
    inputs = {"x": np.ones((1, 1, 1), np.float32), "w": w, "r": np.zeros((1, rows, 4), np.float32)}
    sample = trial_of(saved(signature, f'"", h = {operator}<hidden_size=4>(x, w, r)', inputs))
    true = sample.expected["h"]
    assert true.max() < 1e-5
    assert not sample.judge({"h": true + np.float32(6e-8)}).comparison.problem
    assert sample.judge({"h": true * np.float32(2)}).comparison.problem


def test_the_tail_of_mish_is_known_only_to_an_ulp_of_one(saved):
    x = np.linspace(-24, 8, 64, dtype=np.float32)
    sample = trial_of(saved("(float[64] x) => (float[64] y)", "y = Mish(x)", {"x": x}))
    true = sample.expected["y"]
    assert not sample.judge({"y": np.where(abs(true) < 5e-8, 0, true)}).comparison.problem
    assert sample.judge({"y": np.where(abs(true) < 1e-5, 0, true)}).comparison.problem
