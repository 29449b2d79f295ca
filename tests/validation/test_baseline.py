import json
import math
import shutil
from pathlib import Path

import pytest

import nnconv
from nnconv.validators.baseline.file import Baseline
from nnconv.validators.results import Latency
from tests.core.graphs import graph, step, tensor, write
from tests.validation.cases import WITH_FAULTY, relu
from tests.validation.results import report, result


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "known.json"


def update(path, *results, whole_files=True, latency=False):
    baseline = Baseline(path, may_be_new=True)
    baseline.update(report(*results), whole_files=whole_files, latency=latency)
    path.write_text(baseline.text())
    return json.loads(path.read_text())["devices"]


def two_outputs(a, b):
    """Both are 1. These are what the fixture expects."""
    case = graph({"x": tensor([1], [1])}, step("abs", "a", "x"), step("relu", "b", "x"))
    del case["outputs"]
    case["expectedOutputs"] = {"a": tensor([len(a)], a), "b": tensor([len(b)], b)}
    tolerance = {"metricType": "ATOL", "value": 0.001}
    return write(Path("two.json"), {"name": "two", "graph": case, "tolerance": tolerance})


def standing(fixture, path, **options):
    return nnconv.validate(fixture, baseline=path, jobs=1, runs=0, **options).results[0].baseline


@pytest.mark.parametrize(
    ("before", "now", "expected"),
    [
        (([9], [1]), ([9], [2]), "worse"),
        (([9], [1]), ([1], [2]), "worse"),
        (([9], [2]), ([9], [3]), "worse"),
        (([9], [2]), ([9], [2]), "known"),
        (([9], [2]), ([1], [2]), "known"),
    ],
)
def test_each_output_has_its_own_standing(path, before, now, expected):
    assert standing(two_outputs(*before), path, update_baseline=True) == "known"
    assert standing(two_outputs(*now), path) == expected


def test_a_baseline_of_version_1_still_holds(path):
    shutil.copy(Path(__file__).with_name("stored") / "baseline-1.json", path)
    assert standing(two_outputs([9], [1]), path) == "known"
    assert standing(two_outputs([10], [1]), path) == "worse"
    with pytest.warns(UserWarning, match="does not say which outputs"):
        assert standing(two_outputs([9], [2]), path) == "known"
    before = json.loads(path.read_text())["devices"]
    standing(two_outputs([9], [1]), path, update_baseline=True)
    assert json.loads(path.read_text())["devices"]["sim:fp16"] == before["sim:fp16"]
    assert standing(two_outputs([9], [2]), path) == "worse"


def test_an_update_keeps_what_another_run_wrote_meanwhile(path):
    def other_run(*_):
        update(path, result("other", "crash"))

    standing(two_outputs([9], [1]), path, update_baseline=True, progress=other_run)
    assert [*json.loads(path.read_text())["devices"]["ort:cpu"]["files"]] == ["f.json", "two.json"]


def test_an_update_leaves_other_entries_as_they_are(path):
    update(path, result("caf\udce9", "fail", distance=30.0))
    before = path.read_text()
    update(path, result("b", "pass"), whole_files=False)
    assert path.read_text() == before


@pytest.mark.parametrize(
    ("before", "now", "standing"),
    [
        (result("a", "fail", distance=30.0), result("a", "fail", distance=30.0), "known"),
        (result("a", "fail", distance=math.pi), result("a", "fail", distance=math.pi), "known"),
        (result("a", "fail", distance=30.0), result("a", "fail", distance=31.0), "worse"),
        (result("a", "fail", distance=30.0), result("a", "fail", distance=None), "worse"),
        (result("a", "fail", distance=30.0), result("a", "fail"), "worse"),
        (
            result("a", "fail", distance=None),
            result("a", "fail", distance=None, outside=2),
            "worse",
        ),
        (result("a", "fail", distance=30.0), result("a", "crash"), "worse"),
        (result("a", "crash"), result("a", "fail", distance=1.0), "worse"),
        (result("a", "crash"), result("a", "unsupported"), "known"),
        (result("a", "crash"), result("a", "pass"), "fixed"),
        (result("a", "crash"), result("a", "skipped"), None),
        (result("a", "crash"), result("b", "crash"), "new"),
        (result("a", "crash"), result("a", "crash", device="ort:webgpu"), "new"),
        (result("a", "crash"), result("a", "crash", labels=("compile-only",)), "new"),
    ],
)
def test_standings(path, before, now, standing):
    update(path, before)
    Baseline(path).judge(now)
    assert (now.baseline, now.fails) == (standing, standing in ("new", "worse"))


def test_an_update_changes_only_what_ran(path):
    update(path, result("a", "crash"), result("b", "crash"), result("a", "crash", device="x:y"))
    path.write_text(path.read_text().replace('"crash"', '"crash", "note": "driver fault"'))
    noted = {"status": "error", "note": "driver fault"}
    devices = update(path, result("a", "error"), whole_files=False)
    assert devices["ort:cpu"]["files"]["f.json"] == {"a": noted, "b": noted | {"status": "crash"}}
    assert update(path, result("a", "skipped"), result("c")).keys() == {"ort:cpu", "x:y"}
    assert update(path, result("a")).keys() == {"x:y"}


def test_cases_of_one_name_are_kept_apart_one_to_a_line(path):
    update(path, result("a"), result("a", "fail", distance=3.0))
    assert '"a #2": {"status": "fail", "ceiling": 3}' in map(
        str.strip, path.read_text().split("\n")
    )


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "malformed JSON|empty"),
        ("[1]", "not a baseline"),
        ('{"format": "nnconv-baseline", "version": 3}', "version 3"),
        ('{"format": "nnconv-baseline", "version": 1, "devices": {"d": {"file": 1}}}', "file"),
    ],
)
def test_a_corrupt_baseline_is_refused_and_kept(path, content, said):
    path.write_text(content)
    with pytest.raises(nnconv.InputError, match=said):
        nnconv.validate(baseline=path, update_baseline=True, progress=pytest.fail)
    assert path.read_text() == content


def test_latency_limits_allow_for_noise_and_need_the_same_machine(path):
    timed = [result(str(ms), latency_ms=Latency(ms, ms, 5)) for ms in (0.01, 10.0)]
    update(path, *timed, latency=True)
    limits = Baseline(path).latency_limits(report(*timed), 1.5)
    assert [limit for _, limit in limits] == pytest.approx([0.06, 15])
    with pytest.warns(UserWarning, match="not gated"):
        assert not Baseline(path).latency_limits(report(*timed, jobs=4), 1.5)


def test_a_gated_run_from_another_folder(path, monkeypatch):
    write(path.parent / "in/a.json", [relu("wrong", expected=(0, 3)), relu("timed", "slow")])
    options = {"devices": "faulty:cpu", "settings": WITH_FAULTY, "baseline": path, "runs": 1}
    monkeypatch.setenv("FAULTY_DELAY", "0")
    assert nnconv.validate("in", update_baseline=True, max_slowdown=2, **options).ok
    monkeypatch.chdir("in")
    monkeypatch.setenv("FAULTY_DELAY", "0.2")
    gated = nnconv.validate("a.json", max_slowdown=2, **options)
    assert [(x.baseline, x.fails) for x in gated.results] == [("known", False), ("slower", True)]
