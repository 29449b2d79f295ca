"""The interface of a report, built in or not. A plugin lists its own in `REPORTS`."""

from collections.abc import Callable
from typing import Any, NamedTuple


class ReportFormat(NamedTuple):
    """A way to write out a run, asked for with `--report NAME=FILE`."""

    name: str
    render: Callable[[Any], str]
    """From the run's `nnconv.Report` to the file's text."""
