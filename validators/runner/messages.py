"""What the scheduler and its workers say to each other."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nnconv.validators.cases.search import Fixture
from nnconv.validators.results import DeviceUsed, Label, Result, Status

_KIND_LABELS: dict[str, Label] = {
    "software": "software",
    "simulation": "simulation",
    "compiler": "compile-only",
}


class ListDevices(NamedTuple):
    """Answered with the name of every device that a backend knows."""


class ListCases(NamedTuple):
    """Answered with the names of a fixture's cases."""

    fixture: Fixture


class Open(NamedTuple):
    """Answered with a DeviceUsed."""

    device: str


class Batch(NamedTuple):
    """Answered with Started, then Listing or NotAFixture, then a Result for each case in turn.

    The worker stops early once it has spent a while, so that the rest can be shared out.
    """

    fixture: Fixture
    device: DeviceUsed
    indices: Sequence[int] | None = None
    """None is every selected case."""


class Started(NamedTuple):
    """The device is open, so the time limit for reading the file begins."""


class Listing(NamedTuple):
    names: dict[int, str]
    """The batch's cases, by their place in the file."""


class NotAFixture(NamedTuple):
    """A file that was found in a folder is in none of the formats."""


class ReplaceWorker(NamedTuple):
    """An accelerator has raised an error, and may fail whatever else this process gives it."""


class ShapesUsed(NamedTuple):
    """The entries of --shape that have matched an input so far."""

    names: set[str]


class FilesRead(NamedTuple):
    """The models, weights and data that have been read since this was last sent."""

    paths: list[Path]


def blank_result(batch: Batch, index: int, name: str, status: Status = "error") -> Result:
    device = batch.device
    return Result(
        file=batch.fixture.name,
        case=name,
        index=index,
        device=device.name,
        status=status,
        runtime=device.runtime,
        hardware=device.hardware,
        precision=device.precision,
        labels=(_KIND_LABELS[device.kind],) if device.kind in _KIND_LABELS else (),
    )
