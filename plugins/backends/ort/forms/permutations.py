"""Which form of a channel permutation is fastest on each runtime, as measured on one x86 core.

`benchmarks/shuffle_forms.py` times every form. Other devices get the converter's default.
"""

from typing import Any, NamedTuple

import numpy as np


class _Site(NamedTuple):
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


def on_ort_cpu(**facts: Any) -> str:
    """Each copy has a fixed cost, and only the transposition of a matrix is vectorised."""
    site = _Site(**facts)
    if site.inner != 1:
        if site.groups and (site.inner or 0) * site.item_bytes in (2, 4, 8):
            return "transpose"
        if site.run_length >= 2:
            return "runs"
        return "interleave" if site.is_dealt else "gather"
    # Past the cache, the form that passes over the data the fewest times wins.
    is_large = site.megabytes > 3
    if site.run_length >= (8 if is_large else 12):
        return "runs"
    if site.has_at_most(rows=64 if site.groups else 16):
        return "transpose" if site.groups else "gather"
    # The transposition works on 4x4 blocks, of numbers of up to 4 bytes.
    narrow = 4 if site.item_bytes == 8 else 3 if site.megabytes > 1.5 else 2
    if site.channels <= narrow * site.sources:
        return "channels" if site.run_length > 1 else "runs"
    if site.is_dealt and site.group_width >= 6 and (is_large or site.item_bytes == 8):
        return "interleave"
    if site.groups and site.group_width >= (16 if site.groups < 8 else 6):
        if site.is_dealt:
            return "interleave" if site.groups < 4 else "stack"
        if site.groups > 2:
            return "transpose"
    return "planes"


def on_openvino_cpu(**facts: Any) -> str:
    """Gather is vectorised along its indices; Split and Concat of narrow pieces are slow."""
    site = _Site(**facts)
    if site.inner != 1:
        if site.run_length >= 2:
            return "runs"
        return "transpose" if site.groups and (site.inner or 512) < 512 else "gather"
    if site.run_length >= (8 if site.megabytes > 3 else 16):
        return "runs"
    if site.sources == site.results == 1:
        if site.groups and site.groups > 2:
            return "transpose"
        if not site.groups and site.channels >= 64:
            return "gather"
    if site.group_width >= 32 and site.sources >= 8 and site.megabytes < 3:
        return "transpose"
    # Each result's Gather goes through all the data, which is slow past the cache.
    if site.is_dealt and site.group_width >= 16 and site.megabytes > 1.5:
        return "stack"
    return "tiles"
