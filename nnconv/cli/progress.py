"""The progress bar of a long run."""

import os
import sys
import time
from typing import TYPE_CHECKING

from nnconv.validators.results import Result

if TYPE_CHECKING:
    from rich.progress import Progress

_FIRST_DRAW_SECONDS, _REDRAW_SECONDS, _LOG_SECONDS = 1.5, 0.1, 5.0


class ProgressDisplay:
    """Draws a bar on stderr once a run turns out long. A log gets a line now and then instead."""

    def __init__(self) -> None:
        watched = sys.stderr.isatty() and sys.stdout.isatty()
        self._draws = watched and not os.environ.get("NO_COLOR")
        self._start = time.monotonic()
        self._next = self._start + (_FIRST_DRAW_SECONDS if self._draws else _LOG_SECONDS)
        self._done = self._failing = 0
        self._bar: Progress | None = None

    def result(self, fraction: float, result: Result) -> None:
        self._done, self._failing = self._done + 1, self._failing + result.fails
        if self._draws:
            self.sample(
                fraction, f"{result.device}: {self._done:,} done, {self._failing:,} failing"
            )

    def sample(self, fraction: float, text: str) -> None:
        if (now := time.monotonic()) < self._next:
            return
        if not self._draws:
            print(text, file=sys.stderr, flush=True)
            self._next = now + max(_LOG_SECONDS, (now - self._start) / 10)
            return
        self._bar = bar = self._bar or _new_bar()
        bar.update(bar.task_ids[0], completed=fraction, description=text, refresh=True)
        self._next = now + _REDRAW_SECONDS

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


def _new_bar() -> Progress:
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    # A case's name is not markup.
    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
    # Without auto_refresh there is no thread, so workers can still be forked.
    bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True)
    bar.add_task("", total=1)
    bar.start()
    return bar
