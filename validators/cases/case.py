"""What every fixture reader yields, so that each device and report works with each format."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from nnconv.converter.errors import InputError, MissingDeviceError, NnconvError, quoted
from nnconv.converter.graph.graph import Graph
from nnconv.converter.source import Example, Model, Source
from nnconv.validators.models.kinds import source_model
from nnconv.validators.models.oracle import Run
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.options import Criteria

_NO_CRITERIA = Criteria()


@dataclass(frozen=True)
class DataCase:
    """A model and one set of data. A model with several sets is one case for each.

    Inputs that the example lacks are seeded, and outputs that it lacks come from the reference.
    """

    name: str
    build: Callable[[], Model]
    """Returns a new model each time."""
    example: Callable[[], Example] = Example
    criteria: Criteria = _NO_CRITERIA

    @classmethod
    def of(cls, source: Source) -> DataCase:
        return cls(source.name, source.build, source.example)

    def model(self) -> SourceModel:
        return source_model(self.build())

    def example_for(self, processor: str) -> Example:
        example = self.example()
        tolerance = None if processor == "cpu" else example.accelerator_tolerance
        return replace(example, tolerance=tolerance) if tolerance else example


@dataclass(frozen=True)
class ScriptCase:
    """A test that builds and runs graphs itself, and gives its own verdict."""

    name: str
    run: Callable[[Callable[[Graph], Run]], None]
    """Is given the function that loads a graph on the device. It returns if the test passed, and
    raises CaseFailed or CaseSkipped if not. If the device itself raised, that is the result,
    whatever the script made of it."""


@dataclass(frozen=True)
class SkippedCase:
    """A case that says nothing about a device, such as a test of the browser's own API."""

    name: str
    reason: str


type Case = DataCase | ScriptCase | SkippedCase


class CaseFailed(Exception):
    """A script's assertion did not hold."""


class CaseSkipped(Exception):
    """A case turned out, while it ran, to be one that cannot be tested here."""


class CriteriaError(NnconvError):
    """The user's data or criteria cannot be used. It ends the run, and is no case's result."""


class InvalidCriteriaError(CriteriaError, InputError):
    """Such as a rule for no output, or a damaged sample."""


class MissingOracleError(CriteriaError, MissingDeviceError):
    """The device that --against names is not on this machine."""


@contextmanager
def stopping_the_run(case: str | None = None) -> Iterator[None]:
    """Errors in the block become CriteriaErrors. One that names no file names the case."""
    try:
        yield
    except NnconvError as error:
        is_missing = isinstance(error, MissingDeviceError)
        kind = MissingOracleError if is_missing else InvalidCriteriaError
        fatal = kind(error.cause, error.hint)
        fatal.places = error.places or ([f"case {quoted(case)}"] if case else [])
        raise fatal from None
