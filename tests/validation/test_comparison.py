import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nnconv.converter.graph.tolerance import Tolerance
from nnconv.validators.accuracy.comparison import compare

EXACT, HUGE = Tolerance("ULP", 0), Tolerance("ULP", 1e30)


def check(got, expected, tolerance, dtype=np.float32, **options):
    arrays = ({"y": np.array(values, dtype)} for values in (got, expected))
    return compare(*arrays, tolerance, **options)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(start=st.floats(-1000, 1000, width=16), budget=st.integers(0, 40), up=st.booleans())
def test_one_ulp_past_the_budget_fails(dtype, start, budget, up):
    values = [dtype(start)]
    for _ in range(budget + 1):
        values.append(np.nextafter(values[-1], dtype(np.inf if up else -np.inf)))
    assert check(values[-2], start, Tolerance("ULP", budget), dtype).problem is None
    problem, worst, _ = check(values[-1], start, Tolerance("ULP", budget), dtype)
    assert problem
    assert (worst.distance, worst.budget) == (budget + 1, budget)


def test_a_failure_shows_the_worst_element():
    problem, *_ = check([[1, 2.5], [3.25, 4]], [[1, 2], [3, 4]], Tolerance("ATOL", 0.1))
    assert problem == (
        'output "y"[0, 1]: got 2.5, expected 2.0: off by 0.5, budget 0.1 (2 of 4 outside)'
    )


@pytest.mark.parametrize(
    ("got", "problem"),
    [
        ({"y": np.zeros((1, 2), np.float32)}, "got float32[1, 2], expected float32[2]"),
        ({"y": np.zeros(2, np.float16)}, "got float16[2], expected float32[2]"),
        ({"y": np.zeros(2, np.int32)}, "got int32[2], expected float32[2]"),
        ({"z": np.zeros(2, np.float32)}, '"y" is missing'),
    ],
)
def test_shape_type_and_name_must_match(got, problem):
    assert problem in compare(got, {"y": np.zeros(2, np.float32)}, HUGE).problem


@pytest.mark.parametrize("metric", ["ULP", "ATOL", "ATOL_OR_RTOL", "SCALED"])
def test_both_or_neither_must_be_nan(metric):
    loose = Tolerance(metric, 1e30, 1)
    assert check([1, np.nan], [1, 2], loose).problem
    assert check([1, 2], [1, np.nan], loose).problem
    assert check([-np.nan, np.inf, -0.0], [np.nan, np.inf, 0], Tolerance(metric, 0)).problem is None


@pytest.mark.parametrize("metric", ["ATOL", "ATOL_OR_RTOL", "SCALED"])
def test_an_infinity_does_not_widen_the_budget(metric):
    assert check([np.inf, 5], [np.inf, 1], Tolerance(metric, 0, 0.1)).problem
    assert check([1], [np.inf], Tolerance(metric, 0, 0.1)).problem


def test_subnormals_count_in_full():
    assert check(-1e-45, 3e-45, EXACT).worst.distance == 3


def test_relative_budgets():
    assert check(11.9, 10, Tolerance("ATOL", 1, 0.1)).problem is None
    assert check(11.9, 10, Tolerance("ATOL_OR_RTOL", 1, 0.1)).problem
    assert check([100, 0.9], [100, 0], Tolerance("SCALED", 0, 0.01)).problem is None
    assert check([100, 1.1], [100, 0], Tolerance("SCALED", 0, 0.01)).problem


@pytest.mark.parametrize(
    ("dtype", "got", "expected", "distance"),
    [
        (np.int64, 2**62 + 1, 2**62, 1),
        (np.int64, -(2**63), 2**63 - 1, 2**64),
        (np.uint8, 0, 255, 255),
        (ml_dtypes.int4, -8, 7, 15),
        (bool, True, False, 1),
    ],
)
def test_integers_are_exact_and_get_no_relative_budget(dtype, got, expected, distance):
    for metric in ("ULP", "ATOL", "SCALED"):
        problem, worst, _ = check(got, expected, Tolerance(metric, 1e-7, 0.5), dtype)
        assert problem
        assert worst.distance == distance


def test_strings_are_equal_as_text_or_bytes():
    assert check(["é"], ["é".encode()], EXACT, object).problem is None
    assert check(["a"], [b"b"], HUGE, object).problem


def test_the_last_element_of_a_large_output_is_checked():
    expected = np.broadcast_to(np.float32(1), (600, 600))
    got = expected.copy()
    got[0, 5], got[-1, -1] = 2, 3
    worst = compare({"y": got}, {"y": expected}, EXACT).worst
    assert (worst.index, worst.outside) == ((599, 599), 2)


def test_at_float16_an_overflow_is_no_match():
    assert check(1.0, 1.0001, EXACT, in_float16=True).problem is None
    assert check(1.002, 1.0, Tolerance("ULP", 1), in_float16=True).worst.distance == 2
    assert check(np.inf, 1e6, HUGE, in_float16=True).problem
    assert check(2e6, 1e6, HUGE, in_float16=True).problem


def test_every_wrong_output_is_named():
    expected = dict.fromkeys(("right", "off", "short", "absent"), np.ones(2, np.float32))
    got = {"right": expected["right"], "off": expected["off"] * 3, "short": expected["short"][:1]}
    problem, _, wrong = compare(got, expected, Tolerance("ATOL", 0.1))
    assert {name: x and x.distance for name, x in wrong.items()} == {
        "off": 2, "short": None, "absent": None,
    }  # fmt: skip
    assert len(problem.splitlines()) == 3
