"""Tells when two small graphs are the same, as those of cases that differ only in their data."""

from collections.abc import Hashable

import msgspec

from nnconv.converter.graph.graph import Graph, Operand

_MOST_NODES, _LARGEST_CONSTANT = 32, 256


def fingerprint(graph: Graph) -> Hashable | None:
    """All that a conversion reads. None if there is much of that, or no exact way to write it."""
    if len(graph.nodes) > _MOST_NODES or graph.defaults:
        return None
    numbers: dict[Operand | None, int] = {None: 0}

    def number(x: Operand | None) -> int:
        return numbers.setdefault(x, len(numbers))

    inputs = [(name, number(x), x.desc) for name, x in graph.inputs.items()]
    wiring = [(x.index, x.label, [*map(number, (*x.inputs, *x.outputs))]) for x in graph.nodes]
    outputs = [(name, number(x)) for name, x in graph.outputs.items()]
    constants = []
    for x, place in numbers.items():
        if x is not None and x.constant is not None:
            if x.constant.size > _LARGEST_CONSTANT:
                return None
            data = x.constant.numpy()
            constants.append((place, x.desc, data.strides, data.tobytes()))
    try:
        options = [x.options for x in graph.nodes]
        text = msgspec.msgpack.encode([inputs, wiring, outputs, constants, options])
    except TypeError, ValueError, OverflowError:  # such as a named dimension, or a loop's body
        return None
    return graph.contract, text, *(x.operator for x in graph.nodes)
