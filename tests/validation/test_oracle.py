"""No output passes unchecked, and no data is passed over."""

from functools import partial

import numpy as np
import pytest

from nnconv import Settings
from nnconv.validators.models import oracle
from tests.validation.cases import run
from tests.validation.onnx_folders import onnx_folder

X = np.float32([0.5, -1.5, 2])
ONE, TWO = "(float[3] x) => (float[3] y)", "(float[3] x) => (float[3] y, float[3] z)"


@pytest.fixture
def saved(tmp_path):
    return partial(onnx_folder, tmp_path)


@pytest.mark.filterwarnings("ignore:overflow")
def test_an_output_without_expected_values_is_held_to_the_oracle(saved):
    path = saved(f"{TWO} <float k = {{1e6}}>", "y = Neg(x)  z = Mul(x, k)", {"x": X}, {"y": -X})
    assert (run(path).status, run(path).labels) == ("pass", ("reference",))
    assert [*run(path, "faulty:npu").wrong_outputs] == ["z"]


def test_onnx_runtime_is_the_oracle_for_what_numpy_lacks(saved):
    result = run(saved(TWO, "y = Neg(x)  z = com.microsoft.QuickGelu(x)", {"x": X}, {"y": -X}))
    assert (result.status, result.labels) == ("pass", ("oracle-ort",))


def test_onnx_runtime_is_the_oracle_for_a_large_model(saved):
    assert "oracle-ort" in run(saved("(float[70000] x) => (float[70000] y)", "y = Exp(x)")).labels


def test_a_result_says_that_no_oracle_could_run(saved, monkeypatch):
    monkeypatch.delattr(oracle, "Ort")
    result = run(saved(TWO, "y = Neg(x)  z = com.microsoft.QuickGelu(x)", {"x": X}, {"y": -X}))
    assert (result.status, result.labels) == ("pass", ("not-compared",))
    assert 'output "z" was not compared' in result.message


def test_a_random_output_is_not_compared(saved):
    body = "y = Neg(x)  z = RandomNormalLike(x)"
    assert "not-compared" in run(saved(TWO, body, {"x": X})).labels
    assert run(saved(ONE, "y = RandomNormalLike(x)")).status == "error"


def test_seeded_inputs_turn_a_models_own_noise_off(saved):
    path = saved(ONE, "r = RandomNormalLike(x)  noise = Mul(r, x)  y = Exp(noise)")
    assert (run(path).status, run(path).labels) == ("pass", ("seeded", "reference", "unvarying"))


def test_only_nan_on_seeded_inputs_is_an_error(saved):
    result = run(saved(ONE, "e = Exp(x)  negative = Neg(e)  y = Sqrt(negative)"))
    assert result.status == "error"
    assert "only NaN" in result.message


def test_outputs_that_do_not_vary_are_labelled(saved):
    body = "low = Sub(x, k)  dead = Relu(low)  y = Add(dead, k)"
    assert "unvarying" in run(saved(f"{ONE} <float[3] k = {{5, 6, 7}}>", body)).labels
    assert "unvarying" not in run(saved(f"{ONE} <float[3] k = {{-5, 6, 7}}>", body)).labels


@pytest.mark.parametrize(
    "options", [{}, {"compile_only": True}, {"settings": Settings(outputs=["y"])}]
)
def test_data_for_no_input_is_refused(saved, options):
    result = run(saved(ONE, "y = Neg(x)", {"X": X}), **options)
    assert result.bad_input
    assert 'data for "X", which is no input' in result.message


@pytest.mark.parametrize("settings", [Settings(outputs=["a"]), Settings(inputs=["a"])])
def test_a_cut_may_leave_data_unused(saved, settings):
    signature = "(float[3] x, float[3] w) => (float[3] y)"
    path = saved(signature, "a = Neg(x)  y = Add(a, w)", {"x": X, "w": X})
    assert run(path, settings=settings).status == "pass"


def test_numpys_default_types_are_accepted_where_the_values_fit(saved):
    model = "(float[2] x, int32[2] i) => (float[2] y, int32[2] j)", "y = Neg(x)  j = Neg(i)"
    inputs, expected = {"x": [0.1, 2], "i": [1, 2]}, {"y": [-0.1, -2], "j": [-1, -2]}
    assert run(saved(*model, inputs, expected)).status == "pass"
    assert run(saved(*model, inputs, expected | {"j": [-1, 2**32 - 2]})).status == "fail"
    for unfit in ({"i": [1, 2**32]}, {"x": [1e300, 2]}):
        result = run(saved(*model, inputs | unfit, expected))
        assert result.bad_input and "do not all fit" in result.message
    assert "astype('int32')" in run(saved(*model, inputs | {"i": [1.0, 2]}, expected)).message
