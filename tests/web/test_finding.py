"""What is found, and what is said when it is not. No browser starts here."""

import json
import sys

import pytest

from nnconv.plugins.api import InputError
from nnconv.plugins.backend import MissingDeviceError
from nnconv.plugins.backends.web.installed import find_library
from nnconv.plugins.devices import open_device

SCRIPT = "ort.wasm.min.mjs"


def install(project, version):
    package = project / "node_modules" / "onnxruntime-web"
    (package / "dist").mkdir(parents=True)
    (package / "package.json").write_text(json.dumps({"version": version}))
    for name in (SCRIPT, "ort-wasm-simd-threaded.wasm", "ort.webgl.js"):
        (package / "dist" / name).touch()
    return package


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_nearest_library_is_taken_unless_another_is_named(tmp_path, monkeypatch):
    outer = install(tmp_path, "1.0.0")
    install(tmp_path / "app", "2.0.0")
    (tmp_path / "app" / "src").mkdir()
    monkeypatch.chdir(tmp_path / "app" / "src")
    found = find_library(None, SCRIPT)
    assert (found.version, set(found.files)) == ("2.0.0", {SCRIPT, "ort-wasm-simd-threaded.wasm"})
    for folder in (outer, outer.parent, tmp_path):
        assert find_library(str(folder), SCRIPT).version == "1.0.0"


def test_a_missing_library_is_exit_3_with_its_command(cli):
    done = cli("validate", "-k", "relu*", "--device", "web:wasm")
    assert done.returncode == 3 and "npm install onnxruntime-web" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, browsers are found off the PATH")
def test_a_missing_browser_names_its_command(plugins, tmp_path, monkeypatch):
    install(tmp_path / "app", "1.0.0")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingDeviceError, match=r"(?s)no Chrome.*apt install chromium"):
        open_device("web:wasm", plugins.backends, options={"library": "app"})


@pytest.mark.skipif(sys.platform == "win32", reason="it runs a shell script")
def test_a_browser_that_does_not_start_is_quoted(plugins, tmp_path):
    install(tmp_path, "1.0.0")
    (browser := tmp_path / "browser").write_text("#!/bin/sh\necho libnss3 is missing\n")
    browser.chmod(0o755)
    with pytest.raises(MissingDeviceError, match="without opening the page: libnss3 is missing"):
        open_device("web:wasm", plugins.backends, options={"browser": "./browser"})


@pytest.mark.parametrize(
    ("option", "message"),
    [({"browsr": "firefox"}, 'did you mean "browser"'), ({"preferredLayout": "x"}, "NCHW, NHWC")],
)
def test_a_bad_option_is_refused(plugins, option, message):
    with pytest.raises(InputError, match=message):
        open_device("web:webgpu", plugins.backends, options=option)
