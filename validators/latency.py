"""Measures latency, by each session's own timer."""

import math
import sys
from collections.abc import Callable, Sequence
from time import perf_counter

from nnconv.plugins.backend import Timer
from nnconv.validators.results import Latency

DEFAULT_RUNS = 20
DEFAULT_SECONDS = 0.1
_FEWEST_TURNS, _TURN_SECONDS = 3, 0.02


def timed[T](call: Callable[[], T]) -> tuple[T, float]:
    """What the call returns, and its milliseconds."""
    start = perf_counter()
    value = call()
    return value, _milliseconds(perf_counter() - start)


def measure(timer: Timer, runs: int, seconds: float = math.inf) -> Latency:
    """Time `runs` warm runs, or as many as fit in `seconds`, but at least one."""
    times = timer(runs, seconds)
    if len(times) == 1 < runs:
        # ONNX Runtime plans its memory on a session's second run, so that one alone misleads.
        times = timer(1, seconds)
    return _summary(times)


def measure_in_turn(timers: Sequence[Timer], seconds: float) -> list[Latency]:
    """Time models for about `seconds` each, in short turns, so that drift hits all alike."""
    samples: list[list[float]] = [[] for _ in timers]
    deadline, turns = perf_counter() + seconds * len(timers), 0
    while timers and (turns < _FEWEST_TURNS or perf_counter() < deadline):
        for timer, times in zip(timers, samples, strict=True):
            timer(1, math.inf)  # the others have had the cache
            times += timer(sys.maxsize, _TURN_SECONDS)
        turns += 1
    return [*map(_summary, samples)]


def _summary(times: list[float]) -> Latency:
    times.sort()
    count = len(times)
    median = (times[count // 2] + times[(count - 1) // 2]) / 2
    return Latency(_milliseconds(median), _milliseconds(times[math.ceil(0.95 * count) - 1]), count)


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 6)
