"""The facts that a target's rule for "permutation" is given."""

from typing import NamedTuple

import numpy as np


class PermutationSite(NamedTuple):
    """A permutation of the channels of `[outer, channels, inner]`. None is a size not known."""

    dtype: str
    outer: int | None
    channels: int
    inner: int | None
    sources: int
    results: int
    even: bool
    groups: int | None
    runs: int

    @property
    def run_length(self) -> float:
        return self.channels / self.runs

    @property
    def is_dealt(self) -> bool:
        """Whether each source is one group of a shuffle."""
        return self.even and self.groups == self.sources

    @property
    def group_width(self) -> int:
        """The channels in each group of a shuffle, or 0 for any other permutation."""
        return self.channels // self.groups if self.groups else 0

    @property
    def item_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def megabytes(self) -> float:
        return (self.outer or 1) * self.channels * (self.inner or 1) * self.item_bytes / 1e6

    def has_at_most(self, rows: int) -> bool:
        return self.outer is not None and self.outer <= rows
