"""A choice of channels, as the permutation patterns report it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.matching import Sizes


class Selection(NamedTuple):
    """`result` holds these `channels` of `source`, along `axis`."""

    source: ir.Value
    result: ir.Value
    axis: int
    channels: Array
    joined_with: Sequence[ir.Value] = ()
    """More sources, whose channels follow those of the first."""


def same_size(a: Sizes, b: Sizes) -> bool:
    """Whether two runs of axes are known to hold equally many elements."""

    def factors(sizes: Sizes) -> tuple[int, list[str]]:
        names = sorted(size for size in sizes if isinstance(size, str))
        return math.prod(size for size in sizes if isinstance(size, int)), names

    return None not in (*a, *b) and factors(a) == factors(b)
