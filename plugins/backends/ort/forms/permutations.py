"""Which form of a channel permutation is fastest on the CPU provider, with AVX2 and AVX-512.

`benchmarks/shuffle_forms.py` times every form.
"""

from typing import Any

from nnconv.plugins.backend import PermutationSite


def fastest_permutation(**facts: Any) -> str:
    """Each copy has a fixed cost, and only the transposition of a matrix is vectorised."""
    site = PermutationSite(**facts)
    if site.inner != 1:
        if site.groups and (site.inner or 0) * site.item_bytes in (2, 4, 8):
            return "transpose"
        if site.run_length >= 2:
            return "runs"
        return "interleave" if site.is_dealt else "gather"
    # Past the cache, the form that passes over the data the fewest times wins.
    is_large = site.megabytes > 3
    if site.run_length >= 8:
        return "runs"
    if site.has_at_most(rows=64 if site.groups else 16):
        return "transpose" if site.groups else "gather"
    # The transposition works on 4x4 blocks, of numbers of up to 4 bytes.
    narrow = 4 if site.item_bytes == 8 else 3
    if site.channels <= narrow * site.sources:
        return "channels" if site.run_length > 1 else "runs"
    if site.is_dealt and site.group_width >= 6 and (is_large or site.item_bytes == 8):
        return "interleave"
    if site.is_dealt and site.group_width >= (12 if site.sources < 4 else 6):
        return "interleave" if site.sources < 4 else "stack"
    if site.groups and site.groups > 2 and site.group_width >= (16 if site.groups < 8 else 6):
        return "transpose"
    return "planes"
