"""The figures and wording that the reports share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Literal

from nnconv.converter.errors import printable, quoted
from nnconv.validators.results import (
    CAVEATS,
    JUDGED,
    LABELS,
    RULES,
    DeviceUsed,
    Report,
    Result,
    Standing,
    count_statuses,
    metric_text,
)

_MOST_NODES_LISTED = 10
_STANDINGS: dict[Standing, str] = {
    "known": "known failure",
    "new": "new failure",
    "worse": "worse than the baseline",
    "slower": "slower than the baseline",
    "fixed": "now passes",
}


def by_file(report: Report) -> dict[str, list[list[Result]]]:
    """For each file, its results on each device."""
    columns = {device.name: column for column, device in enumerate(report.devices)}
    rows: dict[str, list[list[Result]]] = defaultdict(lambda: [[] for _ in columns])
    for result in report.results:
        rows[result.file][columns[result.device]].append(result)
    return rows


def tally(results: Sequence[Result]) -> str:
    """`12 pass, 2 fail`"""
    return ", ".join(f"{count:,} {status}" for status, count in count_statuses(results).items())


def typical_latency(results: Sequence[Result]) -> str:
    """The median of the cases' medians."""
    times = [result.latency_ms.median for result in results if result.latency_ms]
    return milliseconds(median(times)) if times else ""


def milliseconds(value: float) -> str:
    return f"{value:,.{3 if value < 1 else 2 if value < 10 else 1 if value < 100 else 0}f} ms"


def heading(device: DeviceUsed) -> str:
    kind = "compile only" if device.kind == "compiler" else device.kind
    return device.name if kind == "hardware" else f"{device.name} ({kind})"


def description(device: DeviceUsed) -> str:
    if device.missing:
        return device.missing.partition("\n")[0]
    options = "".join(f", {key}={value}" for key, value in device.options.items())
    return f"{device.runtime} on {device.hardware}, computing in {device.precision}{options}"


def verdict(result: Result) -> str:
    """The status, with how it stands against the baseline."""
    return f"{result.status}, {_STANDINGS[result.baseline]}" if result.baseline else result.status


def details(result: Result) -> list[str]:
    """The lines that explain a result, safe to print."""
    lines = result.message.splitlines() if result.message else []
    if result.status == "pass-fp16" and result.fails:
        lines.append("it is within the tolerance only at float16, which --strict does not accept")
    if result.status == "fail" and result.worst and result.rule:
        lines.append(f"the budget comes from {RULES[result.rule]}")
    return [printable(line) for line in (*lines, *_measurements(result), *fallback(result))]


def _measurements(result: Result) -> Iterator[str]:
    for output, metrics in result.metrics.items() if result.gated else ():
        values = ", ".join(f"{name} {metric_text(name, x)}" for name, x in metrics.items())
        yield f"output {quoted(output)}: {values}"
    if result.worst_sample and result.samples:
        against = f" against {result.against}" if result.against else ""
        yield f"{_counted(result.samples, 'sample')}{against}; the worst is {result.worst_sample}"
    if result.saved_outputs:
        yield f"saved the outputs in {result.saved_outputs}"


def fallback(result: Result) -> Iterator[str]:
    if nodes := result.fallback:
        yield f"{_counted(len(nodes), 'node')} ran on the CPU:"
        yield from (f"  {node}" for node in nodes[:_MOST_NODES_LISTED])
        if len(nodes) > _MOST_NODES_LISTED:
            yield f"  and {len(nodes) - _MOST_NODES_LISTED:,} more, which --json lists"


def is_partly_checked(result: Result) -> bool:
    """Such a pass is listed, as failures are, with the outputs that it left out."""
    return not result.fails and "not-compared" in result.labels


def has_details(result: Result) -> bool:
    """Whether a result is worth listing even if it passes."""
    measured = result.gated and bool(result.metrics)
    return measured or bool(result.fallback) or is_partly_checked(result)


def times(result: Result) -> str:
    """`compile 0.5 ms, first run 0.04 ms, median ...`, then the labels."""
    parts = [f"{name} {milliseconds(value)}" for name, value in _times(result).items()]
    runs = [_counted(result.latency_ms.runs, "run")] if result.latency_ms else []
    return ", ".join([*parts, *runs, *result.labels])


def properties(result: Result) -> dict[str, object]:
    """What a JUnit test case carries besides its outcome."""
    timed = {f"{name.replace(' ', '_')}_ms": value for name, value in _times(result).items()}
    labels = {"labels": " ".join(result.labels)} if result.labels else {}
    options = {f"option.{key}": value for key, value in result.options.items()}
    measured = {"samples": result.samples, "worst_sample": result.worst_sample} | {
        f"metric.{output}.{name}": value
        for output, metrics in result.metrics.items()
        for name, value in metrics.items()
    }
    measured = {k: x for k, x in measured.items() if result.gated and x is not None}
    return {"status": result.status, **labels, **options, **timed, **measured}


def _times(result: Result) -> dict[str, float]:
    values = {"compile": result.compile_ms, "first run": result.first_run_ms}
    if result.latency_ms:
        values |= {"median": result.latency_ms.median, "p95": result.latency_ms.p95}
    return {name: value for name, value in values.items() if value is not None}


def tone(results: Sequence[Result]) -> Literal["good", "warn", "bad"]:
    if any(result.fails for result in results):
        return "bad"
    return "good" if all(result.status == "pass" for result in results) else "warn"


def _count_labels(results: Sequence[Result]) -> Counter[str]:
    return Counter(label for result in results for label in result.labels)


def caveats(results: Sequence[Result]) -> str:
    """`3 pass-fp16, 12 on an emulator`: all that sets these results apart from plain passes."""
    counts = {status: n for status, n in count_statuses(results).items() if status != "pass"}
    labels = _count_labels(results)
    phrases = [*counts.items(), *((text, labels[label]) for label, text in CAVEATS.items())]
    return ", ".join(f"{count:,} {text}" for text, count in phrases if count)


def notes(results: Sequence[Result], *, routine: bool = True) -> Iterator[str]:
    """What a reader has to know to weigh these results. `routine` adds how they were judged."""
    labels = _count_labels(results)
    for label, meaning in LABELS.items():
        if labels[label] and (routine or label in CAVEATS):
            yield f"{labels[label]:,} {meaning}"
    rules = Counter(result.rule for result in results)
    for rule, meaning in RULES.items():
        if routine and rules[rule] and rule in ("operators", "magnitude"):
            yield f"{rules[rule]:,} had no tolerance: used {meaning}"


def conclusion(report: Report) -> str:
    """`FAILED: 2 of 14 results fail the run`"""
    total, failed = len(report.results), len(report.failures)
    if report.interrupted:
        text = f"INTERRUPTED: {_counted(total, 'result')} so far, {failed:,} failing"
    elif failed:
        text = f"FAILED: {failed:,} of {_counted(total, 'result')}"
    elif not report.ok:
        text = f"FAILED: no case ran{f' ({tally(report.results)})' if total else ''}"
    elif _anything_ran(report):
        text = f"OK: {_counted(total, 'result')}"
    elif all(result.status == "skipped" for result in report.results):
        text = f"NOTHING RAN: all skipped ({_counted(total, 'result')})"
    else:
        text = f"NOTHING RAN: {tally(report.results)}"
    standings = Counter(result.baseline for result in report.results)
    extras = [f"{standings[x]:,} {x}" for x in _STANDINGS if standings[x]]
    if extras:
        text += f" (against the baseline: {', '.join(extras)})"
    text += f" in {report.seconds:.1f} s"
    if report.ignored:
        text += f"; ignored {_counted(len(report.ignored), 'other file')}"
    return text


def run_tone(report: Report) -> Literal["good", "warn", "bad"]:
    if not report.ok:
        return "bad"
    return "good" if _anything_ran(report) else "warn"


def _anything_ran(report: Report) -> bool:
    return any(result.status in JUDGED for result in report.results)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
