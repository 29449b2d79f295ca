"""What `explain` reports."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nnconv.validators.results import Status

type Cause = Literal[
    "lowering",
    "pass",
    "runtime-optimizer",
    "kernel",
    "compiler",
    "float16",
    "fixture",
    "unsupported",
    "unknown",
]


@dataclass(kw_only=True)
class Explanation:
    """Why one case fails on one device. For a case that does not fail, `cause` is None."""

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
    fixture: Path | None = None
    """Where the smallest fixture that shows the fault was written."""
    needs_fast_math: bool = False
    """Whether only --fast-math converts that fixture as its TensorFlow.js source was."""
