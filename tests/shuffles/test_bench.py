"""nnconv bench, and the bundled shuffle fixtures."""

import json
from pathlib import Path

import pytest

import nnconv
from nnconv.validators.measurements import Ratio
from nnconv.validators.reports import timings
from nnconv.validators.results import DeviceUsed, Latency, LiteralModel, Report, Result
from scripts.make_shuffle_fixtures import FOLDER, write_all
from tests.core.graphs import graph, step, tensor, write


def test_the_fixtures_are_what_the_script_writes(tmp_path):
    written = {path.name: path.read_text() for path in write_all(tmp_path)}
    assert written == {path.name: path.read_text() for path in Path(FOLDER).iterdir()}


def test_the_command_checks_then_times(cli, tmp_path):
    calls = [f"testSet_6x6x8_g{g}.test_ConcatGatherUnsorted()" for g in (2, 4)]
    write(tmp_path / "suite.json", {"TestCases": [{"Code": code} for code in calls]})
    wrong = graph({"x": tensor([1], [1])}, step("relu", "y", "x"))
    write(tmp_path / "wrong.json", wrong | {"expectedOutputs": {"y": tensor([1], [2])}})

    done = cli("bench", "suite.json", "wrong.json", "--seconds", "0.01", "--json", "times.json")
    assert done.returncode == 1
    assert "G=2" in done.stdout and "FAIL wrong.json" in done.stdout
    *shuffles, failed = json.loads((tmp_path / "times.json").read_text())["results"]
    assert [x["status"] for x in shuffles] == ["pass", "pass"]
    assert all(x["latency_ms"]["runs"] and x["literal"]["latency_ms"]["runs"] for x in shuffles)
    assert (failed["status"], failed["latency_ms"], failed["literal"]) == ("fail", None, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devices": "sim:fp16"}, "is a simulation"),
        ({"seconds": 0}, "--seconds"),
        ({"threads": -1}, "--threads"),
    ],
)
def test_bad_usage(options, message):
    with pytest.raises(nnconv.InputError, match=message):
        nnconv.bench(FOLDER, **options)


def timed(case, own, literal):
    other = LiteralModel("pass", None, Latency(literal, literal, 9)) if literal else None
    return Result(
        file="s.json",
        case=case,
        device="ort:cpu",
        status="pass",
        latency_ms=Latency(own, own, 9),
        speed_up=literal and Ratio(literal / own, literal / own / 2, literal / own * 2),
        literal=other or LiteralModel("unsupported", "no kernel\x1b", None),
    )


def test_the_table_marks_the_fastest_variant_of_each_group_count():
    results = [
        timed("Aa_4x4x8_g2", 1, 8),
        timed("Bb_4x4x8_g2", 2, 4),
        timed("Aa_4x4x8_g4", 3, 3),
        timed("Bb_4x4x8_g4", 1, 9),
        timed("net\x1b", 2, None),
    ]
    device = DeviceUsed(name="ort:cpu", kind="hardware")
    text = timings.render(Report(nnconv="1", devices=[device], results=results))
    rows = [line.split() for line in text.splitlines()]
    assert rows[3:11] == [
        ["literal", "G=2", "G=4"],
        ["Aa", "8.000", "3.000*"],
        ["Bb", "4.000*", "9.000"],
        ["optimised", "G=2", "G=4"],
        ["Aa", "1.000*", "3.000"],
        ["Bb", "2.000", "1.000*"],
        ["speed-up,", "geometric", "mean", "4.00x", "3.00x"],
        ["95%", "interval", "2.45-6.53", "1.84-4.90"],
    ]
    assert "was not timed (unsupported)" in text and "\x1b" not in text
