"""Corrects a declared size that ONNX miscounted, once the node that it miscounts is rewritten."""

import onnx_ir as ir

from nnconv.converter.emit.disputed_sizes import undisputed
from nnconv.converter.emit.inference import Inference


def has_disputed_sizes(model: ir.Model) -> bool:
    return any(
        undisputed(node, x.shape) is not x.shape for node in model.graph for x in node.outputs
    )


def settle_outputs(model: ir.Model) -> None:
    """Give every value the sizes that now follow from its node, in place of any others."""
    inference = Inference(model.opset_imports[""])
    for node in model.graph:
        for x, inferred in zip(node.outputs, inference.shapes(node), strict=True):
            if x.shape is not None and inferred is not None and len(inferred) == len(x.shape):
                pairs = zip(inferred.dims, x.shape.dims, strict=True)
                x.shape = ir.Shape([new if isinstance(new, int) else old for new, old in pairs])
