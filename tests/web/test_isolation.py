"""A browser reaches only its own server, costs one case when it fails, and is never left behind."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

from nnconv.plugins.backends.web.installed import find_browser
from nnconv.plugins.backends.web.server import Server
from nnconv.plugins.backends.web.tab import BrowserError, PageError, Tab
from tests.conftest import ROOT
from tests.devices.models import parse

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="processes are found in /proc")

ABS = parse("(float[2] x) => (float[2] y) { y = Abs(x) }")


def processes_in(folder):
    """The command line of each process that works in this folder, or has a profile there."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (process / "cmdline").read_text(errors="replace")
            if str(folder) in command or str(folder) in str((process / "cwd").readlink()):
                found[int(process.name)] = command
    return found


def assert_soon_empty(folder):
    deadline = time.monotonic() + 30
    while (processes_in(folder) or [*folder.iterdir()]) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not processes_in(folder) and not [*folder.iterdir()]


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """Where the profiles of this test's browsers go."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder


def test_no_browser_is_left_after_sigkill(library, temporary):
    program = f"""
from nnconv.plugins.backends.web.driver import open_device
device = open_device("wasm", {{"library": {str(library)!r}}})
print("open", flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT, **pipes) as owner:
        assert owner.stdout.readline() == b"open\n"
        assert len(processes_in(temporary)) > 2
        owner.kill()
    assert_soon_empty(temporary)


def test_a_crashed_tab_costs_one_call(open_web, temporary):
    with open_web("web:wasm") as device:
        session, inputs = device.load(ABS.SerializeToString()), {"x": np.float32([-1, 2])}
        tabs = [pid for pid, x in processes_in(temporary).items() if "--type=renderer" in x]
        if not tabs:
            pytest.skip("only Chromium's tabs are recognised")
        for pid in tabs:
            os.kill(pid, signal.SIGKILL)
        with pytest.raises(BrowserError, match="crashed"):
            session.run(inputs)
        assert session.run(inputs)["y"].tolist() == [1, 2]
    assert_soon_empty(temporary)


def test_the_page_reaches_no_other_server(library, tmp_path):
    script = tmp_path / "fetching.js"
    script.write_text(
        "export const get = async ({ url }) => (await fetch(url, { mode: 'no-cors' })).type;"
    )
    files = {script.name: script}
    with closing(Server(files)) as other, closing(Tab(find_browser(None), files)) as tab:
        assert tab.call(script.name, "get", url=script.name) == "basic"
        with pytest.raises(PageError, match="fetch"):
            tab.call(script.name, "get", url=other.url + script.name)
