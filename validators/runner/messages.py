"""What the scheduler and its workers say to each other."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nnconv.validators.cases.search import Fixture
from nnconv.validators.results import KIND_LABELS, DeviceUsed, Result, Status


class ListDevices(NamedTuple):
    """Answered with the name of every device that a backend knows."""


class ListCases(NamedTuple):
    """Answered with the names of a fixture's cases."""

    fixture: Fixture


class Open(NamedTuple):
    """Answered with a DeviceUsed."""

    device: str


class CheckPlatform(NamedTuple):
    """Raises unless one of these devices has the run's --platform."""

    devices: Sequence[str]


class Batch(NamedTuple):
    """Answered with Started, then Listing or NotAFixture, then a Result for each case in turn.

    The worker stops early once it has spent a while, so that the rest can be shared out.
    """

    fixture: Fixture
    device: DeviceUsed
    indices: Sequence[int] | None = None
    """None is every selected case."""
    only_check: bool = False
    """Raise what is wrong with the user's data or criteria, and run nothing."""


type Request = ListDevices | ListCases | Open | CheckPlatform | Batch


class Started(NamedTuple):
    """The device is open, so the time limit for reading the file begins."""


class Listing(NamedTuple):
    names: dict[int, str]
    """The batch's cases, by their place in the file."""


class Progress(NamedTuple):
    """A case is still at work, so its time limit begins again."""

    case: str
    done: int
    """Samples that have run. 0 while they are checked."""
    total: int


class NotAFixture(NamedTuple):
    """A file that was found in a folder is in none of the formats."""


class Used(NamedTuple):
    """What reading has used, which follows a batch's results."""

    shapes: set[str]
    """The entries of --shape that have matched an input so far."""
    files: list[Path]
    """The models, weights and data that have been read since this was last sent."""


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
        options=device.options,
        labels=KIND_LABELS.get(device.kind, ()),
    )
