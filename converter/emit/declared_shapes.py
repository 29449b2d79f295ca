"""Keeps passes from relying on the shapes that an ONNX source declares for its outputs.

Exporters label them loosely: an upscaled image is "height" by "width", like the input, and a size
that depends on data is the one that tracing saw. Runtimes go by the nodes, and so must passes.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import onnx_ir as ir

from nnconv.converter.emit.disputed_sizes import undisputed
from nnconv.converter.emit.inference import Inference


@contextmanager
def only_inferred_shapes(model: ir.Model) -> Iterator[None]:
    """Within the block, values have only the sizes that surely follow from their nodes."""
    outputs, inference = model.graph.outputs, Inference(model.opset_imports[""])
    declared, makers = [x.shape for x in outputs], {x.producer() for x in outputs}
    doubtful: set[ir.Value | None] = set()
    for node in model.graph:
        in_doubt = _is_disputed(node) or (bool(doubtful) and _may_read(node, doubtful))
        if in_doubt:
            doubtful.update(node.outputs)
        if in_doubt or (node in makers and not node.domain):
            for x, inferred in zip(node.outputs, inference.shapes(node), strict=True):
                if x.shape is not None and (in_doubt or x.is_graph_output()):
                    x.shape = ir.Shape([None] * len(x.shape)) if inferred is None else inferred
    yield
    for x, shape in zip(model.graph.outputs, declared, strict=True):
        x.shape = shape


def _is_disputed(node: ir.Node) -> bool:
    return any(undisputed(node, x.shape) is not x.shape for x in node.outputs)


def _may_read(node: ir.Node, values: set[ir.Value | None]) -> bool:
    """A subgraph can read any value from outside it."""
    has_subgraph = any(x.type is ir.AttributeType.GRAPH for x in node.attributes.values())
    return has_subgraph or not values.isdisjoint(node.inputs)


def has_disputed_sizes(model: ir.Model) -> bool:
    return any(map(_is_disputed, model.graph))


def settle_outputs(model: ir.Model) -> None:
    """Once a node that ONNX miscounts is rewritten, give each value the sizes that now follow."""
    inference = Inference(model.opset_imports[""])
    for node in model.graph:
        for x, inferred in zip(node.outputs, inference.shapes(node), strict=True):
            if x.shape is not None and inferred is not None and len(inferred) == len(x.shape):
                pairs = zip(inferred.dims, x.shape.dims, strict=True)
                x.shape = ir.Shape([new if isinstance(new, int) else old for new, old in pairs])
