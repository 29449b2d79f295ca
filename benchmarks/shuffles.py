"""Channel shuffles, optimised beside literal, and beside tfjs's wasm backend.

python -m benchmarks.shuffles [HxWxC ...]
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple, get_args

from benchmarks import peers
from benchmarks.shuffle_timing import DEVICES, convert, race, shuffle
from nnconv.plugins.operators.channel_shuffle import Variant

VARIANTS = get_args(Variant.__value__)
SORTED = "SplitConcatSortedShared"
GROUPS = (2, 3, 4, 8)
SUITE_SHAPE = "110x100x24"
OTHER_SHAPES = ("75x75x36", "37x53x48", "20x20x192", "160x90x16", "96x96x72")
"""The devices' rules were fitted to other shapes than these."""
TFJS = ("@tensorflow/tfjs-core@4.22.0", "@tensorflow/tfjs-backend-wasm@4.22.0")


class Size(NamedTuple):
    height: int
    width: int
    channels: int
    groups: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels} G={self.groups}"


class Times(NamedTuple):
    """Milliseconds by variant."""

    literal: dict[str, float]
    optimised: dict[str, float]

    @property
    def gain(self) -> float:
        return geometric_mean(self.literal[v] / self.optimised[v] for v in VARIANTS)

    @property
    def against_best_literal(self) -> float:
        """The worst variant's time, over that of the best literal form of the same function."""
        return max(
            self.optimised[variant]
            / min(ms for v, ms in self.literal.items() if (v == SORTED) == (variant == SORTED))
            for variant in VARIANTS
        )


def sizes_of(shape: str) -> list[Size]:
    height, width, channels = map(int, shape.split("x"))
    return [Size(height, width, channels, g) for g in GROUPS if channels % g == 0]


def measure(size: Size, device: str) -> Times:
    trials = {variant: shuffle(variant, size[:3], size.groups) for variant in VARIANTS}
    models = {
        (variant, optimize): (trial, convert(trial, device, optimize=optimize))
        for variant, trial in trials.items()
        for optimize in (False, True)
    }
    times = race(device, models, 0.12)
    return Times(*({v: times[v, optimize] for v in VARIANTS} for optimize in (False, True)))


def tfjs_fastest(sizes: list[Size]) -> dict[Size, float]:
    environment = os.environ | {"NODE_PATH": str(peers.node_peer("tfjs-wasm", *TFJS))}
    command = ["node", str(Path(__file__).with_name("shuffles_tfjs.js")), json.dumps(sizes)]
    times = json.loads(subprocess.check_output(command, env=environment))
    return {size: min(each.values()) for size, each in zip(sizes, times, strict=True)}


def report(title: str, sizes: list[Size]) -> None:
    tfjs = tfjs_fastest(sizes)
    for device in DEVICES:
        print(f"\n{device}, {title}: µs for transpose, gather, split and convolution")
        print(f"{'':16}{'literal':>28}{'optimised':>28}   gain  /best literal  tfjs wasm")
        rows = {size: measure(size, device) for size in sizes}
        leads = {size: tfjs[size] / max(row.optimised.values()) for size, row in rows.items()}
        for size, row in rows.items():
            cells = "".join(f"{ms * 1000:7.0f}" for column in row for ms in column.values())
            ratios = f"{row.gain:6.2f}x{row.against_best_literal:15.2f}"
            print(f"{size!s:16}{cells}{ratios}{tfjs[size] * 1000:11.0f}")
        gain = geometric_mean(row.gain for row in rows.values())
        worst = max(row.against_best_literal for row in rows.values())
        print(f"optimised is {gain:.2f}x as fast as literal (geometric mean)")
        print(f"the worst case takes {worst:.2f} of the time of its function's best literal form")
        least, typical = min(leads.values()), geometric_mean(leads.values())
        print(f"it is {typical:.1f}x as fast as tfjs's fastest variant, and at least {least:.1f}x")


if __name__ == "__main__":
    if not sys.argv[1:]:
        report("the suite's shape", sizes_of(SUITE_SHAPE))
    report("other shapes", [s for shape in sys.argv[1:] or OTHER_SHAPES for s in sizes_of(shape)])
