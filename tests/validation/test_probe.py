"""A device is tried when it is opened, and a run in which nothing ran does not say OK."""

from pathlib import Path

import pytest

import nnconv
from nnconv.converter.errors import MissingDeviceError
from nnconv.validators.reports import html, markdown, terminal, timings
from tests.core.graphs import write
from tests.validation.cases import FAULTY, relu, statuses

BACKEND = """
from dataclasses import replace
from nnconv.converter.errors import UnsupportedError
from nnconv.plugins.backend import Backend, Device
from nnconv.plugins.backends.ort import Ort

class Picky(Device):
    def __init__(self, name):
        self.name, self.real = name, Ort().open("cpu", threads=1)
        self.info = replace(self.real.info, name=f"picky:{name}")

    def load(self, model, *, optimize=True):
        if self.name == "lost":
            raise RuntimeError("the device is lost")
        if self.name == "refuses" or b"Relu" not in model:
            raise UnsupportedError("the driver has no compiler")
        return self.real.load(model)

class Pickies(Backend):
    name, devices = "picky", ("refuses", "lost", "relu")

    def open(self, device, **options):
        return Picky(device)

BACKENDS = [Pickies()]
"""
SETTINGS = nnconv.Settings(plugins=[FAULTY, Path("picky.py")])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("picky.py").write_text(BACKEND)
    write(Path("a.json"), relu("a"))
    write(Path("refused.json"), relu("a", "refuse"))


def validate(path, device, **options):
    return nnconv.validate(path, devices=device, settings=SETTINGS, jobs=1, runs=0, **options)


@pytest.mark.parametrize("compile_only", [False, True])
@pytest.mark.parametrize(("device", "said"), [("refuses", "no compiler"), ("lost", "is lost")])
def test_a_device_that_takes_no_model_is_broken(device, said, compile_only):
    with pytest.raises(MissingDeviceError, match=f"picky:{device} is broken.*{said}"):
        validate("a.json", f"picky:{device}", allow_unsupported=True, compile_only=compile_only)


def test_all_devices_includes_a_broken_one(monkeypatch):
    monkeypatch.delenv("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", raising=False)  # slow to open
    with pytest.raises(MissingDeviceError, match="picky:refuses is broken"):
        validate("a.json", "all")


def test_the_other_commands_probe_too():
    options = {"device": "picky:refuses", "settings": SETTINGS}
    with pytest.raises(MissingDeviceError, match="is broken"):
        nnconv.compile("a.json", "a.blob", **options)
    with pytest.raises(MissingDeviceError, match="is broken"):
        nnconv.explain("a.json", **options)


def test_a_device_with_few_operators_is_not_broken():
    assert statuses(validate("a.json", "picky:relu")) == ["pass"]


@pytest.mark.parametrize(
    ("device", "options", "exit_status", "said"),
    [
        ("faulty:absent", {"skip_missing": True}, 0, "NOTHING RAN: all skipped"),
        ("picky:refuses", {"skip_missing": True}, 0, "NOTHING RAN: all skipped"),
        ("faulty:cpu", {"allow_unsupported": True}, 1, "FAILED: no case ran (1 unsupported)"),
        ("faulty:cpu", {"baseline": "b.json", "update_baseline": True}, 0, "NOTHING RAN: 1 unsup"),
        ("cpu", {"compile_only": True}, 0, "NOTHING RAN: 1 compiled"),
    ],
)
def test_a_run_in_which_nothing_ran_says_so(device, options, exit_status, said):
    report = validate("refused.json", device, **options)
    assert report.exit_status == exit_status
    for text in (view.render(report) for view in (terminal, markdown, html, timings)):
        assert said in text and "OK:" not in text
