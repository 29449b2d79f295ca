"""Gives each stretch of layout-agnostic operators the layout that needs the least transposing.

Conv -> Transpose -> Add(bias) -> Relu -> Transpose -> Conv
=>   Conv -> Add(transposed bias) -> Relu -> Conv

A region is a connected set of such operators. It is judged as a whole, by the elements that are
transposed on its border, so residual branches move together and no change makes a model slower.
"""

import math
from dataclasses import dataclass, field

import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.traits import POOLS
from nnconv.converter.passes.constants import can_derive, derive
from nnconv.converter.passes.framework import Context, emit_before, replace, set_operand, walk
from nnconv.converter.passes.layout.axes import (
    CHANNELS_FIRST,
    Mover,
    dropped_axes,
    laid_out_operands,
    mover_for,
)
from nnconv.converter.passes.layout.transposes import (
    Permutation,
    compose,
    invert,
    is_identity,
    moves_no_data,
    permutation_of,
    transposed,
)
from nnconv.converter.passes.matching import (
    dims,
    is_constant,
    operand,
    producer,
    rank,
    static_shape,
)

_SPATIAL = POOLS | {"Conv", "ConvTranspose"}
_ASSUMED_SIZE = 16
_NODE_COST = 64
# Some devices transpose floats only, and have to convert anything else.
_NON_FLOAT_PENALTY = 4
_MOST_CANDIDATES = 8


@dataclass
class Region:
    rank: int
    nodes: dict[ir.Node, Mover] = field(default_factory=dict)
    values: dict[ir.Value, None] = field(default_factory=dict)
    """What the nodes read and write, in the region's layout. Constants are left out."""

    def computes(self, x: ir.Value) -> bool:
        node = x.producer()
        return node in self.nodes and rank(x) == self.rank and not dropped_axes(node)

    def outside_uses(self, x: ir.Value) -> list[tuple[ir.Node, int]]:
        """The uses that need `x` in the layout that it has now."""
        return [
            (node, index)
            for node, index in x.uses()
            if node not in self.nodes or (index and not self.nodes[node].every_operand)
        ]


def choose_layouts(context: Context) -> int:
    op, changes = context.op, 0
    # Each node and value is settled once, which keeps the pass linear.
    settled: set[ir.Node | ir.Value] = set()
    for node in walk(op, "Transpose"):
        for seed in (*node.inputs, *node.outputs):
            if seed is None or seed in settled or is_constant(seed):
                continue
            region = _grow(seed, op.graph, settled)
            if region.nodes and not is_identity(layout := _best_layout(region)):
                _move(op, region, layout)
                changes += 1
    return changes


def _grow(seed: ir.Value, graph: ir.Graph, settled: set[ir.Node | ir.Value]) -> Region:
    region, pending = Region(rank(seed) or 0), [seed]
    while pending and region.rank > 1:
        x = pending.pop()
        if x in region.values or rank(x) != region.rank or is_constant(x):
            continue
        region.values[x] = None
        if x in settled:
            continue
        settled.add(x)
        for node in (x.producer(), *x.consumers()):
            if node is None or node in settled or node.graph is not graph:
                continue
            if (mover := mover_for(node)) is None:
                continue
            operands = laid_out_operands(node, mover)
            values = [*operands, *(() if dropped_axes(node) else node.outputs)]
            if x in values and max(rank(value) or 0 for value in values) == region.rank:
                settled.add(node)
                region.nodes[node] = mover
                pending += values
    return region


def _best_layout(region: Region) -> Permutation:
    """The cheapest layout. A tie goes to the convolutions' own, then to the present one, and then
    to one that moves transposes down the graph, where they may meet others."""
    unchanged = tuple(range(region.rank))
    borders = [border for x in region.values if (border := _Border.of(region, x)) is not None]
    arriving = [border.source for border in borders if border.source]
    leaving = [layout for border in borders for layout in border.wanted]
    candidates = list(dict.fromkeys([unchanged, *arriving, *leaving]))[:_MOST_CANDIDATES]
    if any(node.op_type == "Resize" for node in region.nodes):
        candidates = [unchanged, CHANNELS_FIRST]
    spatial = {layout for border in borders for layout in border.spatial}

    def cost(layout: Permutation) -> tuple[int, bool]:
        total = sum(border.cost(layout) for border in borders) + _side_cost(region, layout)
        return total, layout not in spatial

    return min(candidates, key=cost)


@dataclass
class _Border:
    """A value that enters or leaves a region. Layouts are relative to the one that it has now."""

    value: ir.Value
    source: Permutation | None
    """The layout that it arrives in, or None if the region computes it."""
    wanted: dict[Permutation, None]
    """The layouts that it is needed in outside the region."""
    spatial: list[Permutation]
    """The layouts in which a convolution or a pool writes or reads it."""

    @classmethod
    def of(cls, region: Region, x: ir.Value) -> _Border | None:
        unchanged = tuple(range(region.rank))
        # A Shape can read past a transpose.
        uses = [use for use in region.outside_uses(x) if use[0].op_type != "Shape"]
        inside = region.computes(x)
        if inside and not uses and not x.is_graph_output():
            return None
        border = cls(x, None, dict.fromkeys([unchanged] if x.is_graph_output() else []), [])
        if not inside:
            first = x.producer()
            arrival = permutation_of(first)
            border.source = invert(arrival) if arrival else unchanged
            if producer(first.inputs[0] if first and arrival else x, *_SPATIAL):
                border.spatial.append(border.source)
        for node, _ in uses:
            departure = permutation_of(node)
            border.wanted[departure or unchanged] = None
            readers = node.outputs[0].consumers() if departure else [node]
            if any(reader.op_type in _SPATIAL for reader in readers):
                border.spatial.append(departure or unchanged)
        return border

    def cost(self, layout: Permutation) -> int:
        source = self.source or layout
        return sum(
            _transposing_cost(self.value, source, wanted)
            for wanted in {layout, *self.wanted} - {source}
        )


def _transposing_cost(x: ir.Value, source: Permutation, wanted: Permutation) -> int:
    sizes = (1,) * (len(source) - (rank(x) or 0)) + (dims(x) or ())
    if moves_no_data(tuple(sizes[axis] for axis in source), compose(invert(source), wanted)):
        return _NODE_COST
    elements = math.prod(size if isinstance(size, int) else _ASSUMED_SIZE for size in sizes)
    is_float = x.dtype is not None and x.dtype.is_floating_point()
    return _NODE_COST + elements * (1 if is_float else _NON_FLOAT_PENALTY)


def _side_cost(region: Region, layout: Permutation) -> int:
    """What the layout costs at operands that are broadcast or too large to fold, and at results
    of lower rank."""
    if is_identity(layout):
        return 0
    unchanged, total = tuple(range(region.rank)), 0
    for node, mover in region.nodes.items():
        for x in laid_out_operands(node, mover):
            if x not in region.values and not (_is_scalar(x) or can_derive(x)):
                total += _transposing_cost(x, unchanged, layout)
        if not is_identity(kept := _kept_axes(node, layout)):
            total += _transposing_cost(node.outputs[0], kept, tuple(sorted(kept)))
    return total


def _kept_axes(node: ir.Node, layout: Permutation) -> Permutation:
    """The layout that the result of a reduction which drops axes would have."""
    if not (dropped := dropped_axes(node)):
        return ()
    kept = [axis for axis in layout if axis not in dropped]
    return tuple(map(sorted(kept).index, kept))


def _is_scalar(x: ir.Value) -> bool:
    return all(size == 1 for size in dims(x) or ())


def _move(op: Emitter, region: Region, layout: Permutation) -> None:
    computed = {x: None for x in region.values if region.computes(x)}
    entries = [
        (node, index)
        for node, mover in region.nodes.items()
        for index, x in enumerate(laid_out_operands(node, mover))
        if x not in computed
    ]
    exits = [(x, layout, region.outside_uses(x)) for x in computed]
    for node in region.nodes:
        if not is_identity(kept := _kept_axes(node, layout)):
            exits.append((node.outputs[0], kept, list(node.outputs[0].uses())))
    for node, mover in region.nodes.items():
        emit_before(op, node)
        mover.move(op, node, layout)
    for x, order, uses in exits:
        _leave(op, x, order, uses)
    for node, index in entries:
        if node.graph is not None:
            emit_before(op, node)
            set_operand(node, index, _enter(op, operand(node, index), layout))


def _leave(op: Emitter, x: ir.Value, layout: Permutation, uses: list[tuple[ir.Node, int]]) -> None:
    """Record that `x` now has `layout`, and give `uses` what they had."""
    source = x.producer()
    assert source is not None and x.shape is not None
    shape, x.shape = x.shape, ir.Shape([x.shape[axis] for axis in layout], frozen=True)
    transposes = {node: order for node, _ in uses if (order := permutation_of(node))}
    others = [(node, index) for node, index in uses if node not in transposes]
    if others or x.is_graph_output():
        emit_before(op, source)
        restored = op.transpose(x, invert(layout))
        restored.shape = shape
        source.append(restored.producer() or ())
        for node, index in others:
            node.replace_input_with(index, restored)
        if x.is_graph_output():
            restored.name, x.name = x.name, restored.name
            for index, output in enumerate(op.graph.outputs):
                if output is x:
                    op.graph.outputs[index] = restored
    for node, order in transposes.items():
        node.attributes["perm"] = ir.AttrInt64s("perm", compose(invert(layout), order))
        if order == layout and node.graph is op.graph:
            emit_before(op, node)
            replace(op, node, [x])


def _enter(op: Emitter, x: ir.Value, layout: Permutation) -> ir.Value:
    """An operand from outside the region, in the region's layout."""
    if _is_scalar(x):
        return x
    missing = len(layout) - (rank(x) or 0)
    if can_derive(x):
        full = (1,) * missing + (static_shape(x) or ())
        shape = [full[axis] for axis in layout]
        return derive(op, lambda data: data.reshape(full).transpose(layout), [x], shape)
    if missing:
        axes = list(range(missing))
        x = op.Unsqueeze(x, axes) if op.opset >= 13 else op.Unsqueeze(x, axes=axes)
    return transposed(op, x, layout)
