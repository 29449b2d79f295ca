"""One rearrangement of channels, and the facts about it that decide which form is fastest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import INT64, Array
from nnconv.converter.passes.matching import Sizes, dims
from nnconv.converter.passes.permutations.regions import width


@dataclass
class Permutation:
    """Result `i` is the channels `picks[i]` of the sources joined on `axis`. Each is used once.

    Every tensor is seen as `[outer, channels, inner]`.
    """

    sources: Sequence[ir.Value]
    axis: int
    picks: Sequence[Array]

    @cached_property
    def order(self) -> Array:
        return np.concatenate(self.picks)

    @cached_property
    def widths(self) -> list[int]:
        return [width(x, self.axis) for x in self.sources]

    @cached_property
    def result_widths(self) -> list[int]:
        return [len(picked) for picked in self.picks]

    @cached_property
    def shape(self) -> Sizes:
        return dims(self.sources[0]) or ()

    @cached_property
    def outer(self) -> int | None:
        return _size(self.shape[: self.axis])

    @cached_property
    def inner(self) -> int | None:
        return _size(self.shape[self.axis + 1 :])

    @cached_property
    def is_even(self) -> bool:
        """Whether the sources are equally wide, so that they can be stacked."""
        return len(set(self.widths)) == 1

    @cached_property
    def groups(self) -> int | None:
        """How many equal groups it deals out in turn, if it is ShuffleNet's shuffle."""
        count = len(self.order)
        if count < 2 or self.order[1] < 2 or count % self.order[1]:
            return None
        dealt = np.arange(count).reshape(-1, self.order[1]).T
        return dealt.shape[1] if np.array_equal(dealt.ravel(), self.order) else None

    @cached_property
    def run_starts(self) -> Array:
        """The first channel of each run that stays together, from a source to a result."""
        breaks = [picked[np.diff(picked, prepend=-2) != 1] for picked in self.picks]
        return np.unique(np.concatenate([*breaks, np.cumsum([0, *self.widths[:-1]])]))


def _size(sizes: Sizes) -> int | None:
    numbers = [size for size in sizes if isinstance(size, int)]
    return math.prod(numbers) if len(numbers) == len(sizes) else None


def split(op: Emitter, x: ir.Value, widths: Sequence[int], axis: int) -> list[ir.Value]:
    if len(widths) == 1:
        return [x]
    if op.opset < 13:
        return op.multi("Split", len(widths), x, axis=axis, split=widths)
    return op.multi("Split", len(widths), x, op.const(widths, INT64), axis=axis)
