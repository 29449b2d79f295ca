"""The progress bar of a long run."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from nnconv.validators.results import Result

if TYPE_CHECKING:
    from rich.progress import Progress

_FIRST_DRAW_SECONDS, _REDRAW_SECONDS = 1.5, 0.1


@contextmanager
def progress_bar() -> Iterator[Callable[[float, Result], None] | None]:
    """A callback that draws on stderr once a run turns out long, or None if nobody is watching."""
    if not (sys.stderr.isatty() and sys.stdout.isatty()) or os.environ.get("NO_COLOR"):
        yield None
        return
    next_draw, done, failing = time.monotonic() + _FIRST_DRAW_SECONDS, 0, 0

    def update(fraction: float, result: Result) -> None:
        nonlocal next_draw, done, failing
        done, failing = done + 1, failing + result.fails
        if time.monotonic() >= next_draw:
            text = f"{result.device}: {done:,} done, {failing:,} failing"
            bar().update(bar().task_ids[0], completed=fraction, description=text, refresh=True)
            next_draw = time.monotonic() + _REDRAW_SECONDS

    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(_new_bar()))
        yield update


def _new_bar() -> Progress:
    from rich.console import Console
    from rich.progress import Progress

    # Without auto_refresh there is no thread, so workers can still be forked.
    bar = Progress(console=Console(stderr=True), auto_refresh=False, transient=True)
    bar.add_task("", total=1)
    return bar
