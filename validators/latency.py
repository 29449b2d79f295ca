"""Measures latency, by each session's own timer."""

import math
import sys
from collections.abc import Callable, Sequence
from itertools import accumulate
from statistics import geometric_mean, median
from time import perf_counter

from nnconv.plugins.backend import Timer
from nnconv.validators.measurements import Ratio
from nnconv.validators.results import Latency

DEFAULT_RUNS = 20
DEFAULT_SECONDS = 0.1
_TURN_SECONDS = 0.02
_ONE_TAIL_IN = 40
_FEWEST_TURNS = 6  # the fewest that give a 95% interval
_TICK = 1e-9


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


def measure_in_turn(timers: Sequence[Timer], seconds: float) -> list[Turns]:
    """Time models for about `seconds` each, in short turns, so that drift hits all alike."""
    models = [Turns() for _ in timers]
    deadline, turns = perf_counter() + seconds * len(timers), 0
    while timers and (turns < _FEWEST_TURNS or perf_counter() < deadline):
        for timer, model in zip(timers, models, strict=True):
            timer(1, math.inf)  # the others have had the cache
            model.append(timer(sys.maxsize, _TURN_SECONDS))
        turns += 1
    return models


class Turns(list[list[float]]):
    """One model's times, turn by turn."""

    def latency(self) -> Latency:
        return _summary([time for turn in self for time in turn])

    def speed_up_over(self, other: Turns) -> Ratio:
        """The median of the turns' ratios. The interval is the sign test's, which assumes no
        distribution, so a turn that another program interrupted does it no harm."""
        pairs = zip(map(median, self), map(median, other), strict=True)
        ratios = sorted(max(theirs, _TICK) / max(own, _TICK) for own, theirs in pairs)
        count = len(ratios)
        tails = accumulate(math.comb(count, below) for below in range(count))
        outside = max(sum(tail * _ONE_TAIL_IN <= 2**count for tail in tails) - 1, 0)
        return Ratio(
            *(float(f"{x:.4g}") for x in (median(ratios), ratios[outside], ratios[~outside]))
        )


def mean_ratio(ratios: Sequence[Ratio]) -> Ratio:
    """The geometric mean, with the interval that independent errors give it."""
    mean = geometric_mean(x.value for x in ratios)
    below = math.hypot(*(math.log(x.value / x.low) for x in ratios)) / len(ratios)
    above = math.hypot(*(math.log(x.high / x.value) for x in ratios)) / len(ratios)
    return Ratio(mean, mean / math.exp(below), mean * math.exp(above))


def _summary(times: list[float]) -> Latency:
    times.sort()
    count = len(times)
    p95 = times[math.ceil(0.95 * count) - 1]
    return Latency(_milliseconds(median(times)), _milliseconds(p95), count)


def _milliseconds(seconds: float) -> float:
    return round(seconds * 1000, 6)
