"""The order of the pipeline, passes from plugins, and the pattern matcher."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from nnconv import NnconvError, Settings, to_onnx
from nnconv.api.validation import validate
from nnconv.converter.errors import PluginError
from nnconv.converter.passes.framework import Pass
from nnconv.converter.passes.patterns.matcher import Op
from nnconv.converter.pipeline import passes_for
from nnconv.converter.target import Target
from tests.core.graphs import run
from tests.optimization.harness import build

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugins" / "fold_negations.py"
BROKEN = """from nnconv.plugins.api import Pass
PASSES = [Pass("divide", lambda context: 1 // 0)]
"""


@pytest.fixture
def source(tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]>
    g (float[2] a, float[2] b) => (float[2] y) { n = Neg(b) y = Add(n, a) }"""
    onnx.save(onnx.parser.parse_model(text), path := tmp_path / "model.onnx")
    return path


@pytest.mark.parametrize(("optimize", "operators"), [(True, ["Sub"]), (False, ["Neg", "Add"])])
def test_the_example_is_an_optimisation(source, optimize, operators):
    model = to_onnx(source, settings=Settings(plugins=[EXAMPLE], optimize=optimize))
    assert [node.op_type for node in model.graph.node] == operators
    assert run(model, a=np.float32([1, 2]), b=np.float32([5, -1]))["y"].tolist() == [-4, 3]


def test_an_error_names_its_pass_in_every_command(source):
    (plugin := source.with_name("broken.py")).write_text(BROKEN)
    settings, message = (
        Settings(plugins=[plugin]),
        'pass "divide": its rewrite failed at broken.py:2',
    )
    with pytest.raises(NnconvError, match=message):
        to_onnx(source, settings=settings)
    (result,) = validate([source], settings=settings).results
    assert message in result.message


def test_passes_run_by_stage_and_then_in_the_order_given():
    early, late, form, fitting = (
        Pass(name, len, stage)
        for name, stage in {"a": "cleanup", "b": "finish", "c": "forms", "d": "cleanup"}.items()
    )
    target = Target("any", [fitting], fast_forms=[form], optimizations=[late, early])
    assert [step.name for step in passes_for(target, Settings())] == list("acbd")
    assert passes_for(target, Settings(optimize=False)) == [fitting]


def test_an_unknown_stage_is_refused():
    with pytest.raises(PluginError, match="use one of: cleanup, patterns"):
        Pass("mine", len, "first")


@pytest.mark.parametrize(
    ("pattern", "count"),
    [
        (Op("Mul", "a", "b"), 2),
        (Op("Mul", "a", "a"), 0),
        (Op("Mul", Op("Sub", "x", 2), "x"), 1),
        (Op("Mul", Op("Sub", 2, "x"), "x"), 0),
        (Op("Mul", Op("Sub", "x", [1, 2]), "x"), 1),
        (Op("Mul", Op("Sub", "x", 2, used_once=True), "x"), 0),
    ],
)
def test_patterns(pattern, count):
    op = build(lambda op, x: (op.Mul(x, less := op.Sub(x, 2)), op.Abs(less)), [3])
    assert len([*pattern.matches(op.graph.outputs[0])]) == count
