"""The errors that users see. Each names the place, the cause and, if there is one, the way out."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self


class NnconvError(Exception):
    """A failure that is reported as a message and an exit status, never as a traceback."""

    exit_status = 2

    def __init__(self, cause: str, hint: str | None = None) -> None:
        super().__init__(cause, hint)
        self.cause = cause
        self.hint = hint
        self.places: list[str] = []

    def at(self, place: object) -> Self:
        """Say where it happened. Callers add places from the innermost outwards."""
        if self.places[:1] != [str(place)]:
            self.places.insert(0, str(place))
        return self

    def inside(self, place: object) -> Self:
        """Leave out the outermost place, if it is this one, which the reader is told anyway."""
        if self.places[:1] == [str(place)]:
            del self.places[0]
        return self

    def __str__(self) -> str:
        message = ": ".join([*self.places, self.cause])
        return f"{message}\n{self.hint}" if self.hint else message


class InputError(NnconvError):
    """A file, graph or option is not valid."""


class OutputError(NnconvError):
    """A file cannot be written."""


class PluginError(NnconvError):
    """A plugin cannot be loaded, or broke the plugin interface."""


class PluginWarning(UserWarning):
    """An installed plugin is broken, and was left out."""


class UnsupportedError(NnconvError):
    """A valid model needs an operator, type or rank that the device lacks."""

    refusals: Mapping[str, str] = {}
    """The reason at each place, if the cause is a list of them."""
    remedies: Mapping[str, str] = {}
    """What to do, for the places that have a way out of their own."""

    @classmethod
    def listing(
        cls, device: str, refusals: Mapping[str, str], remedies: Mapping[str, str] | None = None
    ) -> Self:
        """Each reason continues a sentence that starts with the device's name."""
        lines = (f"{place}: {device} {reason}" for place, reason in refusals.items())
        remedies = remedies or {}
        error = cls("\n".join(lines), "\n".join(dict.fromkeys(remedies.values())) or None)
        error.refusals, error.remedies = refusals, remedies
        return error


class CheckFailed(NnconvError):
    """A converted or compiled model did not give the right results."""

    exit_status = 1


class MissingDeviceError(NnconvError):
    """A requested device, or its runtime, is not on this machine."""

    exit_status = 3


class BrokenDeviceError(MissingDeviceError):
    """A device is there, but cannot run the simplest model."""


class SeveralErrors(NnconvError):
    """All the failures of one run."""

    def __init__(self, errors: list[NnconvError]) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.errors = errors
        self.exit_status = max(error.exit_status for error in errors)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Errors raised in the block say that they happened at `place`."""
    try:
        yield
    except NnconvError as error:
        raise error.at(place) from None


@contextmanager
def blamed_on(operator: object, part: str) -> Iterator[None]:
    """Around a call into an operator plugin, so that whatever it raises names the operator."""
    try:
        yield
    except NnconvError as error:
        raise error.at(operator) from None
    except MemoryError:
        raise
    except Exception as error:
        # onnx_ir's complaint about `x * y`.
        hint = "write op.Mul(x, y) for x * y, and so on" if "magic handler" in str(error) else None
        cause = f"its {part} failed{_line_in_plugin(error)}: {error!r}"
        raise PluginError(cause, hint).at(operator) from error


def _line_in_plugin(error: Exception) -> str:
    """The last line that ran in the first file that the converter called."""
    import traceback

    converter = Path(__file__).parent
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if not Path(frame.filename).is_relative_to(converter)]
    own = [frame for frame in outside if frame.filename == outside[0].filename]
    return f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""


def require(condition: object, cause: str, hint: str | None = None) -> None:
    """Raise an InputError unless the condition holds."""
    if not condition:
        raise InputError(cause, hint)


def printable(text: str) -> str:
    """Escape NUL, terminal controls and other invisible characters, so that text stays text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(name: object) -> str:
    """A user's name for something, as it appears in a message."""
    return f'"{printable(str(name))}"'


def did_you_mean(name: str, known: list[str], likeness: float = 0.6) -> str | None:
    """A hint naming the known word nearest to a misspelt one."""
    import difflib

    matches = difflib.get_close_matches(name, known, n=1, cutoff=likeness)
    return f"did you mean {quoted(matches[0])}?" if matches else None
