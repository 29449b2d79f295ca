"""What the commands do with a device, seen from a plugin's backend."""

import json
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import nnconv
from nnconv.cli import build_app
from nnconv.validators.runner import worker_pool
from nnconv.validators.tuning.file import read_choices
from tests.core.graphs import write
from tests.validation.cases import relu, statuses

REMOTE = Path(__file__).with_name("remote_backend.py")
SETTINGS = nnconv.Settings(plugins=[REMOTE])
TUNE = nnconv.Settings(plugins=[REMOTE], tune=True)


@pytest.fixture(autouse=True)
def events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REMOTE_LOG", str(log := tmp_path / "log"))
    monkeypatch.delenv("NNCONV_TUNING_FILE", raising=False)
    write(tmp_path / "one.json", relu("one"))
    shuffle = {"variant": "ConcatGatherUnsorted", "shape": [9, 8, 12], "groups": 2}
    write(tmp_path / "shuffle.json", {"channelShuffle": shuffle})
    return lambda: log.read_text().splitlines()


def validate(path, device, **options):
    return nnconv.validate(path, devices=device, settings=SETTINGS, jobs=1, **options)


@pytest.mark.parametrize(
    "command",
    [
        "validate one.json",
        "bench one.json --seconds 0.01",
        "explain one.json",
        "compile one.json -o one.blob",
        "convert shuffle.json --tune",
        "devices",
    ],
)
def test_a_command_passes_on_the_platform_and_options_and_closes_all(command, events):
    given = ["--device=remote:chip", "--platform=v1", "--option=mode=a=b", f"--plugin={REMOTE}"]
    done = CliRunner().invoke(build_app(), [*command.split(), *given])
    assert done.exit_code == 0, done.exception
    assert "open v1 {'mode': 'a=b'}" in events()
    assert sum(event.startswith("open") for event in events()) == events().count("close")
    assert events().count("load") == events().count("unload") > 0


@pytest.mark.parametrize(
    "call",
    [
        lambda **given: nnconv.validate("one.json", jobs=1, **given),
        lambda **given: nnconv.convert("one.json", **given),
        lambda **given: nnconv.explain("one.json", **given),
    ],
)
def test_a_platform_that_no_device_has_is_refused(call):
    with pytest.raises(nnconv.InputError, match='unknown platform "v1" for ort:cpu'):
        call(platform="v1")


@pytest.mark.parametrize("given", [["--option=a"], ["--option=a=1", "--option=a=2"]])
def test_a_malformed_option_is_refused(given):
    error = CliRunner().invoke(build_app(), ["validate", "one.json", *given]).exception
    assert isinstance(error, nnconv.InputError) and "--option" in str(error)


def test_a_result_has_the_options_and_the_sessions_own_time():
    report = validate("one.json", "remote:chip", options={"mode": "fast"}, json="r.json")
    (result,) = json.loads(Path("r.json").read_text())["results"]
    assert result["options"] == {"mode": "fast", "fallback": "none"}
    assert result["latency_ms"]["median"] == 7
    assert report.devices[0].options == {"mode": "fast"}


def test_bench_and_tune_use_the_sessions_own_time():
    (result,) = nnconv.bench(
        "one.json", devices="remote:chip", settings=SETTINGS, seconds=0.01
    ).results
    assert result.latency_ms.median == result.literal.latency_ms.median == 7
    nnconv.convert("shuffle.json", device="remote:chip", settings=TUNE)
    (choice,) = read_choices(Path("nnconv-tuning.json"))["remote:chip"].values()
    assert {*choice.ms.values()} == {7}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not report memory use")
def test_a_worker_past_its_memory_limit_is_replaced_and_no_case_is_lost(tmp_path, events):
    report = validate(write(tmp_path / "two.json", [relu("a"), relu("b")]), "remote:leaky")
    assert statuses(report) == ["pass", "pass"]
    assert events() == ["open None {}", "load", "unload", "close"] * 2


def test_an_emulator_is_labelled_in_every_report_and_never_timed():
    files = {name: f"report.{name}" for name in ("json", "junit", "markdown", "html")}
    (result,) = validate("one.json", "remote:emulator", reports=files).results
    assert (result.labels, result.latency_ms, result.first_run_ms) == (("emulator",), None, None)
    assert '"labels": ["emulator"]' in Path(files.pop("json")).read_text()
    assert all("remote:emulator (emulator)" in Path(x).read_text() for x in files.values())
    compiled = nnconv.compile("one.json", "one.blob", device="remote:emulator", settings=SETTINGS)
    assert "emulator" in compiled.check.labels
    with pytest.raises(nnconv.InputError, match="no speed to measure"):
        nnconv.bench("one.json", devices="remote:emulator", settings=SETTINGS)
    with pytest.raises(nnconv.InputError, match="--tune cannot time"):
        nnconv.convert("shuffle.json", device="remote:emulator", settings=TUNE)


def test_all_devices_leaves_out_an_emulator(monkeypatch):
    """The built-in devices are slow to open, so only the plugin's are listed."""
    ask, names = worker_pool.WorkerPool.ask, ["remote:chip", "remote:emulator"]

    def ask_for_fewer(pool, request, workers):
        return (
            names if isinstance(request, worker_pool.ListDevices) else ask(pool, request, workers)
        )

    monkeypatch.setattr(worker_pool.WorkerPool, "ask", ask_for_fewer)
    assert [device.name for device in validate("one.json", "all").devices] == ["remote:chip"]
