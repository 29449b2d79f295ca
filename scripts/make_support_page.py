"""Writes docs/support.md from reports of `nnconv validate --json`, and from the target profiles.

python -m scripts.make_support_page REPORT.json...

Where two reports have one case on one device, the later is taken.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path, PureWindowsPath

import msgspec
from onnx_ir import DataType

from nnconv.converter.graph.datatypes import FLOATS, type_name
from nnconv.converter.passes.fitting.profile import INTEGERS, PROFILED, Profile
from nnconv.plugins.devices import device_names
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.reports.summary import tally
from nnconv.validators.results import DeviceUsed, Report, Result

PAGE = Path(__file__).parent.parent / "docs" / "support.md"

INTRODUCTION = """\
# Support by device

`python -m scripts.make_support_page REPORT.json...` writes this page. Each report comes from
`nnconv validate CASES --device D --json REPORT.json`, with `--compile-only` under Wine for the NPU.
`wpt` is the WebNN conformance suite of web-platform-tests, at its own tolerances. `edge` is a
model-written set of numerically awkward cases. [Devices](devices.md) explains the set-ups.
"""
HOW = {
    "hardware": "real hardware: {}",
    "software": "a software adapter: no GPU ran it",
    "emulator": "an emulator: no chip ran it",
    "compiler": "nothing ran: {}",
}
NEVER_RUN = {
    "ort:cuda": "The real provider on stub CUDA libraries, which shows the nodes that it takes "
    "and no values. It refuses none of WPT's 2,039 cases, and raises an error only in the 112 "
    "that need cuDNN's convolutions",
    "ort:directml": "ONNX Runtime's documentation",
    "ort:coreml": "ONNX Runtime's documentation",
    "openvino:gpu": "OpenVINO's documentation; the code is that of `openvino:cpu`",
    "openvino:npu": "OpenVINO's documentation; running and loading a blob are the code of "
    "`openvino:cpu`",
}
# A refusal carries its own cause. A wrong value needs one from here: device, case, cause.
CAUSES = [
    ("openvino:cpu", "int64", "OpenVINO computes 64-bit integers in 32 bits"),
    (
        ".*",
        "batchNormalization options.axis=0 + gelu",
        "gelu magnifies a rounding in its input: the float64 reference misses this budget too",
    ),
    ("openvino:cpu", "gru float32", "the GRU kernel's rounding is 7 ULP, for a budget of 6"),
    (
        "ort:webgpu",
        "gelu float32 tails",
        "the native kernel loses the tail, and a shader's `exp` is too coarse to write it out",
    ),
    (".*", "subnormal results", "the device's `Exp` gives 0 in place of a subnormal result"),
]


def page(reports: Sequence[Report]) -> str:
    devices = {device.name: device for report in reports for device in report.devices}
    latest = {
        (x.device, *PureWindowsPath(x.file).parts[-2:], x.index): x
        for report in reports
        for x in report.results
    }
    results = {name: [x for x in latest.values() if x.device == name] for name in devices}
    sections = [
        [INTRODUCTION, "## What has run", ""],
        _table(["Device", "Ran on", "Runtime", "Cases", "Results"], _totals(devices, results)),
        ["", "These have not run on real hardware at all:", ""],
        _table(["Device", "Written from"], _never_run(devices)),
        ["", "## Operators", "", "The cases that pass or compile, of those with one operator.", ""],
        _table(["Operator", *map(_code, devices)], _operators(results)),
        ["", "## Every case that does not pass", ""],
        _table(["Device", "Status", "Cases", "Cause"], _failures(results)),
        ["", "## What each profile works around"],
        *map(_profile, device_names(load_plugins().backends)),
    ]
    return "\n".join(line for section in sections for line in section) + "\n"


def _totals(
    devices: dict[str, DeviceUsed], results: dict[str, list[Result]]
) -> Iterator[list[str]]:
    for name, device in devices.items():
        suites = defaultdict(list)
        for result in results[name]:
            suites[PureWindowsPath(result.file).parent.name].append(result)
        about = [_code(name), HOW[device.kind].format(device.hardware), device.runtime or ""]
        for suite, own in suites.items():
            yield [*about, f"{suite}: {len(own):,}", tally(own)]
            about = ["", "", ""]


def _never_run(devices: dict[str, DeviceUsed]) -> Iterator[list[str]]:
    for name, source in NEVER_RUN.items():
        if name not in devices or devices[name].kind != "hardware":
            yield [_code(name), source]


def _operators(results: dict[str, list[Result]]) -> Iterator[list[str]]:
    several = "(several operators)"
    cells: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for name, own in results.items():
        for result in own:
            operator = result.operators[0] if len(result.operators) == 1 else several
            cells[operator][name].append(_is_good(result))
    for operator in sorted(cells, key=lambda name: (name == several, name.lower())):
        counts = [(sum(cells[operator][name]), len(cells[operator][name])) for name in results]
        yield [operator, *(str(n) if n == total else f"**{n} of {total}**" for n, total in counts)]


def _failures(results: dict[str, list[Result]]) -> Iterator[list[str]]:
    for name, own in results.items():
        groups = defaultdict(list)
        for result in own:
            if not _is_good(result):
                groups[result.status, _cause(result)].append(result.case)
        for (status, cause), cases in sorted(groups.items()):
            yield [_code(name), status, "<br>".join(cases), cause]


def _cause(result: Result) -> str:
    if result.status == "unsupported":
        first = (result.message or "").partition("\n")[0]
        return first.rpartition(f": {result.device} ")[2]
    for device, case, cause in CAUSES:
        if result.status == "fail" and re.fullmatch(device, result.device) and case in result.case:
            return cause
    sys.exit(f"add the cause to CAUSES: {result.device}: {result.case}: {result.message}")


def _profile(name: str) -> Iterator[str]:
    module = import_module(f"nnconv.plugins.backends.{name.replace(':', '.profiles.')}")
    profile: Profile = module.PROFILE
    yield from ["", f"### {_code(name)}", "", " ".join(str(module.__doc__).split()), ""]
    kernels = defaultdict(list)
    for operator, types in sorted(profile.kernels.items()):
        kernels[f"used only for {_types(types)}" if types else "not used"].append(operator)
    rows = [[" ".join(operators), limit] for limit, operators in kernels.items()]
    for x in profile.workarounds:
        report = f" ([upstream]({x.upstream}))" if x.upstream else ""
        rows.append([x.operators, f"{_types(x.types)}: {x.fault}{report}"])
    yield from [f"Seen in {profile.seen_in}.", ""] if profile.seen_in else []
    yield from _table(["ONNX operators", "Limit or fault"], rows)


def _types(types: Collection[DataType]) -> str:
    names, rest = [], set(types)
    for name, group in {"any type": PROFILED, "floats": FLOATS, "integers": INTEGERS}.items():
        if rest >= set(group):
            names.append(name)
            rest -= set(group)
    return ", ".join([*names, *(type_name(dtype) for dtype in PROFILED if dtype in rest)])


def _is_good(result: Result) -> bool:
    return result.status in ("pass", "pass-fp16", "compiled")


def _code(text: str) -> str:
    return f"`{text}`"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |"
    yield "|---" * len(header) + "|"
    for row in rows:
        yield "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"


if __name__ == "__main__":
    files = map(Path, sys.argv[1:] or sys.exit(__doc__))
    text = page([msgspec.json.decode(file.read_bytes(), type=Report) for file in files])
    PAGE.write_text(text, encoding="utf-8")
