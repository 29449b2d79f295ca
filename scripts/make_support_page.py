"""Writes docs/support.md from reports of `nnconv validate --json`, and from the target profiles.

python -m scripts.make_support_page [REPORT.json...]

A device that is in no report keeps its results from the page. Where two reports have one case on
one device, the later is taken.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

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

`wpt` is the WebNN conformance suite of web-platform-tests, at its own tolerances. About 240 of its
cases have only constant inputs, and are folded before a device sees them. `edge` is a model-written
set of numerically awkward cases. `pass-fp16` is a float32 case, right to float16's precision.
[Devices](devices.md) explains the set-ups.

`python -m scripts.make_support_page [REPORT.json...]` writes this page, with new results for the
devices in those reports. Each comes from `nnconv validate CASES --device D --json REPORT.json`.
"""
TOTALS = ["Device", "Ran on", "Runtime", "Cases", "Results"]
FAILURES = ["Device", "Status", "Cases", "Cause"]
SEVERAL = "(several operators)"
HOW = {
    "hardware": "real hardware: {}",
    "software": "a software adapter: no GPU ran it",
    "emulator": "the vendor's emulator of a {}: no chip ran it",
    "mixed": "{}",
    "compiler": "nothing ran: {}",
}
NEVER_RUN = {
    "ort:cuda": "The real provider on stub CUDA libraries, which shows the nodes that it takes "
    "and no values. It refuses none of WPT's 2,039 cases, and raises an error only in the 112 "
    "that need cuDNN's convolutions",
    "ort:directml": "ONNX Runtime's documentation, and its list of kernels",
    "ort:webgpu": "The software adapter above",
    "ort:qnn": "The emulator above. Finding a real NPU is written from the provider's source",
    "ort:coreml": "ONNX Runtime's documentation",
    "web:webgpu": "Software adapters, in [browsers](browser.md)",
    "web:webnn": "A check of 60 of WPT's cases, on a CPU, in a third party's build of Chromium",
    "openvino:gpu": "OpenVINO's documentation; the code is that of `openvino:cpu`",
    "openvino:npu": "The compiler above, under Wine, and the plugin's source. Running and loading "
    "a blob are the code of `openvino:cpu`",
}
# A refusal carries its own cause. A wrong value needs one from here: patterns for the device
# and the case, and the cause.
CAUSES = [
    ("openvino:cpu", "int64", "OpenVINO computes 64-bit integers in 32 bits"),
    (
        ".*",
        r"batchNormalization options.axis=0 \+ gelu",
        "gelu magnifies a rounding in its input: the float64 reference misses this budget too",
    ),
    ("openvino:cpu", "gru float32", "the GRU kernel's rounding is 7 ULP, for a budget of 6"),
    (
        "ort:webgpu",
        "gelu float32 tails",
        "the native kernel loses the tail, and a shader's `exp` is too coarse to write it out",
    ),
    (".*", "subnormal results", "the device's `Exp` gives 0 in place of a subnormal result"),
    ("ort:qnn", "int64", "it holds 64-bit integers in 32 bits"),
    (
        "ort:qnn",
        "^batchNormalization .* 5D|^tan float16",
        "the kernel's rounding is over the budget",
    ),
    (
        "ort:qnn",
        "^(add|sub|batchNormalization) float32",
        "the inputs' rounding to float16 is left over when they cancel",
    ),
    (
        "ort:qnn",
        r"^(cast|sin|cos|tan) float32 \dD",
        "the input is rounded to float16, and the function magnifies that",
    ),
    (
        "ort:qnn",
        "^(gemm|pow|reduceProduct|reduceSumSquare|(de)?quantizeLinear int32)",
        "the values are beyond float16's range",
    ),
    (
        "ort:qnn",
        "^(cast .* overflow|isNaN|reduceLogSum)",
        "its float16 has a short range, and no infinity or NaN",
    ),
    ("ort:qnn", "^gelu float32 tails", "the kernel gives 0 for results of about 0.0001"),
    ("ort:qnn", "^quantized tanh", "float16 rounding moves a result to the next level"),
]


class Findings(NamedTuple):
    """One device's part of each table."""

    totals: list[list[str]]
    operators: dict[str, str]
    failures: list[list[str]]


def page(reports: Sequence[Report], earlier: str) -> str:
    found = _findings_in(earlier)
    latest = {
        (x.device, *PureWindowsPath(x.file).parts[-2:], x.index): x
        for report in reports
        for x in report.results
    }
    for device in (device for report in reports for device in report.devices):
        own = [x for x in latest.values() if x.device == device.name]
        found[_code(device.name)] = Findings(
            [*_totals(device, own)], _operators(own), [*_failures(device.name, own)]
        )
    names = {name for x in found.values() for name in x.operators}
    operators = (
        [name, *(x.operators.get(name, "") for x in found.values())]
        for name in sorted(names, key=lambda name: (name == SEVERAL, name.lower()))
    )
    sections = [
        [INTRODUCTION, "## What has run", ""],
        _table(TOTALS, (row for x in found.values() for row in x.totals)),
        ["", "These have not run on real hardware at all:", ""],
        _table(["Device", "Written from"], _never_run(found)),
        ["", "## Operators", "", "The cases that pass or compile, of those with one operator.", ""],
        _table(["Operator", *found], operators),
        ["", "## Every case that does not pass", ""],
        _table(FAILURES, (row for x in found.values() for row in x.failures)),
        ["", "## What each profile works around"],
        *map(_profile, device_names(load_plugins().backends)),
    ]
    return "\n".join(line for section in sections for line in section) + "\n"


def _findings_in(text: str) -> dict[str, Findings]:
    """Reads back what `page` wrote."""
    tables = [
        [
            [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
            for line in block.splitlines()
        ]
        for block in text.split("\n\n")
        if block.startswith("|")
    ]
    totals, _, (header, _, *operators), failures = tables[:4]
    found = {
        device: Findings(
            [], {row[0]: row[i] for row in operators}, [row for row in failures if row[0] == device]
        )
        for i, device in enumerate(header[1:], 1)
    }
    device = ""
    for row in totals[2:]:
        found[device := row[0] or device].totals.append(row)
    return found


def _totals(device: DeviceUsed, results: Sequence[Result]) -> Iterator[list[str]]:
    suites = defaultdict(list)
    for result in results:
        suites[PureWindowsPath(result.file).parent.name].append(result)
    about = [_code(device.name), HOW[device.kind].format(device.hardware), device.runtime or ""]
    for suite, own in suites.items():
        yield [*about, f"{suite}: {len(own):,}", tally(own)]
        about = ["", "", ""]


def _never_run(found: dict[str, Findings]) -> Iterator[list[str]]:
    real = {name for name, x in found.items() if x.totals[0][1].startswith("real hardware")}
    return ([_code(name), source] for name, source in NEVER_RUN.items() if _code(name) not in real)


def _operators(results: Sequence[Result]) -> dict[str, str]:
    verdicts = defaultdict(list)
    for result in results:
        operator = result.operators[0] if len(result.operators) == 1 else SEVERAL
        verdicts[operator].append(_is_good(result))
    return {
        name: str(len(x)) if all(x) else f"**{sum(x)} of {len(x)}**" for name, x in verdicts.items()
    }


def _failures(name: str, results: Sequence[Result]) -> Iterator[list[str]]:
    groups = defaultdict(list)
    for result in results:
        if not _is_good(result):
            groups[result.status, _cause(result)].append(result.case)
    for (status, cause), cases in sorted(groups.items()):
        yield [_code(name), status, "<br>".join(cases), cause]


def _cause(result: Result) -> str:
    if result.status == "unsupported":
        first = (result.message or "").partition("\n")[0]
        return first.rpartition(f": {result.device} ")[2]
    for device, case, cause in CAUSES:
        is_wrong = result.status == "fail"
        if is_wrong and re.fullmatch(device, result.device) and re.search(case, result.case):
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
    given = [msgspec.json.decode(Path(file).read_bytes(), type=Report) for file in sys.argv[1:]]
    PAGE.write_text(page(given, PAGE.read_text(encoding="utf-8")), encoding="utf-8")
