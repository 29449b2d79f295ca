"""The files that a run's reports go to."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from nnconv.api.overwriting import refuse_replacing_with_text
from nnconv.converter.errors import InputError, PluginError, quoted
from nnconv.converter.files import AnyPath, Staging, check_writable
from nnconv.plugins.discovery import load_plugins
from nnconv.plugins.report import ReportFormat
from nnconv.validators.results import Report


def asked_reports(
    built_in: Mapping[str, AnyPath | None], others: Mapping[str, AnyPath] | None
) -> list[tuple[str, Path]]:
    given = [*built_in.items(), *(others or {}).items()]
    return [(name, Path(path)) for name, path in given if path is not None]


def report_files(
    asked: Sequence[tuple[str, Path]], plugin_files: Sequence[Path]
) -> dict[Path, ReportFormat]:
    """Each file's format. What would stop a report from being written is raised here."""
    if not asked:
        return {}
    with warnings.catch_warnings(action="ignore"):  # the workers warn of a broken plugin
        plugins = load_plugins(plugin_files)
    for name, path in asked:
        if name not in plugins.reports:
            hint = f"use one of: {', '.join(plugins.reports)}; or load its plugin with --plugin"
            raise InputError(f"unknown report {quoted(name)}", hint)
        check_writable(path)
        refuse_replacing_with_text([path], plugins.formats)
    return {path: plugins.reports[name] for name, path in asked}


def write_reports(report: Report, files: dict[Path, ReportFormat]) -> None:
    with Staging() as staging:
        for path, (name, render) in files.items():
            try:
                if not isinstance(text := render(report), str):
                    raise TypeError("render has to return a string")
            except Exception as error:
                raise PluginError(f"the report {quoted(name)} failed: {error!r}") from error
            staging.write(path, text)
