"""Writes the bundled cases in fixtures/. Every expected value comes from the NumPy reference.

python -m scripts.make_fixtures [FOLDER]
"""

import random
import sys
from pathlib import Path

import numpy as np

from nnconv.converter.frontends.webnn_json_writer import Fixture, write_fixtures
from nnconv.converter.graph.datatypes import data_type
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.graph import Graph
from nnconv.converter.graph.reference import evaluate
from nnconv.converter.source import Example
from nnconv.plugins.discovery import load_plugins
from scripts.fixture_cases import FILES, LABELS, Case, Tensor

FOLDER = Path(__file__).parent.parent / "fixtures"


def data_for(tensor: Tensor, dtype: str, seed: str) -> np.ndarray:
    """Drawn values are eighths, which keeps the files short and is exact in float16."""
    shape = tensor.shape
    kind = data_type(dtype).numpy()
    if tensor.values is not None:
        return np.array(tensor.values, kind).reshape(shape)
    draw, steps = random.Random(seed).random, 8 if kind.kind == "f" else 1
    low = max(tensor.low, 0) if dtype.startswith("u") else tensor.low
    values = [
        round((low + draw() * (tensor.high - low)) * steps) for _ in range(int(np.prod(shape)))
    ]
    return (np.array(values) / steps).astype(kind).reshape(shape)


def fixture_of(case: Case, dtype: str, operators) -> Fixture:
    name = " ".join(filter(None, [case.operator, dtype, case.title]))
    graph, inputs = Graph(operators), {}

    def operand(key, tensor):
        own = tensor.dtype or dtype
        data = data_for(tensor, own, f"{case.operator} {case.title} {key}")
        if tensor.constant:
            return graph.constant(data, key)
        inputs[key] = data
        return graph.input(key, Desc(data_type(own), data.shape))

    keys = [parameter.name for parameter in operators[case.operator].operands]
    if case.operator == "concat":
        keys = [f"input{i}" for i in range(len(case.operands))]
    operands = list(map(operand, keys, case.operands, strict=False))
    options = {
        key: operand(key, value) if isinstance(value, Tensor) else value
        for key, value in case.options.items()
    }
    results = graph.add(case.operator, operands, options)
    for i, result in enumerate(results):
        graph.output(f"output{i}" if results[1:] else "output", result)
    return Fixture(name, graph, Example(inputs, evaluate(graph, inputs)))


def labelled(title: str, labels: tuple[str, str], dtype: str, operators) -> Fixture:
    """(a + c) * (b + c), with the labels on the two additions."""
    graph = Graph(operators)
    data = {key: data_for(Tensor((1, 2, 2, 2)), dtype, title + key) for key in "abc"}
    offset = graph.constant(data.pop("c"), "c")
    sums = [
        graph.call("add", graph.input(key, offset.desc), offset, label=label)
        for key, label in zip(data, labels, strict=True)
    ]
    graph.output("output", graph.call("mul", *sums))
    return Fixture(f"labels {dtype} {title}", graph, Example(data, evaluate(graph, data)))


def write_all(folder: Path) -> list[Path]:
    operators = load_plugins().operators
    files = {
        name: [fixture_of(case, dtype, operators) for case in cases for dtype in case.types.split()]
        for name, cases in FILES.items()
    }
    files["labels"] = [
        labelled(title, labels, dtype, operators)
        for title, labels in LABELS.items()
        for dtype in ("float32", "float16")
    ]
    return [
        path
        for name, cases in files.items()
        for path in write_fixtures(folder / f"{name}.json", cases)
    ]


if __name__ == "__main__":
    written = write_all(Path(sys.argv[1]) if sys.argv[1:] else FOLDER)
    print(f"wrote {len(written)} files")
