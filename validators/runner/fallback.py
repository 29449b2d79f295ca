"""Converts for `--allow-fallback`: what a device's profile refuses is marked for the CPU."""

from dataclasses import replace

from nnconv.converter.errors import UnsupportedError
from nnconv.converter.passes.framework import Context, Pass
from nnconv.converter.target import Target
from nnconv.plugins.backend import FOR_THE_CPU, place_of


def lenient_target(target: Target) -> Target:
    return replace(target, fitting=[*map(_lenient, target.fitting)])


def _lenient(step: Pass) -> Pass:
    def run(context: Context) -> int:
        try:
            return step.run(context)
        except UnsupportedError as error:
            if not error.refusals:
                raise
            # A runtime may take such a node and compute it wrongly, as WebGPU does with int64.
            for node in context.graph.all_nodes():
                if place_of(node.name or "") in error.refusals:
                    node.metadata_props.update([FOR_THE_CPU])
            return 0

    return replace(step, run=run)
