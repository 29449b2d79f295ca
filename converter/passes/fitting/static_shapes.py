"""Finds what keeps a model's shapes from being static: open inputs, and sizes set by data."""

from collections.abc import Iterator

import onnx_ir as ir

from nnconv.converter.emit.traits import RANDOM, SHAPE_READERS
from nnconv.converter.errors import quoted
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.passes.fitting.profile import by_operator
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.matching import static_shape

_SIZING_OPERANDS = by_operator(
    {
        "ConstantOfShape NonMaxSuppression NonZero Range Unique": slice(None),
        "Compress Expand OneHot Pad Reshape Tile TopK": slice(1, 2),
        "Resize Slice Split Upsample": slice(1, None),
    }
)
"""The operands whose values, and not just their shapes, set the size of a result."""
_BOUNDED = {"Compress", "NonMaxSuppression", "NonZero", "Slice", "Split", "TopK", "Unique"}
"""Their operands' shapes limit that size, which is enough for some compilers."""
_NO_SHAPE_HELPS = "no shape fixes a size that depends on data: cut those nodes off with --outputs"


def open_inputs(graph: ir.Graph) -> list[ir.Value]:
    return [x for x in graph.inputs if static_shape(x) is None]


def dynamic_shapes(context: Context) -> tuple[dict[str, str], dict[str, str]]:
    """The reason and the remedy for each place where a size is not static."""
    inputs, nodes = open_inputs(context.graph), [*_sized_by_data(context.graph)]
    if not inputs and _BOUNDED.issuperset(node.op_type for node in nodes):
        for op_type in dict.fromkeys(node.op_type for node in nodes):
            context.note(f"{op_type}'s sizes depend on data, which {context.device} may refuse")
        return {}, {}
    reasons = {f"input {quoted(x.name)}": f"it is {x.shape or 'of unknown rank'}" for x in inputs}
    remedies = dict.fromkeys(reasons, f"pin each input, as in {' '.join(map(_option, inputs))}")
    for node in nodes:
        place = place_of(node.name or "")
        reasons[place], remedies[place] = f"{node.op_type}'s sizes depend on data", _NO_SHAPE_HELPS
    return {place: f"needs static shapes, but {x}" for place, x in reasons.items()}, remedies


def _sized_by_data(graph: ir.Graph) -> Iterator[ir.Node]:
    """The nodes at which a size starts to depend on the inputs' values."""
    data: set[ir.Value | None] = {*graph.inputs}
    for node in graph.all_nodes():
        sizing = node.inputs[_SIZING_OPERANDS.get(node.op_type, slice(0))]
        if not data.isdisjoint(sizing) and None in map(static_shape, node.outputs):
            yield node
        reads_data = node.op_type not in SHAPE_READERS and not data.isdisjoint(node.inputs)
        if reads_data or node.op_type in RANDOM:
            data.update(node.outputs)


def _option(x: ir.Value) -> str:
    sizes = (str(dim) if isinstance(dim, int) else "N" for dim in x.shape or "N")
    return f"--shape {x.name}={','.join(sizes)}"
