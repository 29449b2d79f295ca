"""Runs a graph with each operator's NumPy reference: the oracle that devices are held to."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nnconv.converter.errors import InputError, PluginError, blamed_on, quoted
from nnconv.converter.graph.datatypes import FLOATS, Array
from nnconv.converter.graph.dims import shape_text
from nnconv.converter.graph.graph import Graph, Node, Operand

_WORKING_TYPES = dict.fromkeys(FLOATS, np.float64)


def evaluate(
    graph: Graph, inputs: Mapping[str, Array], sizes: Mapping[str, int] | None = None
) -> dict[str, Array]:
    """The graph's outputs. Each operator works in float64 and rounds once, to its result's type."""
    wanted = set(graph.outputs.values())
    values = {x: value for x, value in trace(graph, inputs, sizes) if x in wanted}
    return {
        name: values[x] if x.constant is None else x.constant.numpy()
        for name, x in graph.outputs.items()
    }


def trace(
    graph: Graph, inputs: Mapping[str, Array], sizes: Mapping[str, int] | None = None
) -> Iterator[tuple[Operand, Array]]:
    """The value of each input, then of each result that the outputs depend on, in order.

    `sizes` gives the named dimensions that a loop's body takes from the graph around it.
    """
    sizes, inputs = dict(sizes or {}), {**graph.defaults, **inputs}
    values: dict[Operand, Array] = {}
    for name, x in graph.inputs.items():
        if name not in inputs:
            raise InputError(f"there is no data for the input {quoted(name)}")
        value = values[x] = np.asarray(inputs[name])
        if value.dtype != x.dtype.numpy() or not x.desc.bind(value.shape, sizes):
            got = f"{value.dtype}{shape_text(value.shape)}"
            raise InputError(f"the input {quoted(name)} is {x.desc}, but its data is {got}")
        yield x, value

    nodes = graph.live_nodes()
    uses_left = Counter(x for node in nodes for x in node.inputs)
    for node in nodes:
        arrays = [
            x and (values[x] if x.constant is None else x.constant.numpy()) for x in node.inputs
        ]
        for x, value in zip(node.outputs, evaluate_node(node, arrays, sizes), strict=True):
            values[x] = value
            yield x, value
        for operand in filter(None, node.inputs):
            uses_left[operand] -= 1
            if not uses_left[operand]:
                values.pop(operand, None)


def evaluate_node(
    node: Node, arrays: Sequence[Array | None], sizes: dict[str, int] | None = None
) -> list[Array]:
    """One node's results. `sizes` holds the named dimensions seen so far, and gains new ones."""
    sizes = {} if sizes is None else sizes
    with np.errstate(all="ignore"):
        widened = [
            array if x is None or array is None else np.asarray(array, _WORKING_TYPES.get(x.dtype))
            for x, array in zip(node.inputs, arrays, strict=True)
        ]
        with blamed_on(node, "reference"):
            computed = node.operator.evaluate(node.options.pinned(sizes), *widened)
        results = []
        for x, raw in zip(
            node.outputs, computed if node.operator.multiple else [computed], strict=True
        ):
            results.append(value := np.asarray(raw).astype(x.dtype.numpy(), copy=False))
            if not x.desc.bind(value.shape, sizes):
                cause = f"the reference gives shape {shape_text(value.shape)}, not {x.desc}"
                raise PluginError(cause).at(node)
    return results
