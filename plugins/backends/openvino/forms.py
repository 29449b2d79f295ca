"""Which form of a channel permutation is fastest on the CPU plugin, as measured on one x86 core.

`benchmarks/shuffle_forms.py` times every form. Other constructs are fastest as native operators,
or as they stand: OpenVINO fuses them itself.
"""

from typing import Any

from nnconv.plugins.backend import PermutationSite


def fastest_permutation(**facts: Any) -> str:
    """Gather is vectorised along its indices; Split and Concat of narrow pieces are slow."""
    site = PermutationSite(**facts)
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
