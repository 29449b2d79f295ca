"""What `explain` reports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nnconv.validators.measurements import LayerError
from nnconv.validators.results import PASSING, Status

_MOST_LISTED_OPERATORS = 6

type Cause = Literal[
    "lowering",
    "pass",
    "runtime-optimizer",
    "kernel",
    "compiler",
    "float16",
    "fixture",
    "model",
    "unsupported",
    "unknown",
]


@dataclass(kw_only=True)
class Explanation:
    """Why one case fails on one device. `cause` is None if it does not fail, or if `layers`
    were measured in place of the search for a cause."""

    case: str
    device: str
    device_kind: str
    """Whether it is hardware, a software adapter, an emulator or a simulation."""
    options: dict[str, str] = field(default_factory=dict)
    """The runtime's options: from --option, and the driver's own."""
    status: Status
    """What `validate` gives the case."""
    message: str | None = None
    operator: str | None = None
    """The first source operator at which the device leaves the reference, as messages name it."""
    involved: list[str] = field(default_factory=list)
    """The fewest operators that the device has to run to show the fault, `operator` included."""
    cause: Cause | None = None
    culprit: str | None = None
    """The pass at fault, or the ONNX operators whose kernels or optimisation are."""
    summary: str | None = None
    """The cause, in a sentence."""
    evidence: list[str] = field(default_factory=list)
    """The experiments that it rests on."""
    sample: str | None = None
    """Which sample of --data was explained: the worst."""
    layers: list[LayerError] = field(default_factory=list)
    """From --layers, in the source's order."""
    fixture: Path | None = None
    """Where the smallest fixture that shows the fault was written."""
    needs_fast_math: bool = False
    """Whether only --fast-math converts that fixture as its TensorFlow.js source was."""
    needs_criteria: bool = False
    """Whether that fixture may fail only under the rules, tolerance and mask that were given."""

    @property
    def failed(self) -> bool:
        return self.status not in PASSING

    def rows(self) -> dict[str, str]:
        """What was found, under short headings."""
        others = self.involved[:-1]
        if len(others) > _MOST_LISTED_OPERATORS:
            others = [f"{len(others)} operators before it, from {others[0]}: no fewer show it"]
        rows = {
            "result": self.message,
            "sample": self.sample,
            "operator": self.operator,
            "only with": "\n".join(others),
            "cause": self.cause and f"{self.cause}: {self.summary}",
            "evidence": "\n".join(self.evidence),
        }
        return {label: text for label, text in rows.items() if text}
