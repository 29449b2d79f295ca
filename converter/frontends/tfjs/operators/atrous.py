"""SpaceToBatchND and BatchToSpaceND, which TensorFlow puts around a convolution to dilate it.

    SpaceToBatchND -> Conv2D -> BatchToSpaceND      becomes      Pad -> Conv2D with dilations

Each of the three is converted as it stands, and what nothing reads in the end is dropped.
"""

from collections.abc import Callable
from typing import NamedTuple

from nnconv.converter.frontends.tfjs.blocks import indexing, shaping
from nnconv.converter.frontends.tfjs.blocks.windows import Window
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators._common import Table, integers, pairs
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import Dim, product
from nnconv.converter.graph.graph import Operand


class Batched(NamedTuple):
    """How a tensor with blocks in its batch came about."""

    source: Operand
    widths: list[tuple[Dim, Dim]]
    blocks: list[int]
    convolve: Callable[[Operand, Window], Operand] | None = None


def notice_convolution(
    b: Builder,
    x: Operand,
    y: Operand,
    window: Window,
    convolve: Callable[[Operand, Window], Operand],
) -> None:
    """`y` is `convolve(x, window)`."""
    origin = b.origins.get(x)
    if isinstance(origin, Batched) and origin.convolve is None:
        ones = [1] * len(origin.blocks)
        if window == Window(ones, ones, "valid"):
            b.origins[y] = origin._replace(convolve=convolve)


def _dilated(
    b: Builder, x: Operand, blocks: list[int], crops: list[tuple[Dim, Dim]]
) -> Operand | None:
    origin = b.origins.get(x)
    if not isinstance(origin, Batched) or origin.convolve is None or origin.blocks != blocks:
        return None
    kept = [
        (start - head, end - tail)
        for (start, end), (head, tail) in zip(origin.widths, crops, strict=True)
    ]
    if not all(isinstance(width, int) and width >= 0 for pair in kept for width in pair):
        return None
    padded = shaping.pad(b, origin.source, [(0, 0), *kept, (0, 0)])
    return origin.convolve(padded, Window([1] * len(blocks), blocks, "valid"))


def space_to_batch(
    b: Builder, node: TfNode, x: Operand, block: Operand, widths: Operand
) -> Operand:
    blocks = integers(b, block, "the block's shape")
    count, rest = len(blocks), x.shape[1 + len(blocks) :]
    padded = shaping.pad(b, x, [(0, 0), *pairs(b, widths), *[(0, 0)] * len(rest)])
    outer = [size // n for size, n in zip(padded.shape[1:], blocks, strict=False)]
    cells = [dim for pair in zip(outer, blocks, strict=True) for dim in pair]
    split = shaping.reshape(b, padded, (x.shape[0], *cells, product(rest)))
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    shape = (x.shape[0] * product(blocks), *outer, *rest)
    y = shaping.reshape(b, shaping.transpose(b, split, order), shape)
    b.origins[y] = Batched(x, pairs(b, widths), blocks)
    return y


def batch_to_space(b: Builder, node: TfNode, x: Operand, block: Operand, crops: Operand) -> Operand:
    blocks = integers(b, block, "the block's shape")
    if dilated := _dilated(b, x, blocks, pairs(b, crops)):
        return dilated
    count, batch = len(blocks), x.shape[0] // product(blocks)
    outer, rest = x.shape[1 : 1 + count], x.shape[1 + count :]
    split = shaping.reshape(b, x, (*blocks, batch, *outer, product(rest)))
    order = [count, *(axis for at in range(count) for axis in (count + 1 + at, at)), 2 * count + 1]
    sizes = [size * n for size, n in zip(outer, blocks, strict=True)]
    whole = shaping.reshape(b, shaping.transpose(b, split, order), (batch, *sizes, *rest))
    cuts = enumerate(zip(sizes, pairs(b, crops), strict=True), 1)
    spans = {
        axis: indexing.exactly(start, size - start - end) for axis, (size, (start, end)) in cuts
    }
    return indexing.strided(b, whole, spans)


OPERATORS: Table = {"BatchToSpaceND": batch_to_space, "SpaceToBatchND": space_to_batch}
