"""What a process loads, and what it reaches for."""

import os
import shutil
import subprocess
import sys

import pytest

import nnconv
from tests.conftest import ROOT
from tests.core.graphs import relu, write

RUNTIMES = {"onnxruntime", "openvino", "tvm", "quickjs"}


def imported_by(cli, monkeypatch, *arguments):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    result = cli(*arguments)
    assert result.returncode == 0
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["validate", "--help"]])
def test_help_imports_neither_onnx_nor_a_runtime(cli, monkeypatch, arguments):
    modules = imported_by(cli, monkeypatch, *arguments)
    assert "typer" in modules
    assert not modules & {"numpy", "onnx", *RUNTIMES}


def test_convert_imports_no_runtime_and_no_sympy(cli, monkeypatch, tmp_path):
    source = write(tmp_path / "net.json", relu())
    modules = imported_by(cli, monkeypatch, "convert", source, "--device", "npu")
    assert not modules & {"sympy", *RUNTIMES}


def test_every_public_name_resolves():
    assert {"convert", "validate"} <= {name for name in dir(nnconv) if getattr(nnconv, name)}


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
@pytest.mark.parametrize(
    "command",
    [
        ["-m", "nnconv", "validate", "net.json", "--device", "cpu", "--device", "openvino:cpu"],
        ["-m", "nnconv", "compile", "net.json", "--device", "openvino:cpu", "-o", "net.xml"],
        ["-c", "import nnconv; nnconv.validate(['net.json'], devices=['cpu', 'openvino:cpu'])"],
    ],
)
def test_nothing_opens_a_network_socket_or_writes_telemetry(tmp_path, command):
    write(tmp_path / "net.json", relu())
    (home := tmp_path / "home").mkdir()
    # No opt-out variable and no CI variable: nnconv has to switch telemetry off by itself.
    environment = {"HOME": str(home), "PYTHONPATH": str(ROOT)}
    trace = [shutil.which("strace"), "-f", "--seccomp-bpf", "-e", "trace=socket", "-o", "calls"]
    subprocess.run([*trace, sys.executable, *command], cwd=tmp_path, env=environment, check=True)
    assert "AF_INET" not in (tmp_path / "calls").read_text()
    assert not [*home.iterdir()]


def test_deferred_modules_are_loaded_when_they_are_used():
    script = """
import sys, nnconv.deferral
nnconv.deferral.import_onnxscript()
import nnconv.api.conversion, onnx_ir, onnxscript
assert not {"sympy", "onnx.reference"} & {*sys.modules}
assert callable(onnxscript.optimizer.optimize)
from onnxscript.rewriter import pattern
assert (onnx_ir.SymbolicDim("n") + 1).evaluate({"n": 2}) == 3
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_the_library_leaves_other_libraries_and_the_process_as_they_were(tmp_path):
    script = """
import gc, logging, os, random, signal, sys, tempfile, warnings
import nnconv, numpy as np

def state():
    return (
        dict(os.environ), os.getcwd(), [*sys.path], sys.getrecursionlimit(), sys.stdout, sys.stderr,
        gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), tempfile.gettempdir(),
        signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), warnings.showwarning,
        [*logging.root.handlers], logging.root.level, logging.getLogger("onnx_ir.serde").disabled,
        np.geterr(), np.get_printoptions(), np.random.get_state()[1].tolist(), random.getstate(),
    )

before = state()
(model,) = nnconv.convert(["net.json"], "net.onnx")
nnconv.record(model.path, "recorded")
assert nnconv.validate(["recorded"], runs=0).exit_status == 0
assert state() == before

import onnxscript
assert onnxscript.optimizer is sys.modules["onnxscript.optimizer"]
assert onnxscript.rewriter is sys.modules["onnxscript.rewriter"]
assert "optimize" in vars(onnxscript.optimizer)
assert all(module.__spec__ for name, module in sys.modules.items() if name.startswith("sympy"))
"""
    write(tmp_path / "net.json", relu())
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
