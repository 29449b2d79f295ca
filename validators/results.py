"""The one result model. Every report is a view of it, and `--json` is its direct encoding."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal, get_args

import msgspec

from nnconv.validators.measurements import LayerError, LayerTime, Ratio

type Status = Literal[
    "pass", "pass-fp16", "pass-fallback", "compiled", "skipped", "unsupported", "fail", "error",
    "crash", "timeout",
]  # fmt: skip
STATUSES: tuple[Status, ...] = get_args(Status.__value__)
PASSING: tuple[Status, ...] = ("pass", "pass-fp16", "pass-fallback", "compiled")
JUDGED: tuple[Status, ...] = ("pass", "pass-fp16", "pass-fallback", "fail")
"""The model ran, and its outputs were compared."""

WHOLE_FILE = "(file)"
"""The case name of a result about a file that could not be read."""

type Label = Literal[
    "software", "emulator", "simulation", "compile-only", "constant", "no-device", "seeded",
    "reference", "shared", "tuned", "oracle-ort", "not-compared", "unvarying", "magnified",
    "widened", "against", "mixed",
]  # fmt: skip
LABELS: dict[Label, str] = {
    "software": "ran on a software adapter, not on hardware",
    "emulator": "ran on the vendor's emulator, not on hardware, and was not timed",
    "mixed": "may have run on the CPU: the runtime places the work, and does not say where",
    "simulation": "simulated: no device ran",
    "compile-only": "given to the compiler only: nothing ran",
    "constant": "folded to a constant: the outputs depend on no input, so no kernel need have run",
    "no-device": "tested graph building only: nothing reached the device",
    "seeded": "run on seeded inputs",
    "reference": "had no expected outputs: compared with the NumPy reference",
    "oracle-ort": "had no expected outputs: compared with unoptimised ONNX Runtime",
    "against": "compared with what --against names",
    "not-compared": "left an output unchecked: no oracle gives its values",
    "unvarying": "gave the same outputs for other seeded inputs, so a pass proves little",
    "magnified": "needed a wider budget, as the model was measured to magnify rounding",
    "widened": "float16 may have run in float32, which hides overflows: try --device sim:declared",
    "shared": "timed while other jobs shared the machine",
    "tuned": "converted with a tuning file, which changed the model",
}
CAVEATS: dict[Label, str] = {
    "software": "on a software adapter",
    "emulator": "on an emulator",
    "mixed": "that may have run on the CPU",
    "simulation": "in a simulation",
    "compile-only": "compile-only",
    "constant": "folded to a constant",
    "no-device": "that reached no device",
    "seeded": "on seeded inputs",
    "oracle-ort": "compared with ONNX Runtime",
    "not-compared": "with an output not compared",
    "unvarying": "whose outputs do not vary",
    "magnified": "with a wider budget",
    "widened": "whose float16 may have run in float32",
    "tuned": "with a tuning file",
}
"""The labels that limit what a pass is worth, in brief. These show without -v."""
KIND_LABELS: dict[str, tuple[Label, ...]] = {
    "software": ("software",),
    "emulator": ("emulator",),
    "simulation": ("simulation",),
    "compiler": ("compile-only",),
    "mixed": ("mixed",),
}
"""What every result from a device of each kind is labelled with."""
UNTIMED_KINDS = {"emulator": "an emulator", "simulation": "a simulation"}

type Rule = Literal["fixture", "option", "operators", "magnitude"]
RULES: dict[Rule, str] = {
    "fixture": "the fixture's tolerance",
    "option": "--atol and --rtol",
    "operators": "the sum of the operators' budgets",
    "magnitude": "the magnitude of each element and of similar ones",
}

type Standing = Literal["known", "new", "worse", "fixed", "slower"]

type Metrics = dict[str, float | None]
"""One output's, by name. None if its error is infinite or NaN."""
EXACT_SNR = 999.0
"""The `snr` of equal values, in decibels. JSON has no infinity."""


class Latency(msgspec.Struct, frozen=True):
    """Warm runs, in milliseconds."""

    median: float
    p95: float
    runs: int


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """The element of an output that is furthest from its expected value, for its budget."""

    output: str
    index: tuple[int, ...]
    got: str
    expected: str
    distance: float | None
    """Null if there is none: only one of the two is NaN, or infinite."""
    budget: float
    unit: Literal["ULP", "absolute"]
    in_float16: bool = False
    """Whether float32 values were compared as float16."""
    outside: int
    """How many of the output's elements are past their budget."""
    size: int


class LiteralModel(msgspec.Struct, frozen=True):
    """What became of a case's `--no-optimize` model, which `nnconv bench` times beside it."""

    status: Status
    message: str | None
    latency_ms: Latency | None


class Result(msgspec.Struct, kw_only=True):
    """What became of one case on one device."""

    file: str
    case: str
    device: str
    status: Status
    message: str | None = None
    latency_ms: Latency | None = None
    literal: LiteralModel | None = None
    """Null, except from `nnconv bench`."""
    against_latency_ms: Latency | None = None
    """Of what `nnconv bench --against` names."""
    speed_up: Ratio | None = None
    """Over that, or else over the literal model."""
    layer_times: list[LayerTime] = []
    """From `nnconv bench --layers`, in the source's order."""
    layer_errors: list[LayerError] = []
    """From `nnconv explain --layers`, in the source's order."""
    compile_ms: float | None = None
    """The time that the runtime took to load the converted model."""
    first_run_ms: float | None = None
    runtime: str | None = None
    hardware: str | None = None
    precision: str | None = None
    options: dict[str, str] = {}
    """The runtime's options that the model ran with: from --option, and the driver's own."""
    labels: tuple[Label, ...] = ()
    rule: Rule | None = None
    """Where the budget came from."""
    worst: Difference | None = None
    """Null if the outputs were exact, or no values were compared."""
    wrong_outputs: dict[str, Difference | None] = {}
    """Each wrong output's worst element. Null if it is missing, or of the wrong shape or type."""
    gated: bool = False
    """Whether the user gave data or criteria. A baseline then keeps the metrics of a pass too."""
    against: str | None = None
    """The model or the device that gave the expected values."""
    requirements: tuple[str, ...] = ()
    """The rules of --require."""
    samples: int | None = None
    """Null, and with no metrics, for a WebNN test case that is not gated."""
    metrics: dict[str, Metrics] = {}
    """By output, over all samples."""
    worst_sample: str | None = None
    """Of --data: by a rule that is not met, else by the first rule, else by the tolerance."""
    worst_sample_index: int | None = None
    worst_samples: dict[str, str] = {}
    """Each output's: by its rule, else by `snr`."""
    sample_snr: list[float] = []
    """For each sample of --data, the `snr` of its worst output."""
    fallback: tuple[str, ...] = ()
    """The nodes that the device left to the CPU, under --allow-fallback."""
    saved_outputs: str | None = None
    """The folder that --save-outputs wrote."""
    operators: tuple[str, ...] = ()
    index: int = 0
    """The case's place in its file. Names need not be unique."""
    bad_input: bool = False
    """Whether the error is in the fixture itself."""
    baseline: Standing | None = None
    """How it stands against --baseline."""
    fails: bool = False
    """Whether it fails the run."""

    def add_labels(self, labels: Iterable[Label]) -> None:
        self.labels = (*dict.fromkeys((*self.labels, *labels)),)

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers send one for each case, and msgspec's own pickle repeats every field's name."""
        return _unpickled, msgspec.structs.astuple(self)


def _unpickled(*values: Any) -> Result:
    """A run may keep a million results, so they share the texts that they have in common."""
    fields = dict(zip(Result.__struct_fields__, values, strict=True))
    for name in ("file", "device", "status", "runtime", "hardware", "precision", "rule"):
        fields[name] = fields[name] and sys.intern(fields[name])
    return Result(**fields)


class DeviceUsed(msgspec.Struct, frozen=True, kw_only=True):
    """One column of a report."""

    name: str
    runtime: str | None = None
    hardware: str | None = None
    precision: str | None = None
    options: dict[str, str] = {}
    """What --option gave."""
    kind: Literal["hardware", "software", "emulator", "simulation", "compiler", "mixed", "missing"]
    missing: str | None = None
    """Why the device could not be opened, under --skip-missing."""


class Report(msgspec.Struct, kw_only=True):
    """A run of `nnconv validate`."""

    format: Literal["nnconv-report"] = "nnconv-report"
    version: Literal[1] = 1
    nnconv: str
    exit_status: int = 0
    interrupted: bool = False
    seconds: float = 0.0
    jobs: int = 1
    threads: int | None = None
    """Threads for each job's runtime. Null is the runtime's own choice."""
    devices: list[DeviceUsed] = []
    ignored: list[str] = []
    """Files in searched folders that are not fixtures."""
    results: list[Result] = []

    @property
    def ok(self) -> bool:
        return self.exit_status == 0

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.fails]

    @property
    def bad_files(self) -> set[str]:
        """The files in which no case is valid."""
        sound = {x.file for x in self.results if not (x.bad_input and x.fails)}
        return {x.file for x in self.results} - sound

    def on(self, device: str) -> list[Result]:
        return [result for result in self.results if result.device == device]


def count_statuses(results: Iterable[Result]) -> dict[Status, int]:
    """The statuses that occur, from best to worst, with their counts."""
    counts = Counter(result.status for result in results)
    return {status: counts[status] for status in STATUSES if counts[status]}


def numbered(results: Iterable[Result]) -> Iterator[tuple[Result, int]]:
    """Each result, with the count so far of the cases of that name in its file."""
    seen = Counter[tuple[str, str, str]]()
    for result in results:
        seen[key := (result.device, result.file, result.case)] += 1
        yield result, seen[key]


def unique_name(case: str, occurrence: int) -> str:
    return case if occurrence == 1 else f"{case} #{occurrence}"


def metric_text(metric: str, value: float | None, beside: float = 1) -> str:
    """With as many digits as tell it from `beside`."""
    if value is None:
        return "not finite"
    if metric == "snr" and value == EXACT_SNR:
        return "exact"
    texts = (f"{value:.{digits}g}" for digits in range(4, 18))
    text = next(x for x in texts if (float(x) - beside) * (value - beside) > 0 or value == beside)
    return f"{text} dB" if metric == "snr" else text
