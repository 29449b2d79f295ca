"""What meeting WPT's budgets costs a WebNN graph: its time by default, over that with --fast-math.

python -m benchmarks.accuracy_cost
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.cpu_time import fastest
from nnconv.converter.emit.saving import serialize
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.plugins.api import FLOAT32, Desc, Graph, Operand
from nnconv.plugins.devices import open_device, target_for
from nnconv.plugins.discovery import load_plugins

PLUGINS = load_plugins()
NUMBERS = np.random.default_rng(0)
POOL = {"windowDimensions": [2, 2], "strides": [2, 2]}


class Layers:
    def __init__(self) -> None:
        self.graph = Graph(PLUGINS.operators)

    def __call__(self, name: str, *operands: Operand, **options: Any) -> Operand:
        return self.graph.add(name, operands, options)[0]

    def weights(self, terms: int, *shape: int) -> Operand:
        return self.graph.constant(NUMBERS.standard_normal(shape, np.float32) / math.sqrt(terms))

    def dense(self, x: Operand, inputs: int, outputs: int) -> Operand:
        product = self("matmul", x, self.weights(inputs, inputs, outputs))
        return self("add", product, self.weights(inputs, outputs))


def feed_forward(add: Layers, x: Operand, width: int, activation: str) -> Operand:
    for _ in range(4):
        y = add.dense(add("layerNormalization", x, axes=[2]), width, 4 * width)
        y = add("gelu", y) if activation == "gelu" else add("mul", y, add("sigmoid", y))
        x = add("add", x, add.dense(y, 4 * width, width))
    return x


def pooling(add: Layers, x: Operand) -> Operand:
    for _ in range(3):
        y = add("conv2d", x, add.weights(288, 32, 32, 3, 3), padding=[1] * 4)
        x = add("maxPool2d", add("leakyRelu", y), **POOL)
    return x


MODELS: dict[str, tuple[tuple[int, ...], Callable[[Layers, Operand], Operand]]] = {
    **{
        f"feed-forward, {activation}, {rows}x{width}": (
            (1, rows, width),
            partial(feed_forward, width=width, activation=activation),
        )
        for activation, rows, width in [("gelu", 128, 384), ("gelu", 32, 768), ("swish", 128, 256)]
    },
    "convolutions and max pools": ((1, 32, 64, 64), pooling),
    "gelu alone": ((128, 1536), lambda add, x: add("gelu", x)),
    "sigmoid alone": ((128, 1536), lambda add, x: add("sigmoid", x)),
    "maxPool2d alone": ((1, 32, 64, 64), lambda add, x: add("maxPool2d", x, **POOL)),
}


def main() -> None:
    device = open_device("cpu", PLUGINS.backends, threads=1)
    target = target_for("cpu", PLUGINS.backends)
    print(f"{'1 thread, ms':32}{'default':>10}{'fast-math':>10}{'time':>8}")
    for name, (shape, build) in MODELS.items():
        graph = (layers := Layers()).graph
        graph.output("y", build(layers, graph.input("x", Desc(FLOAT32, shape))))
        inputs = {"x": NUMBERS.standard_normal(shape, np.float32)}
        models = [convert_graph(graph, target, Settings(fast_math=x)).model for x in (False, True)]
        exact, fast = fastest([device.load(serialize(x)).timed_call(inputs) for x in models], 0.3)
        print(f"{name:32}{exact:10.2f}{fast:10.2f}{exact / fast:7.2f}x")


if __name__ == "__main__":
    main()
