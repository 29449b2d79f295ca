"""Limits on a model's inputs and outputs, which no rewrite may change."""

from nnconv.converter.errors import UnsupportedError, quoted
from nnconv.converter.graph.datatypes import type_name
from nnconv.converter.passes.fitting.profile import Profile
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.matching import rank, static_shape


def check_interface(context: Context, profile: Profile) -> dict[str, str]:
    """Returns each input or output that cannot fit, with the reason."""
    if context.static_shapes:
        _require_static_inputs(context)
    refusals = {}
    for side, values in (("input", context.graph.inputs), ("output", context.graph.outputs)):
        for x in values:
            if profile.max_rank is not None and (rank(x) or 0) > profile.max_rank:
                reason = f"has no tensors of rank {rank(x)} (its limit is {profile.max_rank})"
                refusals[f"{side} {quoted(x.name)}"] = reason
            if side == "input" and x.dtype is not None and x.dtype in profile.narrowed:
                context.note(f"{context.device} computes {type_name(x.dtype)} in 32 bits")
    return refusals


def _require_static_inputs(context: Context) -> None:
    dynamic = [x for x in context.graph.inputs if static_shape(x) is None]
    if not dynamic:
        return
    listed = " and ".join(f"{quoted(x.name)} is {x.shape or 'of unknown rank'}" for x in dynamic)
    sizes = ",".join(str(dim) if isinstance(dim, int) else "N" for dim in dynamic[0].shape or "N")
    raise UnsupportedError(
        f"{context.device} needs static shapes, but {listed}",
        f"pin each input, as in --shape {dynamic[0].name}={sizes}",
    )
