"""Planted faults of each kind, in a graph of 40 operators."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from nnconv import InputError, Settings, convert
from nnconv.api.explanation import explain
from nnconv.api.recording import record
from nnconv.converter.source import Reading
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.cases.reader import read_cases
from nnconv.validators.options import RunOptions
from nnconv.validators.results import Result
from nnconv.validators.runner.case_runner import run_case
from nnconv.validators.runner.device_under_test import open_under_test
from tests.core.graphs import graph, step, tensor, write

PLANTED = Settings(plugins=[Path(__file__).with_name("planted.py")])
FAULT = 23


def residual_net(faulty="elu", batch=2):
    """Ten blocks of matmul, tanh, neg and add, with one operator changed."""
    rng = np.random.default_rng(0)
    inputs, steps, x = {"x": tensor([batch, 8])}, [], "x"
    for i in range(10):
        inputs[f"w{i}"] = tensor([8, 8], rng.normal(0, 0.3, 64).tolist(), constant=True)
        is_faulty = 4 * i + 3 == FAULT
        steps += [
            step("matmul", f"m{i}", x, f"w{i}"),
            step("add", f"a{i}", x, f"m{i}"),
            step("neg", f"n{i}", f"a{i}"),
            step(faulty if is_faulty else "tanh", x := f"y{i}", f"n{i}", label=f"block {i}"),
        ]
    return graph(inputs, *steps, outputs=[x])


def status(path, device):
    """What `validate` gives the case, without the cost of a worker."""
    plugins, options = load_plugins(PLANTED.plugins), RunOptions(runs=0)
    (case,) = read_cases(path, Reading(plugins.extensions))
    result = Result(file="", case="", device=device, status="error")
    run_case(case, open_under_test(device, plugins, options), options, result)
    return result.status


@pytest.mark.parametrize(
    ("device", "faulty", "cause", "culprit", "size"),
    [
        ("cpu", "planted.elu", "lowering", None, 1),
        ("planted:pass", "elu", "pass", "simplify Elu", 1),
        ("planted:fusion", "elu", "runtime-optimizer", "Neg, Elu", 2),
        ("planted:kernel", "elu", "kernel", "Elu", 1),
        ("planted:named", "elu", "kernel", "Elu", 1),
    ],
)
def test_a_planted_fault_is_found(tmp_path, device, faulty, cause, culprit, size):
    source = write(tmp_path / "net.json", residual_net(faulty, "batch"))
    small = tmp_path / "small.json"
    (found,) = explain(source, device=device, settings=PLANTED, output=small)
    assert found.operator == f'operator {FAULT} ({faulty}, label "block 5")'
    assert (found.status, found.cause, found.culprit) == ("fail", cause, culprit)
    assert len(found.involved) == size
    assert len(json.loads(small.read_text())["tests"][0]["graph"]["operators"]) == size
    assert status(small, device) == "fail"
    assert status(small, "sim:reference" if device == "cpu" else "cpu") == "pass"


@pytest.mark.parametrize(("device", "symptom"), [("crash", "crash"), ("hang", "timeout")])
def test_a_crash_or_a_hang_is_found(tmp_path, device, symptom):
    steps = step("abs", "a", "x"), step("elu", "y", "a")
    source = write(tmp_path / "net.json", graph({"x": tensor([2])}, *steps))
    (found,) = explain(source, device=f"planted:{device}", settings=PLANTED, timeout=2)
    assert (found.status, found.operator, found.cause) == (symptom, "operator 1 (elu)", "kernel")


def squares(dtype="float32"):
    steps = step("abs", "a", "x"), step("mul", "s", "a", "a"), step("sqrt", "y", "s")
    return graph({"x": tensor([2], [600, -2], dtype)}, *steps)


@pytest.mark.parametrize("device", ["sim:fp16", "planted:half"])
def test_float16_range_is_told_from_a_fault(tmp_path, device):
    (found,) = explain(write(tmp_path / "net.json", squares()), device=device, settings=PLANTED)
    assert (found.operator, found.cause) == ("operator 1 (mul)", "float16")
    assert "360000" in found.summary


def test_a_float16_graph_that_overflows_is_told_from_a_bad_fixture(tmp_path):
    case = squares("float16") | {"expectedOutputs": {"y": tensor([2], [600, 2], "float16")}}
    (found,) = explain(write(tmp_path / "net.json", case), device="sim:reference")
    assert (found.operator, found.cause) == ("operator 1 (mul)", "float16")


def test_a_tail_that_every_kernel_loses_is_not_blamed_on_the_lowering(tmp_path):
    case = graph({"x": tensor([2], [-6, -8])}, step("gelu", "y", "x"))
    (found,) = explain(write(tmp_path / "net.json", case), settings=Settings(fast_math=True))
    assert (found.cause, found.culprit) == ("kernel", "Gelu")


def test_an_invalid_case_does_not_stop_the_others(tmp_path):
    cases = [graph({"x": tensor([2])}, step("relu", "y", "z")), squares()]
    found = explain(write(tmp_path / "net.json", cases), device="sim:fp16")
    assert [(x.status, x.cause) for x in found] == [("error", "fixture"), ("fail", "float16")]


def test_a_script_is_explained_by_the_graphs_that_it_runs(tmp_path):
    (script := tmp_path / "test.js").write_text("""
        promise_test(async () => {
          const context = await navigator.ml.createContext(), b = new MLGraphBuilder(context);
          const desc = {dataType: 'float32', shape: [1]};
          const x = b.input('x', desc), graph = await b.build({y: b.sqrt(b.mul(x, x))});
          const input = await context.createTensor({...desc, writable: true});
          const output = await context.createTensor({...desc, readable: true});
          context.writeTensor(input, new Float32Array([600]));
          context.dispatch(graph, {x: input}, {y: output});
          assert_equals(new Float32Array(await context.readTensor(output))[0], 600);
        }, 'magnitude');
    """)
    (found,) = explain(script, device="sim:fp16")
    assert (found.case, found.operator) == ("magnitude", "operator 0 (mul)")


def test_a_wrong_expected_value_is_blamed_on_the_fixture(tmp_path):
    case = squares() | {"expectedOutputs": {"y": tensor([2], [600, -2])}}
    (found,) = explain(write(tmp_path / "net.json", case))
    assert (found.status, found.cause, found.operator) == ("fail", "fixture", None)


@pytest.mark.parametrize(
    ("device", "cause", "nodes"),
    [
        ("planted:kernel", "kernel", ["Elu"]),
        ("planted:fusion", "runtime-optimizer", ["Neg", "Elu"]),
        ("planted:pass", "pass", ["Elu"]),
    ],
)
def test_an_onnx_source_is_explained(tmp_path, device, cause, nodes):
    literal = Settings(optimize=False)
    convert(write(tmp_path / "net.json", residual_net()), tmp_path, settings=literal)
    record(tmp_path / "net.onnx", tmp_path / "fixture")
    small = tmp_path / "small"
    (found,) = explain(tmp_path / "fixture", device=device, settings=PLANTED, output=small)
    assert found.cause == cause
    assert f"{FAULT}_elu:block 5" in found.operator
    assert [node.op_type for node in onnx.load(small / "model.onnx").graph.node] == nodes
    assert (status(small, device), status(small, "cpu")) == ("fail", "pass")


def test_the_command_prints_the_finding_and_fails(cli, tmp_path):
    write(tmp_path / "net.json", {"name": "a\x1b[2Jb", "graph": residual_net()})
    options = "--plugin", PLANTED.plugins[0], "-o", "small.json"
    done = cli("explain", "net.json", "--device", "planted:kernel", *options)
    assert done.returncode == 1
    assert "operator 23 (elu" in done.stdout
    assert "kernel: " in done.stdout
    assert "wrote small.json" in done.stdout
    assert "\x1b" not in done.stdout


def test_a_passing_case_writes_nothing(tmp_path):
    (found,) = explain(write(tmp_path / "net.json", squares()), output=tmp_path / "small.json")
    assert (found.status, found.cause) == ("pass", None)
    assert not (tmp_path / "small.json").exists()


def test_bad_usage_is_refused_before_anything_runs(tmp_path):
    source = write(tmp_path / "net.json", squares())
    with pytest.raises(InputError, match="one of the sources"):
        explain(source, output=source)
    with pytest.raises(InputError, match='matches "other"'):
        explain(source, select="other")
    pool = step(
        "maxPool2d", "y", "x", autoPad="same-upper", windowDimensions=[3, 3], strides=[4, 4]
    )
    unsized = write(tmp_path / "pool.json", graph({"x": tensor([1, 1, "h", 8])}, pool))
    with pytest.raises(InputError, match="--shape h=N"):
        explain(unsized)
    with pytest.raises(InputError, match="unknown device"):
        explain(source, device="cpv")
