"""One operator as a whole graph, and its results by the reference and on ONNX Runtime."""

from functools import cache

import numpy as np

from nnconv.converter.emit.lowering import lower
from nnconv.converter.emit.saving import loadable
from nnconv.converter.graph.datatypes import data_type
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Dims
from nnconv.converter.graph.graph import Graph
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import DEFAULT_OPSET, Settings
from nnconv.plugins.devices import open_device, target_for
from nnconv.plugins.discovery import load_plugins

plugins = cache(load_plugins)


def tensor(*shape, dtype="float32"):
    return Desc(data_type(dtype), tuple(Dims.parse(shape)))


def array(values, dtype="float32"):
    return np.array(values, data_type(dtype).numpy())


def applied(name, *operands, **options):
    """A Desc becomes an input, named after its position, and an array a constant."""
    graph = Graph(plugins().operators)
    made = [
        graph.input(f"x{i}", x) if isinstance(x, Desc) else graph.constant(x)
        for i, x in enumerate(operands)
    ]
    for i, result in enumerate(graph.add(name, made, options)):
        graph.output(f"y{i}", result)
    return graph


def literal_nodes(graph):
    return [node.op_type for node in lower(graph, DEFAULT_OPSET).graph]


def converted(graph, **settings):
    return convert_graph(graph, target_for("cpu", plugins().backends), Settings(**settings))


def session(graph, **settings):
    with loadable(converted(graph, **settings).model) as model:
        return open_device("cpu", plugins().backends, threads=1).load(model)
