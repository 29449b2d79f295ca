"""Views of a report: for the terminal, for programs, for CI and for the browser."""

from functools import partial
from importlib import import_module

from nnconv.plugins.report import ReportFormat


def _render(name: str, report: object) -> str:
    """Every command loads the plugins, so a report's module is imported only when it is used."""
    return str(import_module(f"{__name__}.{name}").render(report))


REPORTS = [ReportFormat(x, partial(_render, x)) for x in ("json", "junit", "markdown", "html")]
