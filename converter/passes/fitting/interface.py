"""Limits on a model's inputs and outputs, which no rewrite may change."""

from nnconv.converter.errors import quoted
from nnconv.converter.graph.datatypes import type_name
from nnconv.converter.passes.fitting.profile import Profile
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.matching import rank


def check_interface(context: Context, profile: Profile) -> dict[str, str]:
    """Returns each input or output that cannot fit, with the reason."""
    refusals = {}
    for side, values in (("input", context.graph.inputs), ("output", context.graph.outputs)):
        for x in values:
            if profile.max_rank is not None and (rank(x) or 0) > profile.max_rank:
                reason = f"has no tensors of rank {rank(x)} (its limit is {profile.max_rank})"
                refusals[f"{side} {quoted(x.name)}"] = reason
            if side == "input" and x.dtype is not None and x.dtype in profile.narrowed:
                context.note(f"{context.device} computes {type_name(x.dtype)} in 32 bits")
    return refusals
