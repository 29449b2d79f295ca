"""Copies of a graph: cut at chosen operands, or with its named dimensions pinned."""

from collections.abc import Mapping, Sequence

from nnconv.converter.errors import InputError, did_you_mean, quoted
from nnconv.converter.graph.dims import Symbol, names_in
from nnconv.converter.graph.graph import Graph, Operand, nodes_between


def extract(
    graph: Graph,
    inputs: Mapping[str, Operand],
    outputs: Mapping[str, Operand],
    sizes: Mapping[str, int] | None = None,
) -> Graph:
    """The part of `graph` that computes `outputs` from `inputs`.

    The graph's own inputs stay where that part still needs them. Nodes keep their indices.
    """
    sizes = dict(sizes or {})
    of_inputs = {name for x in graph.inputs.values() for name in names_in(x.shape)}
    nodes = nodes_between(graph.nodes, inputs.values(), outputs.values())
    used = {*outputs.values(), *(x for node in nodes for x in node.inputs)} - {*inputs.values()}
    kept = {name: x for name, x in graph.inputs.items() if x in used}

    part = Graph(graph.operators, graph.contract)
    copies = {x: part.input(name, x.desc.pinned(sizes)) for name, x in {**inputs, **kept}.items()}
    part.defaults = {name: data for name, data in graph.defaults.items() if name in part.inputs}
    for node in nodes:
        operands = [x and copies.get(x, x) for x in node.inputs]
        copy = part.append(
            node.index, node.operator, node.options.pinned(sizes), operands, node.label
        )
        for original, result in zip(node.outputs, copy.outputs, strict=True):
            result.name = original.name
            copies.setdefault(original, result)
            # A name that an operator introduces, such as a reshape's, may now have a size.
            for dim, size in zip(original.shape, result.shape, strict=True):
                new = dim.name if isinstance(dim, Symbol) else None
                if new and new not in of_inputs and isinstance(size, int):
                    sizes.setdefault(new, size)
    for name, x in outputs.items():
        part.output(name, copies.get(x, x))
    return part


def pin(graph: Graph, sizes: Mapping[str, int]) -> Graph:
    """`graph`, with numbers in place of the named dimensions in `sizes`."""
    return extract(graph, graph.inputs, graph.outputs, sizes) if sizes else graph


def cut(graph: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> Graph:
    """`graph`, starting and ending at the named operands."""
    if not inputs and not outputs:
        return graph
    named = {x.name: x for node in graph.nodes for x in (*node.inputs, *node.outputs) if x}
    named |= {**graph.inputs, **graph.outputs}
    for name in (*inputs, *outputs):
        if name not in named:
            raise InputError(f"no operand is named {quoted(name)}", did_you_mean(name, [*named]))
    return extract(
        graph,
        {name: named[name] for name in inputs},
        {name: named[name] for name in outputs} or graph.outputs,
    )
