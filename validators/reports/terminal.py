"""The report on stdout: a table of files by devices, each failure, then the totals."""

from collections.abc import Iterator, Sequence

from nnconv.converter.errors import printable
from nnconv.validators.reports import summary
from nnconv.validators.results import Report

_STYLES = {"bad": 31, "good": 32, "warn": 33, "bold": 1}


def render(report: Report, *, verbose: bool = False, colour: bool = False) -> str:
    """With `verbose`, every case is listed, not only those that fail."""
    page = _Page(report, colour)
    sections = (page.table(), page.cases(verbose), page.totals())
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

    def totals(self) -> Iterator[str]:
        for device in self._report.devices:
            results = self._report.on(device.name)
            name = self._paint(summary.heading(device), "bold")
            yield f"{name}: {summary.tally(results) or 'no results'}"
            yield f"    {printable(summary.description(device))}"
            yield from (f"    {note}" for note in summary.notes(results))
        yield self._paint(summary.conclusion(self._report), summary.run_tone(self._report))

    @staticmethod
    def _pad(texts: Sequence[str]) -> list[str]:
        width = max(map(len, texts))
        return [text.ljust(width) for text in texts]

    def _paint(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._colour else text
