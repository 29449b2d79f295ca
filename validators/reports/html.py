"""`--html`: one page that needs no other file."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jinja2

from nnconv.converter.errors import printable
from nnconv.validators.reports import layers, plots, summary
from nnconv.validators.results import PASSING, Report, Result, count_statuses

_BINS_PER_DECADE = 6
_SLOWEST_SHOWN = 15
_MOST_PLOTTED = 20


@dataclass(frozen=True)
class _TimeAxis:
    """Logarithmic, from one power of ten milliseconds to another."""

    low: int
    high: int

    def percent(self, milliseconds: float) -> float:
        return round(100 * (_log(milliseconds) - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        times = (10.0**power for power in range(self.low, self.high + 1))
        return [(self.percent(time), f"{time:g}") for time in times]

    def histogram(self, results: Sequence[Result]) -> list[int]:
        bins = Counter(int((_log(x) - self.low) * _BINS_PER_DECADE) for x in _medians(results))
        return [bins[index] for index in range((self.high - self.low) * _BINS_PER_DECADE)]


def render(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nnconv.validators.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["text"] = printable
    # A case that crashed on one device may have told its operators on another.
    operators = {(x.file, x.index): x.operators for x in report.results if x.operators}

    def operators_of(result: Result) -> Sequence[str]:
        return operators.get((result.file, result.index), ["(none)"])

    listed = sorted(report.results, key=lambda result: not result.fails)
    slowest = _slowest(report)
    tails = [x.latency_ms.p95 for results in slowest for x in results if x.latency_ms]
    logs = [*map(_log, _medians(report.results) + tails)]
    return environment.get_template("report.html.jinja").render(
        report=report,
        summary=summary,
        statuses=count_statuses(report.results),
        matrix=_by_operator(report, operators_of),
        operators_of=operators_of,
        passing=PASSING,
        axis=_TimeAxis(math.floor(min(logs)), math.floor(max(logs)) + 1) if logs else None,
        slowest=slowest,
        listed=listed,
        plotted=[x for x in listed if x.layer_errors or x.layer_times or x.sample_snr],
        most_plotted=_MOST_PLOTTED,
        plots=plots,
        layers=layers,
    )


def _by_operator(
    report: Report, operators_of: Callable[[Result], Sequence[str]]
) -> list[tuple[str, dict[str, list[Result]]]]:
    """For each operator and device, the results of the cases that use it. Failures come first."""
    rows: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in report.results:
        for operator in operators_of(result):
            rows[operator][result.device].append(result)
    failing = {operator for result in report.failures for operator in operators_of(result)}
    return sorted(rows.items(), key=lambda row: (row[0] not in failing, row[0].casefold()))


def _slowest(report: Report) -> list[list[Result]]:
    """The cases with the highest latencies, each with its timed results."""
    cases = defaultdict(list)
    for result in report.results:
        if result.latency_ms:
            cases[result.file, result.index].append(result)
    return sorted(cases.values(), key=lambda results: -max(_medians(results)))[:_SLOWEST_SHOWN]


def _medians(results: Sequence[Result]) -> list[float]:
    return [result.latency_ms.median for result in results if result.latency_ms]


def _log(milliseconds: float) -> float:
    return math.log10(max(milliseconds, 1e-4))
