"""Replaces each region that only moves channels with the least that does the same.

Concat -> Gather -> Split, between convolutions   =>   Split and Concat of whole runs
the same, anywhere else                           =>   the target's fastest form
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.framework import Context, emit_before, remove_if_unused, replace
from nnconv.converter.passes.permutations import forms
from nnconv.converter.passes.permutations.folding import fold
from nnconv.converter.passes.permutations.permutation import Permutation, split
from nnconv.converter.passes.permutations.regions import Region, RegionFinder


def route_channels(context: Context) -> int:
    if not any(node.op_type in ("Gather", "Slice", "Split") for node in context.graph):
        return 0
    finder, changes = RegionFinder(context.graph), 0
    for region in finder.regions():
        # Cuts alone are as cheap as they can be, unless weights can take over a reversal.
        only_cuts = all(node.op_type in ("Slice", "Split") for node in region.nodes)
        if only_cuts and len(region.results) > 1:
            continue
        if fold(context.op, region) or not only_cuts:
            _rewrite(context, region, finder.position)
            changes += 1
    return changes


def _maker(x: ir.Value) -> ir.Node:
    node = x.producer()
    assert node is not None
    return node


def _rewrite(context: Context, region: Region, position: Mapping[ir.Node, int]) -> None:
    op = context.op
    shares = _Shares(op, region, batches := _batches(region, position))
    new: dict[ir.Value, ir.Value] = {}
    for index, batch in enumerate(batches):
        emit_before(op, _maker(batch[0]))
        channels = [region.results[x] for x in batch]
        numbers = np.sort(np.concatenate(channels))
        picks = [np.searchsorted(numbers, wanted) for wanted in channels]
        permutation = Permutation(shares.of(index, numbers), region.axis, picks)
        new.update(zip(batch, forms.emit(context, permutation), strict=True))

    # A result can be a source of later ones. Going backwards, their new nodes are updated too.
    for node in reversed(region.nodes):
        if node.graph is not None and not new.keys().isdisjoint(node.outputs):
            replace(op, node, [new.get(x, x) for x in node.outputs])
    for x in new.values():
        if (maker := x.producer()) is not None:
            remove_if_unused(maker)


def _owners(region: Region) -> Array:
    """The index of the source that each channel comes from."""
    widths = [len(channels) for channels in region.sources.values()]
    return np.repeat(np.arange(len(widths)), widths)


def _batches(region: Region, position: Mapping[ir.Node, int]) -> list[list[ir.Value]]:
    """Groups of results that can be computed together, at the place of the first.

    A network's whole stage can be one region, whose later sources depend on its earlier results.
    """
    ready: dict[ir.Value | None, int] = {}
    for node in region.nodes:
        for x in node.inputs:
            if x is not None and x in region.sources and x not in ready:
                maker = x.producer()
                ready[x] = -1 if maker is None else position.get(maker, position[node] - 1)
    ready_at = np.array([ready[x] for x in region.sources])[_owners(region)]
    batches: list[list[ir.Value]] = []
    for result, channels in region.results.items():
        if not batches or ready_at[channels].max() >= position[_maker(batches[-1][0])]:
            batches.append([])
        batches[-1].append(result)
    return batches


class _Shares:
    """Gives each batch its part of each source, cutting a source when it is first needed."""

    def __init__(self, op: Emitter, region: Region, batches: Sequence[list[ir.Value]]) -> None:
        self._op, self._region = op, region
        self._sources, self._owners = [*region.sources], _owners(region)
        self._takers = np.empty_like(self._owners)
        for index, batch in enumerate(batches):
            for result in batch:
                self._takers[region.results[result]] = index
        self._pieces: dict[ir.Value, dict[int, ir.Value]] = {}

    def of(self, batch: int, channels: Array) -> list[ir.Value]:
        return [self._share(self._sources[i], batch) for i in np.unique(self._owners[channels])]

    def _share(self, source: ir.Value, batch: int) -> ir.Value:
        if source not in self._pieces:
            channels = self._region.sources[source]
            takers = self._takers[channels.start : channels.stop]
            bounds = [0, *np.flatnonzero(np.diff(takers)) + 1, len(takers)]
            if len(bounds) - 1 > len(set(takers)):
                picks = np.flatnonzero(takers == batch).astype(np.int64)
                return self._op.Gather(source, picks, axis=self._region.axis)
            widths = [stop - start for start, stop in pairwise(bounds)]
            pieces = split(self._op, source, widths, self._region.axis)
            self._pieces[source] = dict(zip(takers[bounds[:-1]], pieces, strict=True))
        return self._pieces[source][batch]
