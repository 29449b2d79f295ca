"""Removes the nodes and constants that no output depends on.

x -> Relu -> y                 x -> Relu -> y
x -> Exp -> (unused)     =>
"""

from nnconv.converter.passes.framework import Context, remove_if_unused, remove_unused_constants
from nnconv.converter.passes.matching import use_count


def remove_dead_code(context: Context) -> int:
    graph = context.graph
    before = len(graph)
    for node in [node for node in context.op.nodes() if not any(map(use_count, node.outputs))]:
        remove_if_unused(node)
    remove_unused_constants(graph)
    return before - len(graph)
