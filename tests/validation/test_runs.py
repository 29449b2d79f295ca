"""Whole runs, in real worker processes."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import nnconv
from nnconv.validators.cases.search import find_fixtures
from tests.core.graphs import write
from tests.validation.cases import FAULTY, WITH_FAULTY, relu, statuses

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def validate(path, **options):
    return nnconv.validate(path, **{"settings": WITH_FAULTY, "jobs": 1} | options)


def test_each_fault_costs_one_case(tmp_path):
    faults = ["segfault", "x", "hang", "x", "lose", "x", "refuse"]
    path = write(tmp_path / "faults.json", [relu(name, name) for name in faults])
    report = validate(path, devices="faulty:gpu", timeout=3)
    assert statuses(report) == ["crash", "pass", "timeout", "pass", "error", "pass", "unsupported"]
    assert "kernel: giving up" in report.results[0].message
    assert all("software" in result.labels for result in report.results)
    assert report.exit_status == 1


def test_one_file_is_shared_among_jobs_and_each_case_runs_once(tmp_path):
    path = write(tmp_path / "slow.json", [relu(f"case {i}", "slow") for i in range(5)])
    fractions = []
    report = validate(
        path, devices="faulty:cpu", jobs=2, runs=0, progress=lambda x, _: fractions.append(x)
    )
    assert [result.case for result in report.results] == [f"case {i}" for i in range(5)]
    assert ["shared" in result.labels for result in report.results[:3]] == [False, True, True]
    assert fractions == pytest.approx([0.2, 0.4, 0.6, 0.8, 1])


def test_a_folder_has_fixtures_broken_fixtures_and_other_files(tmp_path):
    bad = relu("bad")
    bad["graph"]["operators"][0]["name"] = "nonsense"
    write(tmp_path / "a/good.json", [bad, relu("good")])
    write(tmp_path / "package.json", {"name": "something else"})
    (tmp_path / "broken.json").write_text('{"graph": ')
    (tmp_path / "notes.md").write_text("notes")
    report = validate(tmp_path, devices=["cpu", "ort:cpu"])
    assert statuses(report) == ["error", "pass", "error"]
    assert "malformed JSON" in report.results[2].message
    assert [Path(name).name for name in report.ignored] == ["notes.md", "package.json"]
    assert report.exit_status == 1


@posix_only
def test_the_search_finds_each_thing_once(tmp_path):
    for name in ("a.json", ".git/b.json", "node_modules/c.json", "m/model.json", "m/inputs.npz"):
        write(tmp_path / name, {})
    (tmp_path / "loop").symlink_to(tmp_path)
    found = find_fixtures([tmp_path, tmp_path / "a.json"])
    assert [(x.path.name, x.named) for x in found] == [("a.json", True), ("m", False)]


def test_a_bundled_fixture_is_found_by_its_name_in_a_report():
    (found,) = find_fixtures([Path("bundled:labels.json")])
    assert (found.name, found.path.is_file()) == ("bundled:labels.json", True)


def test_missing_devices_are_skipped_only_on_request(tmp_path):
    path = write(tmp_path / "a.json", relu("a", "refuse"))
    devices = ["faulty:absent", "faulty:fatal", "faulty:cpu"]
    report = validate(path, devices=devices, skip_missing=True, allow_unsupported=True)
    assert (statuses(report), report.ok) == (["skipped", "skipped", "unsupported"], True)
    assert "ended with status 7" in report.results[1].message


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["good.json", "--device", "cpu", "--device", "sim:fp16"], 0, "sim:fp16 (simulation)"),
        (["good.json", "--device", "sim:fp16", "--strict"], 1, "only at float16"),
        (["good.json", "-k", "nothing"], 1, "no case ran"),
        (["good.json", "other.json"], 2, "error: other.json: this is not a graph"),
        (["good.json", "--shape", "typo=1"], 2, 'no input or dimension is named "typo"'),
        (["good.json", "--device", "faulty:absent", "--plugin", FAULTY], 3, "plug it in"),
    ],
)
def test_exit_statuses(cli, tmp_path, arguments, status, said):
    inexact = relu("good", expected=(0, 200.01))
    inexact["graph"]["inputs"]["x"]["data"] = [-1, 200.01]
    write(tmp_path / "good.json", inexact)
    write(tmp_path / "other.json", {"name": "something else"})
    done = cli("validate", "--jobs", 1, *arguments)
    assert done.returncode == status
    assert said in done.stdout + done.stderr
    assert "Traceback" not in done.stderr and "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"paths": "absent.json"}, "no such file"),
        ({"jobs": 0}, "--jobs"),
        ({"runs": -1}, "--runs"),
        ({"timeout": float("nan")}, "--timeout"),
        ({"update_baseline": True}, "needs --baseline"),
        ({"json": "a.json"}, "one of the sources"),
        ({"json": "r", "html": "r"}, "two options name this file"),
        ({"junit": "a.json/r.xml"}, "cannot write it"),
    ],
)
def test_bad_usage_is_refused_before_the_run(tmp_path, monkeypatch, options, said):
    monkeypatch.chdir(tmp_path)
    before = write(tmp_path / "a.json", relu("a")).read_bytes()
    with pytest.raises(nnconv.NnconvError, match=said):
        nnconv.validate(**{"paths": "a.json", "progress": pytest.fail} | options)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.usefixtures("cli")
def test_a_script_needs_no_main_guard(tmp_path):
    write(tmp_path / "a.json", relu("a"))
    # The thread rules out a fork, so this is what Windows and macOS do.
    (tmp_path / "script.py").write_text(
        "import threading, nnconv\n"
        "threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
        "open('started', 'x').close()\n"
        "print(nnconv.validate('a.json').ok)\n"
    )
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path).strip() == b"True"


@posix_only
@pytest.mark.usefixtures("cli")
def test_ctrl_c_stops_the_workers_and_reports_what_has_finished(tmp_path):
    write(tmp_path / "a.json", [relu("first"), relu("second", "hang"), relu("third")])
    mark = tmp_path / "mark"
    arguments = ["a.json", "--device=faulty:cpu", f"--plugin={FAULTY}", "--json=r.json"]
    with subprocess.Popen(
        [sys.executable, "-m", "nnconv", "validate", "--jobs=1", *arguments],
        cwd=tmp_path,
        env=os.environ | {"FAULTY_HANG_MARK": str(mark)},
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (mark.exists() and mark.read_text()):
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        assert b"INTERRUPTED: 1 result" in process.communicate()[0]
    report = json.loads((tmp_path / "r.json").read_text())
    assert (process.returncode, report["interrupted"]) == (130, True)
    assert [result["case"] for result in report["results"]] == ["first"]
    with pytest.raises(ProcessLookupError):
        os.kill(int(mark.read_text()), 0)


def test_a_report_on_stdout_has_it_to_itself(cli):
    done = cli("validate", "bundled:labels.json", "--runs", "0", "--json", "-")
    assert json.loads(done.stdout)["format"] == "nnconv-report"
    assert "OK: " in done.stderr
