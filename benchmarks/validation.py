"""Whole-process `nnconv validate` on a folder of WebNN cases, beside pywebnn and the same runtime.

    python -m benchmarks.validation FOLDER [cpu] [openvino:cpu]

The peer starts from graphs and arrays that are already in its own formats, runs each case once
and measures no latency. All three are in its favour.
"""

import sys
import tempfile
from pathlib import Path

import msgspec

from benchmarks import peers
from benchmarks.processes import NNCONV, race
from benchmarks.webnn_graph import translate
from nnconv.converter.frontends.formats import read_sources
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.graph import Graph
from nnconv.converter.source import Reading
from nnconv.plugins.discovery import load_plugins

PEER_SCRIPT = Path(__file__).with_name("pywebnn_validate.py")


def prepare(corpus: Path, folder: Path) -> None:
    reading, cases = Reading(load_plugins().extensions), []
    for source in (
        s for file in sorted(corpus.glob("*.json")) for s in read_sources(file, reading)
    ):
        graph, example = source.build(), source.example()
        assert isinstance(graph, Graph) and example.tolerance
        (folder / f"{len(cases)}.json").write_bytes(translate(graph))
        cases.append(
            {
                "inputs": {name: packed(x) for name, x in example.inputs.items()},
                "expected": {name: packed(x) for name, x in example.expected.items()},
                "tolerance": [example.tolerance.metric, example.tolerance.value],
            }
        )
    (folder / "cases.json").write_bytes(msgspec.json.encode(cases))


def packed(array: Array) -> list[object]:
    is_fill = array.size > 1 and not any(array.strides)
    return [(array.flat[0] if is_fill else array).tobytes().hex(), array.dtype.name, array.shape]


def main(corpus: Path, devices: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        prepare(corpus, Path(scratch))
        for device in devices:
            ours, theirs = race(
                [*NNCONV, "validate", corpus, "--device", device],
                [peers.pywebnn(), PEER_SCRIPT, scratch, device],
                rounds=3 if device == "cpu" else 1,
                allowed=(0, 1),
            )
            print(f"{device}: {theirs.seconds / ours.seconds:.2f}x the peer's speed")
            for name, cost in (("nnconv", ours), ("pywebnn", theirs)):
                print(f"  {name:8}{cost}: {cost.output.splitlines()[-1]}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["cpu", "openvino:cpu"])
