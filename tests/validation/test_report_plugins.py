import csv

import pytest
from typer.testing import CliRunner

import nnconv
from nnconv.cli import build_app
from tests.conftest import ROOT
from tests.core.graphs import write
from tests.validation.cases import relu


def test_the_example_writes_its_report_beside_a_built_in_one(tmp_path):
    source, table = write(tmp_path / "a.json", relu("=1+1")), tmp_path / "r.csv"
    plugin = f"--plugin={ROOT / 'examples/plugins/csv_report.py'}"
    reports = [f"--report=csv={table}", f"--report=junit={tmp_path / 'r.xml'}"]
    done = CliRunner().invoke(build_app(), ["validate", str(source), "--jobs=1", plugin, *reports])
    assert done.exit_code == 0, done.exception
    (row,) = csv.DictReader(table.read_text().splitlines())
    assert (row["case"], row["device"], row["status"]) == ("'=1+1", "ort:cpu", "pass")
    assert "<testsuites" in (tmp_path / "r.xml").read_text()


def test_an_unknown_report_is_refused(tmp_path):
    with pytest.raises(nnconv.InputError, match=r'unknown report "csv"\n.*json, junit'):
        nnconv.validate(write(tmp_path / "a.json", relu("a")), reports={"csv": tmp_path / "r.csv"})


@pytest.mark.parametrize("body", ["1 / 0", "None"])
def test_a_report_that_fails_is_named_and_leaves_no_file(tmp_path, body):
    (plugin := tmp_path / "bad.py").write_text(
        "from nnconv.plugins.api import ReportFormat\n"
        f"REPORTS = [ReportFormat('bad', lambda report: {body})]"
    )
    source, settings = write(tmp_path / "a.json", relu("a")), nnconv.Settings(plugins=[plugin])
    with pytest.raises(nnconv.PluginError, match='the report "bad" failed'):
        nnconv.validate(source, settings=settings, jobs=1, reports={"bad": tmp_path / "r.txt"})
    assert not (tmp_path / "r.txt").exists()
