"""Finds the stretches of a model that only move channels, and where each channel ends up."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import NUMBERS, Array
from nnconv.converter.passes.matching import (
    attribute,
    dims,
    ints,
    operand,
    producer,
    rank,
    slice_cuts,
    small_constant,
    use_count,
)

MOST_CHANNELS = 65_536
"""Longer axes are left as they are written."""

_MOVERS = frozenset({"Concat", "Gather", "Slice", "Split"})
_MOVABLE = (*NUMBERS, ir.DataType.BOOL, ir.DataType.DOUBLE, ir.DataType.INT16, ir.DataType.UINT16)


@dataclass
class Region:
    """Nodes that send each channel of their sources to exactly one place in their results.

    Channels are numbered through the sources in turn, as if those were joined.
    """

    nodes: Sequence[ir.Node]
    axis: int
    sources: dict[ir.Value, range]
    results: dict[ir.Value, Array]
    """The channels of each value that something else reads, in the order of the model."""


class RegionFinder:
    """Visits each node of a graph once. Nodes added in the meantime are in no region."""

    def __init__(self, graph: ir.Graph) -> None:
        self.position = {node: place for place, node in enumerate(graph)}
        self._axes: dict[ir.Node, int | None] = {}
        self._inside: dict[ir.Value, bool] = {}
        self._seen: set[ir.Node] = set()
        self._shared: set[tuple[ir.Value, int]] = set()

    def regions(self) -> Iterator[Region]:
        for seed in self.position:
            if seed.op_type not in _MOVERS or seed.graph is None or seed in self._seen:
                continue
            if not _may_reorder(seed) or (axis := self._axis(seed)) is None:
                continue
            nodes = self._connected(seed, axis)
            if (whole := self._traced(nodes, axis)) is not None:
                yield whole
            else:
                # Some channels are dropped or copied, but one Gather may still be a permutation.
                for node in nodes:
                    if node.op_type == "Gather" and (part := self._traced([node], axis)):
                        yield part

    def _axis(self, node: ir.Node) -> int | None:
        if node not in self._axes:
            is_mover = node.op_type in _MOVERS and not node.domain and node in self.position
            self._axes[node] = _moved_axis(node) if is_mover else None
        return self._axes[node]

    def _is_inside(self, x: ir.Value, axis: int) -> bool:
        """Whether `x` only passes channels from one mover to others."""
        maker = x.producer()
        if maker is None or self._axis(maker) != axis:
            return False
        if x not in self._inside:
            readers = [self._reads(user, index, axis) for user, index in x.uses()]
            self._inside[x] = bool(readers) and all(readers) and not x.is_graph_output()
        return self._inside[x]

    def _reads(self, user: ir.Node, index: int, axis: int) -> bool:
        return (index == 0 or user.op_type == "Concat") and self._axis(user) == axis

    def _connected(self, seed: ir.Node, axis: int) -> list[ir.Node]:
        nodes = [seed]
        self._seen.add(seed)
        for node in nodes:
            for other in self._neighbours(node, axis):
                if other not in self._seen:
                    self._seen.add(other)
                    nodes.append(other)
        return sorted(nodes, key=self.position.__getitem__)

    def _neighbours(self, node: ir.Node, axis: int) -> Iterator[ir.Node]:
        for x in node.outputs:
            if self._is_inside(x, axis):
                yield from x.consumers()
        for x in _data(node):
            if self._is_inside(x, axis) and (maker := x.producer()):
                yield maker
            elif _takes_part(node, axis) and (x, axis) not in self._shared:
                self._shared.add((x, axis))
                readers = (user for user, index in x.uses() if self._reads(user, index, axis))
                yield from (user for user in readers if _takes_part(user, axis))

    def _traced(self, nodes: Sequence[ir.Node], axis: int) -> Region | None:
        region, count = Region(nodes, axis, {}, {}), 0
        passing: dict[ir.Value, Array] = {}
        reads_left = Counter(x for node in nodes for x in _data(node))
        for node in nodes:
            operands = []
            for x in _data(node):
                reads_left[x] -= 1
                if x in passing:
                    operands.append(passing[x] if reads_left[x] else passing.pop(x))
                    continue
                if x not in region.sources:
                    region.sources[x] = range(count, count := count + width(x, axis))
                operands.append(np.arange(region.sources[x].start, region.sources[x].stop))
            for x, channels in zip(node.outputs, _moved(node, axis, operands), strict=True):
                if len(channels) != width(x, axis):
                    return None
                is_passed_on = reads_left[x] == use_count(x) and self._is_inside(x, axis)
                (passing if is_passed_on else region.results)[x] = channels
        if sum(map(len, region.results.values())) != count:
            return None
        ends = np.concatenate([*region.results.values()])
        return region if np.bincount(ends, minlength=count).all() else None


def width(x: ir.Value, axis: int) -> int:
    """The number of channels, or 0 if it is not a number."""
    size = None if x.shape is None or axis >= len(x.shape) else x.shape[axis]
    return size if isinstance(size, int) else 0


def _data(node: ir.Node) -> list[ir.Value]:
    count = len(node.inputs) if node.op_type == "Concat" else 1
    return [operand(node, index) for index in range(count)]


def _may_reorder(node: ir.Node) -> bool:
    """A quick test that every region worth rewriting passes at one of its nodes."""
    if node.op_type == "Concat":
        return any(producer(x, "Slice", "Split") for x in node.inputs)
    if node.op_type == "Gather" or producer(node.inputs[0], "Concat"):
        return True
    return node.op_type == "Slice" and min(ints(node, "steps", 4) or [1]) < 0


def _takes_part(node: ir.Node, axis: int) -> bool:
    is_picking = node.op_type in ("Gather", "Slice")
    return is_picking and width(node.outputs[0], axis) < width(operand(node, 0), axis)


def _moved_axis(node: ir.Node) -> int | None:
    """The one axis that a node moves channels on, if it is known which channels go where."""
    x = operand(node, 0)
    if not (axes := rank(x)) or x.dtype not in _MOVABLE:
        return None
    if node.op_type == "Slice":
        axis = cut[0] if (cut := _slice_of(node)) else None
    else:
        axis = attribute(node, "axis", 0) % axes
    if axis is None:
        return None
    if node.op_type == "Gather":
        picks, size = small_constant(node.inputs[1], MOST_CHANNELS), width(x, axis)
        if picks is None or picks.ndim != 1 or not ((-size <= picks) & (picks < size)).all():
            return None
    values = (*_data(node), *node.outputs)
    fits = all(0 < width(y, axis) <= MOST_CHANNELS and 0 not in (dims(y) or ()) for y in values)
    return axis if fits else None


def _slice_of(node: ir.Node) -> tuple[int, slice] | None:
    """The axis and the bounds of a Slice that leaves all other axes whole."""
    shape, listed = dims(node.inputs[0]), slice_cuts(node)
    if not shape or listed is None:
        return None
    cuts = []
    for axis, start, end, step in listed:
        size = shape[axis]
        if (start, step) != (0, 1) or end < (size if isinstance(size, int) else 2**31 - 1):
            cuts.append((axis % len(shape), slice(start, end, step)))
    return cuts[0] if len(cuts) == 1 else None


def _moved(node: ir.Node, axis: int, operands: Sequence[Array]) -> Iterable[Array]:
    """What a node makes of these lists of channels."""
    if node.op_type == "Concat":
        return [np.concatenate(operands)]
    if node.op_type == "Split":
        return np.split(operands[0], np.cumsum([width(x, axis) for x in node.outputs[:-1]], 0, int))
    if node.op_type == "Gather":
        return [operands[0][small_constant(node.inputs[1], MOST_CHANNELS)]]
    cut = _slice_of(node)
    assert cut is not None
    return [operands[0][cut[1]]]
