"""Every form of a channel permutation on each runtime, to check the devices' rules against.

python -m benchmarks.shuffle_forms [DEVICE...]
"""

import sys
from statistics import geometric_mean

from benchmarks.shuffle_timing import DEVICES, convert, race, shuffle
from nnconv.converter.passes.permutations.forms import FORMS

CASES = [
    ((110, 100, 24), -1, 2),
    ((110, 100, 24), -1, 8),
    ((56, 56, 96), -1, 2),
    ((56, 56, 96), -1, 4),
    ((28, 28, 128), -1, 8),
    ((64, 64, 12), -1, 6),
    ((1, 116, 28, 28), 1, 2),
    ((1, 24, 110, 100), 1, 8),
    ((500, 48, 4), 1, 4),
]
"""A shape, its axis of channels, and the number of groups."""
FUNCTIONS = {"dealt": "ConcatGatherUnsorted", "sorted": "SplitConcatSortedShared"}


def main(device: str) -> None:
    print(f"\n{device + ', µs; * is the rule':32}{''.join(f'{form:>11}' for form in FORMS)}")
    losses = []
    for shape, axis, groups in CASES:
        for function, variant in FUNCTIONS.items():
            trial = shuffle(variant, shape, groups, axis)
            ((site, (chosen, forms)),) = convert(trial, device).choices.items()
            models = {form: (trial, convert(trial, device, tuned={site: form})) for form in forms}
            times = race(device, models, 0.1)
            losses.append(times[chosen] / min(times.values()))
            cells = {form: f"{'*' * (form == chosen)}{ms * 1000:.0f}" for form, ms in times.items()}
            name = f"{'x'.join(map(str, shape))} G={groups} {function}"
            print(f"{name:32}{''.join(cells.get(form, '').rjust(11) for form in FORMS)}")
    typical, worst = geometric_mean(losses), max(losses)
    print(f"the rule's form takes {typical:.2f} of the best form's time, and at worst {worst:.2f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or DEVICES:
        main(name)
