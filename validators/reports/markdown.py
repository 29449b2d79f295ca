"""`--markdown`: a summary for a CI page or a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from nnconv.converter.errors import printable
from nnconv.validators.options import METRICS
from nnconv.validators.reports import summary
from nnconv.validators.results import Report, Result, metric_text

# GitHub refuses a job summary of over 1 MB.
_MOST_LISTED, _LONGEST_TEXT = 100, 600


def render(report: Report) -> str:
    fixed = [result for result in report.results if result.baseline == "fixed"]
    sections = [
        [f"## nnconv validate: {summary.conclusion(report)}"],
        _table(["Device", "Results", "Median latency", "Ran on"], _devices(report)),
        _notes(report),
        *_listing("Failures", report.failures),
        *_metrics([result for result in report.results if result.gated and result.metrics]),
        *_listing("Partly on the CPU", [x for x in report.results if x.fallback and not x.fails]),
        *_listing("Known failures that now pass", fixed),
        *_listing("Outputs left unchecked", [*filter(summary.is_partly_checked, report.results)]),
        ["<details><summary>Results by file</summary>"],
        _table(["File", *(_text(summary.heading(x)) for x in report.devices)], _files(report)),
        ["</details>"],
    ]
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def _devices(report: Report) -> Iterator[list[str]]:
    for device in report.devices:
        results = report.on(device.name)
        yield [
            _text(summary.heading(device)),
            summary.tally(results),
            summary.typical_latency(results),
            _text(summary.description(device)),
        ]


def _notes(report: Report) -> Iterator[str]:
    for device in report.devices:
        for note in summary.notes(report.on(device.name)):
            yield f"- {_text(device.name)}: {note}"


def _listing(title: str, results: Sequence[Result]) -> Iterator[Iterable[str]]:
    if not results:
        return
    yield [f"### {title}"]
    rows = (
        [
            summary.verdict(result),
            *map(_text, (result.device, result.file, result.case)),
            "<br>".join(map(_text, summary.details(result)[:5])),
        ]
        for result in results[:_MOST_LISTED]
    )
    yield _table(["Status", "Device", "File", "Case", "Details"], rows)
    if len(results) > _MOST_LISTED:
        yield [f"And {len(results) - _MOST_LISTED:,} more."]


def _metrics(results: Sequence[Result]) -> Iterator[Iterable[str]]:
    names = [x for x in METRICS if any(x in y for each in results for y in each.metrics.values())]
    rows = [
        [
            summary.verdict(result),
            *map(_text, (result.device, result.case, output)),
            f"{result.samples:,}",
            *(metric_text(name, values[name]) if name in values else "" for name in names),
            _text(result.worst_samples.get(output, "")),
        ]
        for result in results
        for output, values in result.metrics.items()
    ]
    if rows:
        yield ["### Metrics"]
        headings = ["Status", "Device", "Case", "Output", "Samples", *names, "Worst sample"]
        yield _table(headings, rows[:_MOST_LISTED])
    if len(rows) > _MOST_LISTED:
        yield [f"And {len(rows) - _MOST_LISTED:,} more."]


def _files(report: Report) -> Iterator[list[str]]:
    for file, cells in summary.by_file(report).items():
        yield [_text(file), *map(summary.tally, cells)]


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    for row in (headings, ["---"] * len(headings), *rows):
        yield f"| {' | '.join(row)} |"


def _text(text: str) -> str:
    """Text as itself: never markup, a link, a mention or an emoji code."""
    text = printable(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}...")
    # Pages link addresses and mentions even where they are escaped, but not inside <code>.
    escaped = re.sub(r"[\\`*_\[\]<>&|~$!]", lambda match: f"&#{ord(match[0])};", text)
    if re.search(r"://|www\.|@|#\d|:[\w+-]+:", text):
        return "<code>" + re.sub(r"[:.@]", lambda match: f"&#{ord(match[0])};", escaped) + "</code>"
    return escaped
