import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.conftest import ROOT
from tests.core.graphs import write
from tests.validation.cases import FAULTY, relu


@pytest.fixture
def run_pytest(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-p", "nnconv.pytest_plugin", *arguments]
        alone = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run(
            [*command, "--junitxml=out.xml"],
            cwd=tmp_path,
            env=os.environ | alone,
            capture_output=True,
            text=True,
            check=False,
        )
        tests = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
        ends = {x.get("name"): [y.tag for y in x if y.tag != "properties"] for x in tests}
        return {name: tags[0] if tags else "passed" for name, tags in ends.items()}, done.stdout

    return run


def test_its_report_does_not_replace_a_fixture(tmp_path):
    before = write(tmp_path / "a.json", relu("a")).read_bytes()
    command = [sys.executable, "-m", "pytest", "-p", "nnconv.pytest_plugin", "--nnconv"]
    alone = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [*command, "--junitxml", "a.json"], cwd=tmp_path, env=os.environ | alone, check=False
    )
    assert (done.returncode, (tmp_path / "a.json").read_bytes()) == (4, before)


def test_it_is_free_when_unused(run_pytest, tmp_path):
    write(tmp_path / "a.json", relu("a"))
    (tmp_path / "test_own.py").write_text(
        "import sys\ndef test_own(): assert not {'numpy', 'onnx', 'msgspec'} & sys.modules.keys()"
    )
    assert run_pytest()[0] == {"test_own": "passed"}


def test_each_case_and_device_is_a_test(run_pytest, tmp_path):
    wrong = {"expected": (0, 3)}
    cases = [relu("dies", "segfault"), relu("a\0"), relu("b", **wrong), relu("b", **wrong)]
    write(tmp_path / "a.json", cases)
    (tmp_path / "broken.json").write_text('{"graph": ')
    known = {"faulty:cpu": {"files": {"a.json": {"b #2": {"status": "fail", "ceiling": 1}}}}}
    write(tmp_path / "known.json", {"format": "nnconv-baseline", "version": 1, "devices": known})
    ends, output = run_pytest(
        *("--nnconv-device=faulty:cpu", "--nnconv-device=faulty:absent", "--nnconv-skip-missing"),
        *(f"--nnconv-plugin={FAULTY}", "--nnconv-baseline=known.json"),
        "--continue-on-collection-errors",
    )
    assert {name: end for name, end in ends.items() if "absent" not in name} == {
        "broken.json": "error",
        "dies[faulty:cpu]": "failure",
        "a\\x00[faulty:cpu]": "passed",
        "b[faulty:cpu]": "failure",
        "b #2[faulty:cpu]": "skipped",
    }
    assert "got 2.0, expected 3.0" in output
    assert "4 skipped, 1 xfailed" in output


def test_xdist_spreads_the_cases_over_other_checkouts(run_pytest, tmp_path, tmp_path_factory):
    write(tmp_path / "fixtures/a.json", [relu(f"case {i}") for i in range(6)])
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --nnconv\ntestpaths = fixtures\n")
    # With chdir, xdist treats a local gateway as it does one over ssh.
    copies = [tmp_path_factory.mktemp("remote") for _ in range(2)]
    for copy in copies:
        shutil.copytree(tmp_path, copy, dirs_exist_ok=True)
    gateways = [f"--tx=popen//python={sys.executable}//chdir={copy}" for copy in copies]
    ends, output = run_pytest("-p", "xdist.plugin", "-v", "--dist=load", *gateways)
    assert ends == {f"case {i}[cpu]": "passed" for i in range(6)}
    assert all(f"[gw{i}] [" in output for i in range(2))


def test_an_option_reaches_the_runtime_and_the_report(run_pytest, tmp_path, monkeypatch):
    monkeypatch.setenv("REMOTE_LOG", str(log := tmp_path / "log"))
    write(tmp_path / "a.json", relu("a"))
    plugin = f"--nnconv-plugin={FAULTY.with_name('remote_backend.py')}"
    ends, _ = run_pytest("a.json", plugin, "--nnconv-device=remote:chip", "--nnconv-option=k=v")
    assert ends == {"a[remote:chip]": "passed"}
    assert log.read_text().splitlines() == ["open None {'k': 'v'}", "load", "unload", "close"]
    assert 'name="option.k" value="v"' in (tmp_path / "out.xml").read_text()
