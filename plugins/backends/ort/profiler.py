"""Reads ONNX Runtime's profile, and finds the model's nodes behind each of its kernels."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from nnconv.plugins import backend
from nnconv.plugins.backend import KernelTime

_SUFFIX = "_kernel_time"
_ADDED_BY_THE_RUNTIME = ("Reorder", "Memcpy")
_MOST_RUNS = 50
_WARM_UP_RUNS = 2  # the runtime plans its memory in the second


def profile(
    load: Callable[[Callable[[Any], Any]], Any], inputs: Any, seconds: float, *, save_graph: bool
) -> list[KernelTime]:
    """`load` makes an OrtSession, with options that the function which it is given has changed."""
    with tempfile.TemporaryDirectory(prefix="nnconv-", ignore_cleanup_errors=True) as folder:
        optimized = Path(folder, "optimized.onnx")

        def profiling(options: Any) -> Any:
            options.enable_profiling, options.profile_file_prefix = True, str(Path(folder, "run"))
            if save_graph:
                options.optimized_model_filepath = str(optimized)
                key = "session.optimized_model_external_initializers_file_name"
                options.add_session_config_entry(key, "optimized.data")
            return options

        session = load(profiling)
        for _ in range(_WARM_UP_RUNS):
            session.run(inputs)
        session.timer(inputs)(_MOST_RUNS, seconds)
        events = json.loads(Path(session.end_profiling()).read_bytes())
        nodes = backend.without_weights(optimized).graph.node if save_graph else []
    outputs = {node.name: tuple(node.output) for node in nodes}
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
            run = sum(start <= event["ts"] for start in starts) - 1
            times[event["name"].removesuffix(_SUFFIX), kind][run] += event["dur"]
            body_ends = end if kind in ("If", "Loop", "Scan") else body_ends
    return times


def _names(name: str, kind: str, outputs: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """A fused kernel has a new name, but the old outputs. One in NCHWc is named after those."""
    if kind.startswith(_ADDED_BY_THE_RUNTIME):
        return ()
    stem = name.removesuffix("_nchwc")
    return name, stem, stem.removesuffix("_bn"), *outputs.get(name, ())
