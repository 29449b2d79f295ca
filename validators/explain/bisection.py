"""Finds the fewest steps that show a fault.

Each probe runs some steps on the device, as a model of their own, and the rest on the reference.
No value inside those steps becomes an output, so the runtime fuses them as it did before.
"""

from collections.abc import Callable, Sequence

from nnconv.validators.models.tracing import Trace

type Probe = Callable[[Sequence[int]], bool | None]
"""Whether these steps show the fault. None if they fail in another way, which proves nothing."""

_MOST_DROPPED_ONE_BY_ONE = 32
_MOST_GAPS = 4


def first_true[T](candidates: Sequence[T], test: Callable[[T], bool | None]) -> T:
    """Bisect. The last candidate is known to be true; one that gives None is passed over."""
    left = list(candidates)
    while len(left) > 1:
        middle = (len(left) - 1) // 2
        verdict = test(left[middle])
        if verdict is None:
            del left[middle]
        else:
            left = left[: middle + 1] if verdict else left[middle + 1 :]
    return left[0]


def fewest_steps(trace: Trace, shows: Probe, suspect: int | None = None) -> list[int]:
    """Given that all the steps together show it. They end at `suspect`, if it shows by then."""
    last = suspect
    if last is None or not shows(range(last + 1)):
        last = first_true(range(len(trace.steps)), lambda step: shows(range(step + 1)))
    ancestry = trace.ancestry(last)
    sizes = (2**power for power in range((len(ancestry) - 1).bit_length() + 1))
    endings = (ancestry[-size:] for size in sizes)
    chosen = next((steps for steps in endings if shows(steps)), [*range(last + 1)])
    if len(chosen) > _MOST_DROPPED_ONE_BY_ONE:
        chosen = _without_gaps(chosen, shows)
    if len(chosen) <= _MOST_DROPPED_ONE_BY_ONE:
        for step in [*chosen]:
            fewer = [other for other in chosen if other != step]
            if fewer and shows(fewer):
                chosen = fewer
    return chosen


def _without_gaps(steps: list[int], shows: Probe) -> list[int]:
    """Bisect for each step that is needed. Where error builds up all are, so this gives up."""
    *rest, last = steps
    needed: list[int] = []
    for _ in range(_MOST_GAPS):
        endings = [[*needed, *rest[start:], last] for start in range(len(rest), -1, -1)]
        rest = first_true(endings, shows)[len(needed) : -1]
        needed, rest = needed + rest[:1], rest[1:]
        if not rest:
            break
    return [*needed, *rest, last]
