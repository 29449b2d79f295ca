"""Works out the shapes that ONNX's inference loses: in Shape arithmetic, or at foreign nodes."""

from collections.abc import Iterable, Sequence

import onnx_ir as ir

from nnconv.converter.emit.declared_shapes import only_inferred_shapes
from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.passes.cleanup.constant_folding import fold_constants
from nnconv.converter.passes.framework import OLDEST_OPTIMIZED_OPSET, Context, remove_if_unused
from nnconv.converter.passes.matching import SMALL, dims
from nnconv.converter.source import Reading, ShapeInferrer


def describe(model: ir.Model, values: Sequence[ir.Value], reading: Reading) -> None:
    """Give values the types and shapes to declare for them as inputs or outputs.

    Each size is a number, a name from the model's inputs, or unknown. The model's nodes stay as
    they are: constants are folded in a copy, which shares the weights.
    """
    if model.opset_imports.get("", 0) < OLDEST_OPTIMIZED_OPSET:
        return
    copy = model.clone()
    twins = ir.convenience.create_value_mapping(copy.graph)
    op, outputs = Emitter(copy, twins), copy.graph.outputs
    with only_inferred_shapes(copy):
        for index, x in enumerate(outputs):  # folding leaves the shapes of outputs alone
            outputs[index] = op.Identity(x)
        fold_constants(Context(op))
    wanted = {x: twins[x.name or ""] for x in values}
    if lost := [x for x in wanted.values() if x.type is None or x.shape is None]:
        _ask_runtimes(copy, lost, reading.extensions.shape_inferrers.values())
    names = {size for x in model.graph.inputs for size in dims(x) or ()}
    for x, twin in wanted.items():
        x.type = x.type or twin.type
        if (sizes := dims(twin)) is not None:
            x.shape = ir.Shape([n if isinstance(n, int) or n in names else None for n in sizes])


def _ask_runtimes(
    model: ir.Model, values: Sequence[ir.Value], inferrers: Iterable[ShapeInferrer]
) -> None:
    """A runtime has shape rules for its own operators. It needs no weights to apply them."""
    graph = model.graph
    graph.outputs.clear()
    graph.outputs.extend(values)
    for node in reversed(list(graph)):
        remove_if_unused(node)
    for name, x in [*graph.initializers.items()]:
        if x.const_value is not None and x.const_value.size > SMALL:
            del graph.initializers[name]
            graph.inputs.extend([] if x.is_graph_input() else [x])
    for infer in inferrers:
        if found := infer(model):
            for x, (dtype, shape) in zip(values, found, strict=True):
                x.type, x.shape = ir.TensorType(dtype), x.shape if shape is None else shape
            return
