"""`--junit`: a test suite for each device, and a test case for each result."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from nnconv.converter.errors import printable
from nnconv.validators.reports import summary
from nnconv.validators.results import PASSING, Report, Result, numbered, unique_name

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    root = Element("testsuites", name="nnconv", time=f"{report.seconds:.3f}")
    for device in report.devices:
        suite = SubElement(root, "testsuite", name=summary.heading(device))
        _add_properties(suite, {"device": summary.description(device)})
        results = report.on(device.name)
        for result, occurrence in numbered(results):
            _add_case(suite, result, occurrence)
        suite.set("time", f"{sum(map(_seconds, results)):.6f}")
        _add_counts(suite)
    if not report.ok and not report.failures:
        # Or an interrupted or empty run would show as green.
        suite = SubElement(root, "testsuite", name="nnconv")
        case = SubElement(suite, "testcase", classname="nnconv", name="run")
        SubElement(case, "error", message=summary.conclusion(report))
        _add_counts(suite)
    _add_counts(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _add_case(suite: Element, result: Result, occurrence: int) -> None:
    case = SubElement(
        suite,
        "testcase",
        classname=printable(result.file),
        name=f"{printable(unique_name(result.case, occurrence))} [{result.device}]",
        time=f"{_seconds(result):.6f}",
    )
    _add_properties(case, summary.properties(result))
    if kind := _outcome(result):
        lines = summary.details(result)
        message = ": ".join([summary.verdict(result), *lines[:1]])
        SubElement(case, kind, message=message, type=result.status).text = "\n".join(lines)
    elif summary.has_details(result):
        SubElement(case, "system-out").text = "\n".join(summary.details(result))


def _outcome(result: Result) -> str | None:
    if result.fails:
        return "error" if result.status in ("error", "crash", "timeout") else "failure"
    return None if result.status in PASSING else "skipped"


def _add_properties(parent: Element, values: Mapping[str, object]) -> None:
    properties = SubElement(parent, "properties")
    for name, value in values.items():
        SubElement(properties, "property", name=printable(name), value=printable(str(value)))


def _add_counts(element: Element) -> None:
    for name, tag in {"tests": "testcase", **_COUNTS}.items():
        element.set(name, str(len([*element.iter(tag)])))


def _seconds(result: Result) -> float:
    return ((result.compile_ms or 0) + (result.first_run_ms or 0)) / 1000
