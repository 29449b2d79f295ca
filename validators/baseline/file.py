"""Known failures and reference latencies, so that a run fails only on what has got worse."""

import json
import os
import warnings
from functools import cache, partial
from pathlib import Path
from typing import Literal

import msgspec

from nnconv.converter.errors import InputError, NnconvError, quoted
from nnconv.converter.frontends.document import Document, checked, require_version
from nnconv.validators.baseline import drift
from nnconv.validators.baseline.limits import Amount, Limit, excess_over, limit_for, rounded
from nnconv.validators.cases.search import BUNDLED_PREFIX
from nnconv.validators.results import (
    JUDGED,
    PASSING,
    STATUSES,
    WHOLE_FILE,
    DeviceUsed,
    Metrics,
    Report,
    Result,
    Status,
    numbered,
    unique_name,
)

VERSION = 2
"""Version 1 is the same without `outputs` and `metrics`: its limits hold for the worst output."""
NOISE_MS = 0.05
"""A difference in latency this small is never a slowdown."""


class _Entry(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What is known about one case on one device."""

    status: Status | None = None
    """How it fails. None if it passes."""
    outputs: dict[str, Limit] | None = None
    """The outputs that are known to be wrong."""
    ceiling: Amount | None = None
    outside: int | None = None
    """This and `ceiling` are a limit for whichever output is worst."""
    samples: int | None = None
    metrics: dict[str, Metrics] | None = None
    fallback: int | None = None
    """How many nodes the device leaves to the CPU."""
    median_ms: Amount | None = None
    note: str | None = None


class _Section(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    timed_on: str | None = None
    files: dict[str, dict[str, _Entry]] = {}


class _File(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal["nnconv-baseline"]
    version: int
    devices: dict[str, _Section]


class Baseline:
    """A baseline file. Fixtures are named relative to it, so it works from any folder."""

    def __init__(self, path: Path, *, may_be_new: bool = False) -> None:
        self.path = path
        self._relative = cache(partial(_relative, folder=path.absolute().parent))
        self._sections: dict[str, _Section] = {}
        if path.exists():
            self._sections = _read(path).devices
        elif not may_be_new:
            raise InputError("there is no such baseline", "--update-baseline writes it").at(path)

    def require_latencies(self) -> None:
        if not any(section.timed_on for section in self._sections.values()):
            hint = "record them with --max-slowdown and --update-baseline together"
            raise InputError("the baseline holds no latencies", hint).at(self.path)

    def judge(self, result: Result, occurrence: int = 1) -> None:
        """Set `result.baseline`, and let a known failure no longer fail the run."""
        entry = self._entry(result, occurrence)
        drifted = "\n".join(_drift(entry, result)) if result.status in JUDGED else None
        if result.fails and entry.status is None:
            result.baseline = "new"
        elif result.fails or drifted:
            change = (result.fails and _worsening(entry, result)) or drifted
            result.baseline, result.fails = ("worse", True) if change else ("known", False)
            result.message = "\n".join(filter(None, [result.message, change, entry.note])) or None
            if not change and entry.outputs is None and len(result.wrong_outputs) > 1:
                cause = f"it does not say which outputs of {quoted(result.case)} are wrong"
                warnings.warn(f"{self.path}: {cause}; --update-baseline adds that", stacklevel=1)
        elif entry.status and result.status in PASSING:
            result.baseline = "fixed"

    def latency_limits(self, report: Report, factor: float) -> list[tuple[Result, float]]:
        """Each timed result that has a recorded latency, with the most that it may take."""
        comparable = set()
        for device in report.devices:
            here, there = _conditions(device, report), self._section(device.name).timed_on
            if there == here:
                comparable.add(device.name)
            elif any(result.latency_ms for result in report.on(device.name)):
                cause = f"it was timed on {there}, not {here}" if there else "it has none recorded"
                message = f"{self.path}: {device.name}'s latency is not gated: {cause}"
                warnings.warn(message, stacklevel=1)
        return [
            (result, max(recorded * factor, recorded + NOISE_MS))
            for result, occurrence in numbered(report.results)
            if result.device in comparable and result.latency_ms
            if (recorded := self._entry(result, occurrence).median_ms) is not None
        ]

    def update(self, report: Report, *, whole_files: bool, latency: bool) -> None:
        """Take in a run. What it did not run stays as it is, unless its file no longer has it."""
        ran = [pair for pair in numbered(report.results) if pair[0].status != "skipped"]
        entries = [_entry_for(x, self._entry(x, occurrence), latency) for x, occurrence in ran]
        unsure = {(x.device, x.file) for x in report.results if _tells_nothing(x)}
        for result, _ in ran if whole_files else ():
            if (result.device, result.file) not in unsure:
                self._section(_device_key(result)).files.pop(self._relative(result.file), None)
        for (result, occurrence), entry in zip(ran, entries, strict=True):
            section = self._sections.setdefault(_device_key(result), _Section())
            cases = section.files.setdefault(self._relative(result.file), {})
            cases[_case_key(result, occurrence)] = entry
        for device in report.devices if latency else ():
            if any(result.latency_ms for result in report.on(device.name)):
                self._section(device.name).timed_on = _conditions(device, report)

    def text(self) -> str:
        """Sorted, with one case a line."""
        devices = {}
        for device, section in sorted(self._sections.items()):
            files = {
                file: _block(lines, 4)
                for file, cases in sorted(section.files.items())
                if (lines := {name: _line(x) for name, x in sorted(cases.items()) if x != _Entry()})
            }
            timed = {"timed_on": _line(section.timed_on)} if section.timed_on else {}
            if files:
                devices[device] = _block(timed | {"files": _block(files, 3)}, 2)
        head = {"format": _line("nnconv-baseline"), "version": _line(VERSION)}
        return _block(head | {"devices": _block(devices, 1)}, 0) + "\n"

    def _section(self, device: str) -> _Section:
        return self._sections.get(device) or _Section()

    def _entry(self, result: Result, occurrence: int) -> _Entry:
        cases = self._section(_device_key(result)).files.get(self._relative(result.file), {})
        return cases.get(_case_key(result, occurrence)) or _Entry()


def _read(path: Path) -> _File:
    try:
        content = Document(path).json
        if not isinstance(content, dict) or content.get("format") != "nnconv-baseline":
            raise InputError("this is not a baseline")
        require_version(content.get("version"), 1, VERSION)
        return checked(content, _File)
    except NnconvError as error:
        error.hint = error.hint or "repair it, or remove it and run with --update-baseline"
        raise error.at(path) from None


def _relative(file: str, folder: Path) -> str:
    if file.startswith(BUNDLED_PREFIX):
        return file
    path = Path(file).absolute()
    relative = os.path.relpath(path, folder) if path.drive == folder.drive else path
    return _storable(Path(relative).as_posix())


def _case_key(result: Result, occurrence: int) -> str:
    return _storable(unique_name(result.case, occurrence))


def _storable(name: str) -> str:
    """A file name that is not UTF-8 has lone surrogates, which JSON cannot give back."""
    return name.encode(errors="backslashreplace").decode()


def _tells_nothing(result: Result) -> bool:
    return result.status == "skipped" or result.case == WHOLE_FILE


def _device_key(result: Result) -> str:
    return result.device + " --compile-only" * ("compile-only" in result.labels)


def _conditions(device: DeviceUsed, report: Report) -> str:
    options = "".join(f" --option {key}={value}" for key, value in sorted(device.options.items()))
    return f"{device.hardware} with --jobs {report.jobs}{options}"


def _worsening(entry: _Entry, result: Result) -> str | None:
    if result.status != entry.status:
        # Another kind of failure is a change to look at, unless it has stopped being wrong.
        milder = STATUSES.index(result.status) < STATUSES.index(entry.status or "pass")
        is_better = milder and result.status in ("pass-fp16", "unsupported")
        return None if is_better else f"the baseline has it as {entry.status}"
    for name, worst in result.wrong_outputs.items() if entry.outputs is not None else ():
        if (limit := (entry.outputs or {}).get(_storable(name))) is None:
            return f"the baseline does not have the output {quoted(name)} as wrong"
        if excess := excess_over(limit, worst):
            return f"{excess} for the output {quoted(name)}"
    return excess_over(Limit(ceiling=entry.ceiling, outside=entry.outside), result.worst)


def _drift(entry: _Entry, result: Result) -> list[str]:
    """How a known model has got worse, whether or not it still passes."""
    metrics = {_storable(name): x for name, x in result.metrics.items()}
    lines = [*drift.worsenings(entry.metrics or {}, metrics)]
    if lines and entry.samples != result.samples:
        lines.append(f"the baseline's metrics are of {entry.samples} samples, not {result.samples}")
    if (entry.metrics or entry.fallback) and len(result.fallback) > (known := entry.fallback or 0):
        lines.append(f"{len(result.fallback):,} nodes fall back, and the baseline has {known:,}")
    return lines


def _entry_for(result: Result, old: _Entry, latency: bool) -> _Entry:
    entry = _Entry(median_ms=old.median_ms)
    if latency and result.latency_ms:
        entry.median_ms = rounded(result.latency_ms.median)
    entry.fallback = len(result.fallback) or None
    if result.metrics and (result.gated or result.fails):
        entry.samples, entry.note = result.samples, old.note
        entry.metrics = {_storable(name): drift.stored(x) for name, x in result.metrics.items()}
    if result.fails:
        entry.status, entry.note = result.status, old.note
        if result.wrong_outputs:
            entry.outputs = {_storable(x): limit_for(y) for x, y in result.wrong_outputs.items()}
        else:  # such as pass-fp16 under --strict
            limit = limit_for(result.worst)
            entry.ceiling, entry.outside = limit.ceiling, limit.outside
    return entry


def _line(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value))


def _block(members: dict[str, str], depth: int) -> str:
    """A JSON object with one member a line. The values are JSON already."""
    indent = "  " * depth
    lines = ",\n".join(f"{indent}  {_line(key)}: {value}" for key, value in members.items())
    return f"{{\n{lines}\n{indent}}}" if members else "{}"
