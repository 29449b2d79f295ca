"""Writes the bundled cases in fixtures/shuffles/. Expected values come from the NumPy reference.

python -m scripts.make_shuffle_fixtures [FOLDER]
"""

import json
import math
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import get_args

import numpy as np

from nnconv.converter.files import write_file
from nnconv.converter.frontends.webnn_json_writer import Fixture, write_fixtures
from nnconv.converter.graph.datatypes import data_type
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.graph import Graph, Operand
from nnconv.converter.graph.operator import Operator
from nnconv.converter.graph.reference import evaluate
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.converter.source import Example
from nnconv.plugins.discovery import load_plugins
from nnconv.plugins.operators.channel_shuffle import Variant

FOLDER = Path(__file__).parent.parent / "fixtures" / "shuffles"
VARIANTS = get_args(Variant.__value__)
SOURCES = [
    ([6, 5, 24], 2, "float32"),
    ([6, 5, 24], 8, "float32"),
    ([6, 5, 24], 3, "float16"),
    ([20, 12], 4, "int32"),
]
IMAGE = (1, 6, 2, 2)


def sources() -> Iterator[dict[str, object]]:
    """Shuffles in their own format, which makes its data when it is read."""
    for shape, groups, dtype in SOURCES:
        for variant in VARIANTS:
            spec = {"variant": variant, "shape": shape, "groups": groups, "dataType": dtype}
            name = f"{variant} {dtype} {'x'.join(map(str, shape))} in {groups} groups"
            yield {"name": name, "channelShuffle": spec}


def counting(shape: tuple[int, ...], dtype: str, period: int) -> np.ndarray:
    """Small whole numbers, whose sums are exact in any order."""
    return (np.arange(math.prod(shape)) * 5 % period - period // 2).reshape(shape).astype(dtype)


def pointwise(graph: Graph, x: Operand, channels: int) -> Operand:
    shape = (channels, int(str(x.shape[1])), 1, 1)
    return graph.call("conv2d", x, graph.constant(counting(shape, x.dtype.numpy().name, 7)))


def in_pieces(graph: Graph, x: Operand) -> Operand:
    grouped = graph.call("reshape", x, newShape=[1, 2, 3, 2, 2])
    swapped = graph.call("transpose", grouped, permutation=[0, 2, 1, 3, 4])
    return graph.call("reshape", swapped, newShape=IMAGE)


def between_convolutions(graph: Graph, x: Operand) -> Operand:
    features = graph.call("relu", pointwise(graph, x, 6))
    return pointwise(graph, graph.call("channelShuffle", features, groups=3, axis=1), 2)


def two_units(graph: Graph, x: Operand) -> Operand:
    for _ in range(2):
        left, right = graph.add("split", [x], {"splits": 2, "axis": 1})
        x = in_pieces(graph, graph.call("concat", left, pointwise(graph, right, 3), axis=1))
    return x


def alone(variant: str) -> Callable[[Graph, Operand], Operand]:
    return lambda graph, x: graph.call("channelShuffle", x, groups=2, axis=1, variant=variant)


GRAPHS = {
    **{f"channelShuffle {variant}": alone(variant) for variant in VARIANTS},
    "reshape, transpose and reshape": in_pieces,
    "channelShuffle between convolutions": between_convolutions,
    "two units of ShuffleNetV2": two_units,
}


def graphs(operators: Mapping[str, Operator]) -> Iterator[Fixture]:
    for title, build in GRAPHS.items():
        for dtype in ("float32", "float16"):
            graph, inputs = Graph(operators), {"input": counting(IMAGE, dtype, 29)}
            graph.output(
                "output", build(graph, graph.input("input", Desc(data_type(dtype), IMAGE)))
            )
            example = Example(inputs, evaluate(graph, inputs), Tolerance("ULP", 0))
            yield Fixture(f"{title} {dtype}", graph, example)


def write_all(folder: Path) -> list[Path]:
    listed = ",\n".join(map(json.dumps, sources()))
    write_file(path := folder / "variants.json", f"[\n{listed}\n]\n")
    return [path, *write_fixtures(folder / "graphs.json", [*graphs(load_plugins().operators)])]


if __name__ == "__main__":
    written = write_all(Path(sys.argv[1]) if sys.argv[1:] else FOLDER)
    print(f"wrote {len(written)} files")
