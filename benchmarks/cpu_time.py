"""Times calls that run on this thread alone, by a clock that other work hardly moves."""

from collections.abc import Callable, Sequence
from time import thread_time

FEWEST_ROUNDS = 4


def fastest(calls: Sequence[Callable[[], object]], seconds_each: float = 1.0) -> list[float]:
    """Each call's lowest CPU time in milliseconds, over rounds in which they take turns."""
    rounds: list[list[float]] = []
    deadline = thread_time() + seconds_each * len(calls)
    while len(rounds) < FEWEST_ROUNDS or thread_time() < deadline:
        rounds.append([min(_milliseconds(call) for _ in range(3)) for call in calls])
    return list(map(min, zip(*rounds, strict=True)))


def _milliseconds(call: Callable[[], object]) -> float:
    start = thread_time()
    call()
    return (thread_time() - start) * 1000
