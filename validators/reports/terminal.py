"""The report on stdout: a table of files by devices, each failure, then the totals."""

from collections.abc import Iterator, Sequence

from nnconv.converter.errors import printable
from nnconv.validators.reports import summary
from nnconv.validators.results import Report

_STYLES = {"bad": 31, "good": 32, "warn": 33, "bold": 1}


def render(report: Report, *, verbose: bool = False, colour: bool = False) -> str:
    """With `verbose`, every case is listed and every device described, even if all is well."""
    page = _Page(report, colour)
    sections = (page.table(), page.cases(verbose), page.totals(verbose))
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


class _Page:
    def __init__(self, report: Report, colour: bool) -> None:
        self._report = report
        self._colour = colour

    def table(self) -> Iterator[str]:
        rows = summary.by_file(self._report)
        if not rows:
            return
        columns = [self._pad(["file", *map(printable, rows)])]
        for index, device in enumerate(self._report.devices):
            cells = [row[index] for row in rows.values()]
            tallies = self._pad([summary.heading(device), *map(summary.tally, cells)])
            columns.append(
                [tallies[0], *map(self._paint, tallies[1:], map(summary.tone, cells), strict=False)]
            )
            if any(times := [*map(summary.typical_latency, cells)]):
                width = max(map(len, times))
                columns.append([text.rjust(width) for text in ["median", *times]])
        for line in zip(*columns, strict=True):
            yield "  ".join(line).rstrip()

    def cases(self, verbose: bool) -> Iterator[str]:
        for result in self._report.results:
            if verbose or result.fails or result.baseline == "fixed" or summary.has_details(result):
                verdict = self._paint(summary.verdict(result).upper(), summary.tone([result]))
                place = printable(f"{result.file}: {result.case}")
                yield f"{verdict} {place} [{result.device}]"
                yield from (f"    {line}" for line in summary.details(result))
                if verbose and (times := summary.times(result)):
                    yield f"    {times}"
        for name in self._report.ignored if verbose else ():
            yield f"IGNORED {printable(name)}"

    def totals(self, verbose: bool) -> Iterator[str]:
        report = self._report
        last_line = [summary.conclusion(report)]
        for device in report.devices:
            results = report.on(device.name)
            if verbose or device.missing or not report.ok:
                name = self._paint(summary.heading(device), "bold")
                yield f"{name}: {summary.tally(results) or 'no results'}"
                yield f"    {printable(summary.description(device))}"
                yield from (f"    {note}" for note in summary.notes(results, routine=verbose))
            elif caveats := summary.caveats(results):
                last_line.append(f"{device.name}: {caveats}" if report.devices[1:] else caveats)
        yield self._paint("; ".join(last_line), summary.run_tone(report))

    @staticmethod
    def _pad(texts: Sequence[str]) -> list[str]:
        width = max(map(len, texts))
        return [text.ljust(width) for text in texts]

    def _paint(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._colour else text
