import json
import shutil
import subprocess
from html import unescape
from html.parser import HTMLParser
from importlib import import_module
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt

from nnconv.validators.reports import html, junit, markdown, terminal
from nnconv.validators.reports import json as json_report
from nnconv.validators.results import CAVEATS, LABELS, Latency
from tests.conftest import ROOT
from tests.validation.results import report, result

NAME = "<img src=x onerror='document.title=1'> \"&amp; | [a](b) **c** `d` @e \0\x1b[31m\n\ud800 😀"
SHOWN = NAME.replace("\0\x1b[31m\n\ud800", r"\x00\x1b[31m\n\ud800")
TIMED = {"latency_ms": Latency(0.02, 30, 20), "compile_ms": 1.0, "first_run_ms": 0.5}
REPORT = report(
    result("first", operators=("relu",), **TIMED),
    result(NAME, "fail", distance=None, file=NAME, message=NAME, operators=(NAME,), **TIMED),
    result("first", "crash", device="ort:webgpu", message="it died"),
    result("last", "fail", distance=3.0, index=1, baseline="known", fails=False),
    ignored=[NAME],
)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.mark.parametrize("module", [html, junit, markdown, terminal, json_report])
def test_every_report_is_plain_text_even_when_empty(module):
    for text in (module.render(REPORT), module.render(report(exit_status=1))):
        assert text.replace("\n", "").isprintable()


def test_json_keeps_names_exactly_and_fits_the_documented_schema():
    content = json.loads(json_report.render(REPORT))
    assert (content["format"], content["version"]) == ("nnconv-report", 1)
    assert content["results"][1]["case"] == NAME
    assert content["results"][0]["latency_ms"] == {"median": 0.02, "p95": 30, "runs": 20}
    schema = json.loads((ROOT / "docs/report.schema.json").read_text())
    current = json.loads(json.dumps(json_report.schema()))
    assert schema == current, "python -m nnconv.validators.reports.json prints it"
    jsonschema.validate(content, schema)


def test_junit():
    root = ElementTree.fromstring(junit.render(REPORT))
    assert [root.get(x) for x in ("tests", "failures", "errors", "skipped")] == [*"4111"]
    assert root.find(".//failure/..").get("name") == f"{SHOWN} [ort:cpu]"
    assert "known failure" in root.find(".//skipped").get("message")


def test_junit_is_red_when_nothing_ran():
    assert ElementTree.fromstring(junit.render(report(exit_status=1))).get("errors") == "1"


def test_markdown_shows_names_as_text():
    page = Page(MarkdownIt().enable("table").render(markdown.render(REPORT)))
    assert SHOWN in page.texts
    assert not page.tags & {"img", "a", "strong"}


def test_the_terminal_has_a_column_for_each_device():
    heading, first, *_ = terminal.render(REPORT).splitlines()
    assert heading.split() == ["file", "ort:cpu", "median", "ort:webgpu"]
    assert " ".join(first.split()) == "f.json 1 pass, 1 fail 0.020 ms 1 crash"
    assert f"IGNORED {SHOWN}" in terminal.render(REPORT, verbose=True)


def test_a_run_that_passes_prints_its_table_and_one_line():
    passed = report(result(labels=("reference", "shared"), rule="operators"))
    assert terminal.render(passed).splitlines()[2:] == ["", "OK: 1 result in 0.0 s"]
    for routine in ("computing in", "NumPy reference", "shared the machine", "had no tolerance"):
        assert routine in terminal.render(passed, verbose=True)


@pytest.mark.parametrize("label", sorted(LABELS.keys() - {"reference", "against", "shared"}))
def test_a_label_that_limits_a_pass_always_shows(label):
    passed = report(result(), result("other", "pass-fp16", labels=(label,), fails=False))
    assert terminal.render(passed).endswith(f"; 1 pass-fp16, 1 {CAVEATS[label]}\n")
    assert LABELS[label] in terminal.render(report(result(labels=(label,)), exit_status=1))


def test_html_shows_names_as_text_and_loads_nothing():
    page = Page(html.render(REPORT))
    assert SHOWN in page.texts
    assert not page.tags & {"img", "link", "iframe"}


_USE_THE_FILTERS = """<script>
const seen = [document.title];
const note = () => seen.push(cases.filter((x) => x.element.offsetParent).length);
const choose = (name, value) => {
  form.reset();
  fields[name].value = value;
  fields[name].dispatchEvent(new Event("input", {bubbles: true}));
  note();
};
note();
choose("status", "failing"); choose("status", "crash");
choose("device", "ort:cpu"); choose("text", "DIED");
for (const cell of document.querySelectorAll("td button")) { cell.click(); note(); }
document.body.textContent = "SEEN" + JSON.stringify(seen) + "SEEN";
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_filters_work_in_a_browser(tmp_path):
    page = tmp_path / "report.html"
    page.write_text(html.render(REPORT) + _USE_THE_FILTERS, encoding="utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    title, *counts = json.loads(unescape(dom.split("SEEN")[1]))
    assert title.startswith("nnconv: FAILED")
    assert counts == [4, 2, 1, 3, 1, 1, 1, 1, 1]


@pytest.mark.parametrize("kind", ["terminal", "markdown", "html", "junit", "timings"])
def test_a_pass_names_the_outputs_that_it_left_unchecked(kind):
    partial = result(labels=("not-compared", "tuned"), message="nothing gives the output mask")
    text = import_module(f"nnconv.validators.reports.{kind}").render(report(partial))
    assert "nothing gives the output mask" in text
    assert ("tuned" if kind == "junit" else "tuning file") in text
