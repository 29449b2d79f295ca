"""Finds the reports that a run is asked for, and writes them."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from nnconv.converter.errors import InputError, PluginError, quoted
from nnconv.converter.files import Staging
from nnconv.plugins.report import ReportFormat
from nnconv.validators.reports import REPORTS
from nnconv.validators.results import Report


def report_formats(names: Collection[str], plugins: Sequence[Path]) -> Mapping[str, ReportFormat]:
    """Plugins otherwise run only in workers, so they are loaded here only for their own reports."""
    formats = {known.name: known for known in REPORTS}
    if {*names} - formats.keys():
        from nnconv.plugins.discovery import load_plugins

        with warnings.catch_warnings(action="ignore"):  # the workers warn of a broken plugin
            formats = load_plugins(plugins).reports
    if unknown := {*names} - formats.keys():
        hint = f"use one of: {', '.join(formats)}; or load its plugin with --plugin"
        raise InputError(f"unknown report {quoted(min(unknown))}", hint)
    return formats


def write_reports(report: Report, outputs: Mapping[Path, ReportFormat]) -> None:
    with Staging() as staging:
        for path, (name, render) in outputs.items():
            try:
                if not isinstance(content := render(report), str):
                    raise TypeError("render has to return a string")
            except Exception as error:
                raise PluginError(f"the report {quoted(name)} failed: {error!r}").at(
                    path
                ) from error
            staging.write(path, content)
