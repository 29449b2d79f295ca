"""Converts for `--allow-fallback`: what a device's profile refuses is marked for the CPU."""

from nnconv.converter.errors import UnsupportedError
from nnconv.converter.passes.framework import Context
from nnconv.converter.target import Target
from nnconv.plugins.backend import FOR_THE_CPU, place_of


def lenient_target(target: Target) -> Target:
    return target.past_refusals(_mark_for_the_cpu)


def _mark_for_the_cpu(error: UnsupportedError, context: Context) -> None:
    """A runtime may take such a node and compute it wrongly, as WebGPU does with int64."""
    if not error.refusals:
        raise error
    for node in context.graph.all_nodes():
        if place_of(node.name or "") in error.refusals:
            node.metadata_props.update([FOR_THE_CPU])
