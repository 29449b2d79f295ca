"""One case on one device: which rule applies, and what the result is called."""

import contextlib
from functools import partial
from itertools import pairwise

import numpy as np
import onnx
import pytest

from nnconv import Settings
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.source import Example
from nnconv.plugins import backend
from nnconv.validators import latency
from nnconv.validators.accuracy.sample_data import complete, complete_inputs
from nnconv.validators.cases.case import CaseFailed, DataCase, ScriptCase, SkippedCase
from nnconv.validators.models.kinds import source_model
from tests.core.graphs import step, tensor, write
from tests.validation.cases import PLUGINS, case, relu, run


@pytest.fixture
def saved(tmp_path):
    return lambda content: write(tmp_path / "case.json", content)


def unary(operator, name="x", shape=(2,)):
    graph = Graph(PLUGINS.operators)
    graph.output("y", graph.call(operator, graph.input(name, Desc(FLOAT32, shape))))
    return graph


def multiplications(count, ulps_off):
    names = ["x", *(f"t{i}" for i in range(count - 1)), "y"]
    steps = [step("mul", after, before, "x") for before, after in pairwise(names)]
    return case("chain", {"x": tensor([1], [1])}, steps, tensor([1], [1 + ulps_off * 2**-23]))


def test_budgets_add_up_over_a_short_graph(saved):
    within, past = (run(saved(multiplications(3, off))) for off in (3, 4))
    assert (within.status, past.status) == ("pass", "fail")
    assert (past.rule, past.worst.budget) == ("operators", 3)


def test_a_deep_graph_is_judged_by_magnitude(saved):
    within, past = (run(saved(multiplications(20, off))) for off in (800, 900))
    assert (within.status, past.status, past.rule) == ("pass", "fail", "magnitude")


def test_a_graph_without_data_is_held_to_the_reference(saved):
    inputs = {"x": tensor(["batch", 64]), "w": tensor([64, 64])}
    result = run(saved(case("product", inputs, [step("matmul", "y", "x", "w")])))
    assert (result.status, result.rule) == ("pass", "magnitude")
    assert result.labels == ("seeded", "reference")


def test_seeded_inputs_repeat_and_avoid_nan():
    first, second = (
        complete_inputs(source_model(unary("relu", shape=(50,))), {})["x"] for _ in range(2)
    )
    assert (first == second).all() and first.min() < 0 < first.max()
    trial = complete(source_model(unary("log", shape=(50,))), Example(), Settings())
    assert np.isfinite(trial.expected["y"]).all()


def test_expected_outputs_are_never_silently_dropped(saved):
    lacking = case("no data", {"x": tensor([2])}, [step("relu", "y", "x")], tensor([2], [0, 2]))
    assert 'no data for the input "x"' in run(saved(lacking)).message
    stray = Example({"x": np.zeros(2, np.float32)}, {"z": np.zeros(2, np.float32)})
    assert 'no output "z"' in run(DataCase("", lambda: unary("relu"), lambda: stray)).message


def test_data_must_fit_the_input():
    result = run(DataCase("", lambda: unary("relu"), lambda: Example({"x": np.zeros(2, "f2")})))
    assert result.bad_input
    assert "is float32[2], but its data is float16[2]" in result.message


def test_a_cut_model_is_held_to_the_reference(saved):
    result = run(saved(multiplications(3, 1000)), settings=Settings(outputs=["t0"]))
    assert (result.status, result.labels) == ("pass", ("reference",))


def test_a_case_of_constants_is_labelled(saved):
    content = relu("constant")
    content["graph"]["inputs"]["x"]["constant"] = True
    assert run(saved(content)).labels == ("constant",)


@pytest.mark.parametrize("device", ["faulty:npu", "sim:fp16"])
@pytest.mark.parametrize(
    ("given", "expected", "status"),
    [(0.5, 0.5, "pass"), (0.1, 0.1, "pass-fp16"), (0.1, 0.1002, "fail"), (1e6, 1e6, "fail")],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_float16_devices(saved, device, given, expected, status):
    x, y = tensor(["n"], [given]), tensor([1], [expected])
    result = run(saved(case("", {"x": x}, [step("relu", "y", "x")], y, ("ULP", 0))), device)
    assert result.status == status
    assert (result.latency_ms is None) == (device == "sim:fp16")


def test_a_float16_case_gets_no_second_chance(saved):
    x, y = tensor([1], [1024], "float16"), tensor([1], [1025], "float16")
    content = case("", {"x": x}, [step("relu", "y", "x")], y, ("ATOL", 0.5))
    assert run(saved(content), "sim:fp16").status == "fail"


@pytest.mark.parametrize(
    ("x", "trouble"),
    [(300, "operator 1 (mul) overflows float16"), (1e-5, "operator 1 (mul) loses the answer")],
)
def test_the_simulation_names_the_first_operator_in_trouble(saved, x, trouble):
    steps = [step("abs", "a", "x"), step("mul", "b", "a", "a"), step("sqrt", "y", "b")]
    path = saved(case("", {"x": tensor([1], [x])}, steps, tensor([1], [x]), ("ULP", 4)))
    assert run(path, "sim:reference").status == "pass"
    assert trouble in run(path, "sim:fp16").message


def test_an_onnx_model_is_pinned_simulated_and_held_to_its_reference(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]> m (float[n, 3] x) => (float[n, 3] y)
        <float big = {1e6}> { a = Mul(x, big) b = Abs(a) y = Div(b, big) }"""
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "m.onnx")
    assert (run(path).status, run(path).labels) == ("pass", ("seeded", "reference"))
    assert run(path, "faulty:npu").status == "pass-fp16"
    assert "overflows float16: an operand reaches 1e+06" in run(path, "sim:fp16").message


def test_an_accelerator_may_have_its_own_tolerance():
    x = np.ones(2, np.float32)
    example = Example({"x": x}, {"y": x + 0.5}, Tolerance("ATOL", 0.1), Tolerance("ATOL", 1))
    subject = DataCase("", lambda: unary("relu"), lambda: example)
    assert (run(subject, "faulty:cpu").status, run(subject, "faulty:gpu").status) == (
        "fail",
        "pass",
    )


def test_compile_only_runs_nothing(saved):
    result = run(saved(relu("", "lose")), "faulty:npu", compile_only=True)
    assert (result.status, result.latency_ms) == ("compiled", None)
    assert run(saved(relu("", "refuse")), "faulty:npu", compile_only=True).status == "unsupported"


def script(name, expected):
    def body(load):
        got = None
        with contextlib.suppress(Exception):
            got = load(unary("relu", name))({name: np.array([-1, 2], np.float32)})["y"].tolist()
        if got != expected:
            raise CaseFailed(f"got {got}")

    return ScriptCase(name, body)


def test_a_script_gives_its_own_verdict_unless_the_device_raised():
    passed = run(script("x", [0, 2]), runs=3)
    assert (passed.status, passed.latency_ms.runs) == ("pass", 3)
    assert run(script("x", [0, 3])).message == "got [0.0, 2.0]"
    assert run(script("x", [0, 2]), compile_only=True).status == "compiled"
    assert run(script("refuse", None), "faulty:cpu").status == "unsupported"
    assert run(ScriptCase("", lambda load: None)).labels == ("no-device",)
    assert run(SkippedCase("", "browser only")).status == "skipped"


def test_runs_are_counted(saved):
    assert run(saved(relu("")), runs=7).latency_ms.runs == 7
    assert run(saved(relu("")), runs=0).latency_ms is None


def test_latency_statistics_and_the_time_budget(monkeypatch):
    clock, durations = [0.0], iter([*range(1, 21), *[3] * 3, 150, 25])
    monkeypatch.setattr(backend, "perf_counter", lambda: clock[0])

    def call():
        clock[0] += next(durations) / 1000

    timer = partial(backend.time_calls, call)
    assert latency.measure(timer, 20) == latency.Latency(10.5, 19, 20)
    assert latency.measure(timer, 20, 0.010).runs == 3
    assert latency.measure(timer, 20, 0.1) == latency.Latency(25, 25, 1)


def test_an_old_softmax_keeps_its_meaning_in_the_reference(tmp_path):
    text = """<ir_version: 6, opset_import: ["": 11]>
        m (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax(x) }"""
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "m.onnx")
    assert run(path).status == "pass"
