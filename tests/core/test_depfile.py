import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import nnconv
from tests.core.graphs import adding, tensor, write

BUILD_FILES = {
    "make": (
        "Makefile",
        "net.onnx:\n\t@cp built.d net.d; echo x >> log; touch $@\n-include net.d\n",
    ),
    "ninja": (
        "build.ninja",
        "rule r\n  command = cp built.d net.d; echo x >> log; touch $out\n  depfile = net.d\n"
        "build net.onnx: r\n",
    ),
}


@pytest.mark.parametrize("tool", BUILD_FILES)
def test_a_changed_weights_file_causes_a_rebuild(tmp_path, monkeypatch, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    monkeypatch.chdir(tmp_path)
    weights = Path("my weights #1 $x.npy")
    np.save(weights, np.ones(2, np.float32))
    write(Path("net.json"), adding(tensor([2], file=weights.name)))
    nnconv.convert("net.json", "net.onnx", depfile="built.d")
    Path("net.onnx").unlink()
    name, rules = BUILD_FILES[tool]
    Path(name).write_text(rules)

    def builds_so_far():
        subprocess.run([tool], check=True, capture_output=True)
        return len(Path("log").read_text().split())

    assert [builds_so_far(), builds_so_far()] == [1, 1]
    later = Path("net.onnx").stat().st_mtime + 10
    os.utime(weights, (later, later))
    assert builds_so_far() == 2


@pytest.mark.parametrize("tool", BUILD_FILES)
@pytest.mark.parametrize("name", ["w%.npy", "w*.npy", "w?.npy", "w[1].npy", "w [1]%#.npy"])
def test_a_name_is_never_read_as_a_pattern(tmp_path, monkeypatch, tool, name):
    if not shutil.which(tool) or os.name != "posix":
        pytest.skip(f"needs {tool}, and a file system that allows these names")
    monkeypatch.chdir(tmp_path)
    for file in (name, "w1.npy"):
        np.save(file, np.ones(2, np.float32))
    write(Path("net.json"), adding(tensor([2], file=name)))
    nnconv.convert("net.json", "net.onnx", depfile="built.d")
    Path("net.onnx").unlink()
    Path(BUILD_FILES[tool][0]).write_text(BUILD_FILES[tool][1])

    def builds():
        Path("log").write_text("")
        subprocess.run([tool], check=True, capture_output=True)
        return bool(Path("log").read_text())

    assert builds()
    later = Path("net.onnx").stat().st_mtime + 10
    os.utime("w1.npy", (later, later))
    assert tool == "ninja" or not builds()  # ninja cannot read the escapes, and always builds
    os.utime(name, (later, later))
    assert builds()
    Path(name).unlink()
    assert builds()


def test_an_output_with_a_percent_sign_keeps_its_dependencies(tmp_path, monkeypatch):
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    monkeypatch.chdir(tmp_path)
    source = write(Path("net.json"), adding(tensor([1], [1])))
    nnconv.convert(source, "50%.onnx", depfile="net.d")
    Path("Makefile").write_text("50\\%.onnx:\n\ttouch $@\ninclude net.d\n")
    os.utime("50%.onnx", (1, 1))
    assert subprocess.run(["make", "--question", "50%.onnx"], check=False).returncode == 1


def test_the_depfile_cannot_take_the_place_of_the_model(tmp_path):
    source, model = write(tmp_path / "net.json", adding(tensor([1], [1]))), tmp_path / "net.onnx"
    with pytest.raises(nnconv.InputError, match="two options name this file"):
        nnconv.convert(source, model, depfile=model)
    assert not model.exists()


@pytest.mark.parametrize("stdout", ["-", *["/dev/stdout"] * (os.name == "posix")])
def test_writing_to_stdout_keeps_the_log_that_it_leads_to(tmp_path, cli, stdout):
    source, log = write(tmp_path / "net.json", adding(tensor([1], [1]))), tmp_path / "build.log"
    log.write_text("earlier\n")
    with log.open("a") as file:
        cli("convert", source, "--depfile", stdout, capture_output=False, stdout=file)
    lines = log.read_text().splitlines()
    assert (lines[0], lines[1], lines[-1]) == ("earlier", "net.onnx: \\", "net.onnx")
