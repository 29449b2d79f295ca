"""A format from a plugin works wherever a built-in one does."""

import os
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import nnconv
from nnconv import InputError, PluginError, Settings
from nnconv.converter.graph.reference import evaluate
from nnconv.plugins.api import FLOAT16, Builder, Desc, Symbol
from nnconv.plugins.discovery import load_plugins
from tests.conftest import ROOT

PLUGIN = ROOT / "examples/plugins/layer_list.py"
SETTINGS = Settings(plugins=[PLUGIN])


@pytest.fixture
def net(tmp_path):
    return shutil.copytree(PLUGIN.with_suffix(""), tmp_path / "net") / "net.layers"


def test_it_converts_with_a_pinned_shape_and_names_its_weights(net, tmp_path):
    settings = Settings(plugins=[PLUGIN], shapes={"batch": (5,)})
    output = nnconv.to_onnx(net, settings=settings).graph.output[0]
    assert [dim.dim_value for dim in output.type.tensor_type.shape.dim] == [5, 2]
    nnconv.convert([net], tmp_path / "a.onnx", settings=SETTINGS, depfile=tmp_path / "a.d")
    assert "hidden.csv" in (tmp_path / "a.d").read_text()


@pytest.mark.parametrize(("y", "status"), [([0, 2.5], "pass"), ([0, 3], "fail")])
def test_it_is_found_in_a_folder_and_judged_by_the_data_beside_it(net, y, status):
    np.savez(net.parent / "inputs.npz", x=np.float32([[1, 2, 3]]))
    np.savez(net.parent / "expected.npz", y=np.float32([y]))
    report = nnconv.validate([net.parent.parent], settings=SETTINGS, runs=0, jobs=1)
    assert [result.status for result in report.results] == [status]


def test_its_recording_needs_no_plugin(net, tmp_path, statuses):
    (fixture,) = nnconv.record(net, tmp_path / "recorded", settings=SETTINGS)
    assert statuses(fixture) == {"net": "pass"}


def test_a_fault_in_it_is_explained(cli, net, write):
    wrong = (PLUGIN.parent / "relu_as_max.py").read_text().replace("op.Max", "op.Min")
    done = cli("explain", net, "--plugin", PLUGIN, "--plugin", write("wrong.py", wrong))
    assert (done.returncode, "(relu)" in done.stdout) == (1, True)


def test_pytest_collects_it_and_does_not_overwrite_it(net):
    command = [sys.executable, "-m", "pytest", "-p", "nnconv.pytest_plugin", "--nnconv"]
    command += [f"--nnconv-plugin={PLUGIN}"]
    alone = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = partial(subprocess.run, cwd=net.parent, env=alone, capture_output=True, text=True)
    assert "it holds a model" in run([*command, f"--junitxml={net}"]).stderr
    assert "1 passed" in run(command).stdout


def test_no_output_replaces_it(net, tmp_path):
    other = shutil.copy(net, tmp_path / "other.layers")
    with pytest.raises(InputError, match="it holds a model"):
        nnconv.validate([net], settings=SETTINGS, json=other)
    with pytest.raises(InputError, match="it holds a model"):
        nnconv.convert([net], tmp_path / "a.onnx", settings=SETTINGS, depfile=other)
    assert other.read_text() == net.read_text()


def test_errors_name_the_format_or_the_line(net):
    with pytest.raises(InputError, match=r"expected one of: .*layer list \(\.layers\)"):
        nnconv.to_onnx(net.with_name("hidden.csv"), settings=SETTINGS)
    net.write_text("input 3\nrelo\n")
    with pytest.raises(InputError, match=r"net\.layers: line 2: .*unknown operator"):
        nnconv.to_onnx(net, settings=SETTINGS)


def plugin_with(write, arguments):
    return write("own.py", f"from nnconv.plugins.api import *\nFORMATS = [Format({arguments})]")


def test_a_json_format_is_asked_before_the_built_in_ones(write):
    refuse = "lambda *_: require(False, 'mine')"
    plugin = plugin_with(write, f"'own', {refuse}, recognises=lambda item: 'acme' in item")
    source = write("a.json", '{"acme": 1, "inputs": {}, "operators": []}')
    with pytest.raises(InputError, match="mine"):
        nnconv.to_onnx(source, settings=Settings(plugins=[plugin]))


def test_a_damaged_file_of_a_json_format_is_not_overwritten(write, net):
    plugin = plugin_with(write, "'own', print, recognises=lambda x: 'acme' in x, keys=['acme']")
    with pytest.raises(InputError, match="it holds a model"):
        nnconv.validate(
            [net], settings=Settings(plugins=[plugin]), json=write("a.json", '{"acme":')
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'ONNX', print, suffixes=['.x']", r'the format "ONNX" already exists \(built in\)'),
        ("'own', print", "cannot tell its files"),
        ("'own', print, suffixes='.x'", "cannot tell its files"),
        ("'own', print, suffixes=['.json']", "cannot tell its files"),
    ],
)
def test_a_wrong_format_is_refused(write, arguments, message):
    with pytest.raises(PluginError, match=message):
        load_plugins([plugin_with(write, arguments)])


def test_the_builder_keeps_types_and_tracks_sizes(plugins):
    b = Builder(plugins.operators)
    x = b.input("x", Desc(FLOAT16, (Symbol.named("n"), 2)))
    assert b.dims(b.mul(b.shape_of(x), 3)) == [3 * Symbol.named("n"), 6]
    weights = b.neg(np.float16([1, 2]))
    assert (weights.dtype, b.value(weights, "weights").tolist()) == (FLOAT16, [-1, -2])
    b.graph.output("y", b.gather(b.add(b.mul(x, weights), 0.5), np.int64([1]), axis=1))
    assert evaluate(b.graph, {"x": np.float16([[3, 4]])})["y"].tolist() == [[-7.5]]
