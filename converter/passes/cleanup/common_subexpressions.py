"""Computes once what the graph computes twice.

x -> Exp -> a            x -> Exp -> a, b
x -> Exp -> b      =>
"""

from collections.abc import Hashable

import onnx_ir as ir

from nnconv.converter.emit.traits import RANDOM
from nnconv.converter.passes.framework import Context, replace, walk
from nnconv.converter.passes.matching import is_constant, small_constant

# Sizes, axes and scalars are often repeated. Weights are not worth comparing.
_LARGEST_COMPARED = 64
_PLAIN_ATTRIBUTES = frozenset(
    ir.AttributeType[name] for name in ("INT", "INTS", "FLOAT", "FLOATS", "STRING", "STRINGS")
)


def merge_common_subexpressions(context: Context) -> int:
    # Most nodes are the only one of their kind on their data, and never need a full key.
    alone: dict[Hashable, ir.Node | None] = {}
    seen: dict[Hashable, ir.Node] = {}
    changes = 0
    for node in walk(context.op):
        kind = node.op_type, next((x for x in node.inputs if not is_constant(x)), None)
        rival = alone.setdefault(kind, node)
        if rival is node or not _is_pure(node):
            continue
        if rival is not None and _is_pure(rival):
            seen[_key(rival)] = rival
        alone[kind] = None
        first = seen.setdefault(_key(node), node)
        if first is not node:
            replace(context.op, node, first.outputs)
            changes += 1
    return changes


def _is_pure(node: ir.Node) -> bool:
    """Whether the node's results depend only on what `_key` holds."""
    return (
        bool(node.inputs)
        and node.op_type not in RANDOM
        and all(attr.type in _PLAIN_ATTRIBUTES for attr in node.attributes.values())
    )


def _key(node: ir.Node) -> Hashable:
    # repr tells -0.0 from 0.0, and finds NaN equal to itself.
    attributes = sorted((name, repr(attr.value)) for name, attr in node.attributes.items())
    wanted = tuple(bool(x.name) for x in node.outputs)
    return node.op_type, wanted, *attributes, *map(_operand_key, node.inputs)


def _operand_key(x: ir.Value | None) -> Hashable:
    data = small_constant(x, _LARGEST_COMPARED)
    if data is None or data.dtype.kind in "OSU":
        return x
    return data.dtype, data.shape, data.tobytes()
