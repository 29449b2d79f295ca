"""Reads ONNX Runtime's profile, and finds the model's nodes behind each of its kernels."""

import json
import math
import re
import tempfile
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any

from nnconv.plugins.backend import Array, KernelTime, Session, Timer, without_weights

_SUFFIX = "_kernel_time"
_ADDED_BY_THE_RUNTIME = ("Reorder", "Memcpy")
_WIDENED = "InsertedPrecisionFreeCast_"
_CAN_SAVE_GRAPH = ("ort:cpu", "ort:cuda", "ort:webgpu")
"""The other providers compile nodes into parts that no file can hold."""
_FEWEST_RUNS, _MOST_RUNS = 4, 30
_WARM_UP_RUNS = 2  # the runtime plans its memory in the second


class Profiler(ExitStack):
    """Holds the files that the runtime writes for one profile."""

    def __init__(self, device: str) -> None:
        super().__init__()
        folder = tempfile.TemporaryDirectory(prefix="nnconv-", ignore_cleanup_errors=True)
        self._folder = Path(self.enter_context(folder))
        self._graph = self._folder / "optimized.onnx" if device in _CAN_SAVE_GRAPH else None

    def enable(self, options: Any) -> None:
        options.enable_profiling, options.profile_file_prefix = True, str(self._folder / "run")
        if self._graph:
            options.optimized_model_filepath = str(self._graph)
            key = "session.optimized_model_external_initializers_file_name"
            options.add_session_config_entry(key, "optimized.data")

    def run(
        self, load: Callable[[], Session], inputs: Mapping[str, Array], seconds: float
    ) -> list[KernelTime]:
        # The runtime writes the profile as its session ends.
        run_for_profile(load().timer(inputs), seconds)
        # A session that was refused leaves a short one.
        written = max(self._folder.glob("*.json"), key=lambda file: file.stat().st_size)
        nodes = without_weights(self._graph).graph.node if self._graph else []
        outputs = {node.name: tuple(node.output) for node in nodes}
        return kernel_times(json.loads(written.read_bytes()), outputs)


def run_for_profile(timer: Timer, seconds: float) -> None:
    timer(_WARM_UP_RUNS + _FEWEST_RUNS, math.inf)
    timer(_MOST_RUNS, seconds)


def kernel_times(events: list[Any], outputs: dict[str, tuple[str, ...]]) -> list[KernelTime]:
    """`outputs` has those of each node in the optimised graph, if that is known."""
    return [
        KernelTime(kind, _names(name, kind, outputs), median(times[_WARM_UP_RUNS:]) / 1e6)
        for (name, kind), times in _microseconds(events).items()
    ]


def _microseconds(events: list[Any]) -> dict[tuple[str, str], list[int]]:
    """Each kernel's time in each run. A loop's time holds that of its body's kernels."""
    starts = sorted(x["ts"] for x in events if x["name"] == "model_run")
    kernels = [x for x in events if x["cat"] == "Node" and x["name"].endswith(_SUFFIX)]
    times: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * len(starts))
    body_ends = -1
    for event in sorted(kernels, key=lambda x: (x["ts"], -x["dur"])):
        kind, end = event["args"]["op_name"], event["ts"] + event["dur"]
        if event["ts"] >= body_ends:
            run = bisect(starts, event["ts"]) - 1
            times[event["name"].removesuffix(_SUFFIX), kind][run] += event["dur"]
            body_ends = end if kind in ("If", "Loop", "Scan") else body_ends
    return times


def _names(name: str, kind: str, outputs: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """A fused kernel has a new name, but the old outputs. One in NCHWc is named after those."""
    if kind.startswith(_ADDED_BY_THE_RUNTIME) or (kind == "Cast" and name.startswith(_WIDENED)):
        return ()
    stem = re.sub(r"_nchwc(_token_\d+)?$", "", name).removeprefix(_WIDENED)
    return name, stem, stem.removesuffix("_bn"), *outputs.get(name, ())
