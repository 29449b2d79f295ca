"""Tells which operators round, and the precision that each output was computed in."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

import onnx_ir as ir

from nnconv.converter.emit import traits
from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32
from nnconv.converter.graph.graph import Node, Operand
from nnconv.converter.graph.tolerance import MODEL_TOLERANCE, Tolerance


class Precision(NamedTuple):
    nudge: float
    """The most that a nudged value moves, relative to its size."""
    tolerance: Tolerance


PRECISIONS = {
    # 16 times what one rounding can do, since a float32 kernel also rounds within its sums.
    FLOAT32: Precision(2.0**-20, MODEL_TOLERANCE),
    FLOAT16: Precision(2.0**-11, Tolerance("MODEL", 2.0**-24, 1e-2)),
    ir.DataType.BFLOAT16: Precision(2.0**-8, Tolerance("MODEL", MODEL_TOLERANCE.value, 4e-2)),
}

SHAPE_READERS = traits.SHAPE_READERS | {"shape"}
_EXACT_IN_ONNX = traits.EXACT | SHAPE_READERS


def rounds(node: Node | ir.Node) -> bool:
    """Whether it does arithmetic, rather than move, select or compare values."""
    if isinstance(node, Node):
        return node.operator.budget != 0 and node.operator.name != "cast"
    return node.op_type not in _EXACT_IN_ONNX


def operator_name(node: Node | ir.Node) -> str:
    return node.operator.name if isinstance(node, Node) else node.op_type


def coarsest(dtypes: Iterable[ir.DataType | None]) -> Precision:
    """Float32's, unless one of the types is narrower."""
    known = (PRECISIONS[x] for x in (FLOAT32, *dtypes) if x in PRECISIONS)
    return max(known, key=lambda precision: precision.nudge)


def path_precisions(
    nodes: Iterable[Node | ir.Node], outputs: Mapping[str, Operand | ir.Value]
) -> dict[str, Precision]:
    """The coarsest on each output's path. Values that are only stored narrow do not count."""
    paths: dict[Hashable, set[ir.DataType | None]] = {}
    for node in nodes:
        operator = operator_name(node)
        operands = [] if operator in SHAPE_READERS else [*node.inputs, *_inner_results(node)]
        path = {dtype for x in operands for dtype in paths.get(x, ())}
        if rounds(node) or operator in ("cast", "Cast", "CastLike"):
            path |= {x.dtype for x in node.outputs}
        paths |= dict.fromkeys(node.outputs, path)
    return {name: coarsest([x.dtype, *paths.get(x, ())]) for name, x in outputs.items()}


def has_float16_steps(graph: ir.Graph) -> bool:
    """Whether a float16 result is computed with further, which a CPU may do without rounding it."""
    results = (x for node in graph.all_nodes() if rounds(node) for x in node.outputs)
    return any(x.dtype == FLOAT16 and x.uses() for x in results)


def inner_first(graph: ir.Graph) -> Iterator[ir.Node]:
    for node in graph:
        for body in bodies(node):
            yield from inner_first(body)
        yield node


def _inner_results(node: Node | ir.Node) -> list[ir.Value]:
    return [] if isinstance(node, Node) else [x for body in bodies(node) for x in body.outputs]


def bodies(node: ir.Node) -> list[ir.Graph]:
    return [x.value for x in node.attributes.values() if x.type is ir.AttributeType.GRAPH]
