"""A report: one row a result, for a spreadsheet.

nnconv validate --plugin csv_report.py --report csv=results.csv
"""

import csv
import io

from nnconv import Report
from nnconv.plugins.api import ReportFormat


def render(report: Report) -> str:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["file", "case", "device", "status", "labels", "median_ms"])
    for result in report.results:
        names = map(as_text, (result.file, result.case, result.device))
        median = result.latency_ms.median if result.latency_ms else ""
        writer.writerow([*names, result.status, " ".join(result.labels), median])
    return text.getvalue()


def as_text(name: str) -> str:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


REPORTS = [ReportFormat("csv", render)]
