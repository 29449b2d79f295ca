"""Operators that choose among candidates: TopK, Where and non-max suppression."""

import math
from collections.abc import Sequence
from typing import Any

from nnconv.converter.frontends.tfjs.blocks import arithmetic, control, indexing, shaping
from nnconv.converter.frontends.tfjs.blocks.values import TensorList
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators._common import Table
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import FLOAT32, INT32, UINT8
from nnconv.converter.graph.graph import Operand


def top_k(b: Builder, node: TfNode, x: Operand, k: Operand) -> list[Operand]:
    return b.multi("topK", x, b.vector([b.dim(k)]), b.sizes.settled([b.dim(k)]))


def suppress(
    b: Builder,
    node: TfNode,
    boxes: Operand,
    scores: Operand,
    limit: Operand,
    overlap: Operand,
    lowest: Operand | None = None,
    sigma: Operand | None = None,
) -> list[Operand]:
    lowest = lowest or b.constant(-math.inf)
    if sigma is not None and b.value(sigma, "soft_nms_sigma") > 0:
        indices, kept = _suppress_softly(b, boxes, scores, limit, overlap, lowest, sigma)
    else:
        # tfjs drops a box whose overlap equals the threshold, so at 0 it keeps only one.
        most = b.where(b.greater(overlap, 0), limit, b.min(limit, 1))
        below = b.mul(overlap, 1 - 2**-24)
        indices = b.nonMaxSuppression(boxes, scores, most, below, lowest, [b.sizes.fresh()])
        kept = indexing.gather(b, scores, indices)
    count = b.scalar(indices.shape[0])
    if node.get("pad_to_max_output_size", False):
        widths = [(0, b.dim(limit) - indices.shape[0])]
        indices, kept = shaping.pad(b, indices, widths), shaping.pad(b, kept, widths)
    return [indices, count] if node.op == "NonMaxSuppressionV4" else [indices, kept, count]


def _suppress_softly(
    b: Builder,
    boxes: Operand,
    scores: Operand,
    limit: Operand,
    overlap: Operand,
    lowest: Operand,
    sigma: Operand,
) -> list[Operand]:
    """Take the best box, lower the others' scores by their overlap with it, and repeat."""
    first, second = indexing.split(b, boxes, 2, 1)
    low, high = b.min(first, second), b.max(first, second)
    areas = arithmetic.reduce(b, "reduceProduct", b.sub(high, low), [1])

    def goes_on(state: Sequence[Any]) -> Operand:
        remaining, chosen, _ = state
        best = arithmetic.reduce(b, "reduceMax", remaining, [0])
        return b.logicalAnd(b.lesser(b.scalar(chosen.size), limit), b.greater(best, lowest))

    def choose(state: Sequence[Any]) -> list[Any]:
        remaining, chosen, kept = state
        best = b.argMax(remaining, 0)
        sides = b.sub(
            b.min(high, indexing.gather(b, high, best)), b.max(low, indexing.gather(b, low, best))
        )
        shared = arithmetic.reduce(b, "reduceProduct", b.relu(sides), [1])
        union = b.sub(b.add(areas, indexing.gather(b, areas, best)), shared)
        ratio = b.where(b.greater(shared, 0), b.div(shared, union), 0)
        lowered = b.mul(remaining, b.exp(b.mul(b.mul(ratio, ratio), b.div(-0.5, sigma))))
        is_other = b.notEqual(shaping.count_to(b, scores.shape[0]), best)
        stays = b.logicalAnd(
            b.logicalAnd(is_other, b.greater(remaining, lowest)), b.lesser(ratio, overlap)
        )
        score = indexing.gather(b, remaining, best)
        return [
            b.where(stays, lowered, -math.inf),
            chosen.appended(b, best),
            kept.appended(b, score),
        ]

    lists = (TensorList(dtype, 0, grows=True, element=()) for dtype in (INT32, FLOAT32))
    _, *results = control.loop(b, goes_on, choose, [scores, *lists])
    return [x.stacked(b) for x in results]


OPERATORS: Table = {
    **{f"NonMaxSuppressionV{version}": suppress for version in (2, 3, 4, 5)},
    "TopKV2": top_k,
    "Where": lambda b, node, x: indexing.where(b, arithmetic.cast(b, x, UINT8)),
}
