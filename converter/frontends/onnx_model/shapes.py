"""Works out the shapes that ONNX's inference loses in an exporter's Shape arithmetic."""

from collections.abc import Iterable

import onnx_ir as ir

from nnconv.converter.declared_shapes import only_inferred_shapes
from nnconv.converter.emitter import Emitter
from nnconv.converter.passes.cleanup.constant_folding import fold_constants
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.matching import dims
from nnconv.converter.passes.schedule import OLDEST_OPSET
from nnconv.converter.target import Target


def describe(model: ir.Model, values: Iterable[ir.Value]) -> None:
    """Give values the shapes to declare for them as inputs or outputs.

    Each size is a number, a name from the model's inputs, or unknown. The model's nodes stay as
    they are: constants are folded in a copy, which shares the weights.
    """
    if model.opset_imports.get("", 0) < OLDEST_OPSET:
        return
    copy = model.clone()
    twins = ir.convenience.create_value_mapping(copy.graph)
    op, outputs = Emitter(copy, twins), copy.graph.outputs
    with only_inferred_shapes(copy):
        for index, x in enumerate(outputs):  # folding leaves the shapes of outputs alone
            outputs[index] = op.Identity(x)
        fold_constants(Context(op, Target(""), strict=False))
    names = {size for x in model.graph.inputs for size in dims(x) or ()}
    for x in values:
        if (sizes := dims(twins[x.name or ""])) is not None:
            x.shape = ir.Shape([n if isinstance(n, int) or n in names else None for n in sizes])
