"""ONNX models as sources. They keep their opset, and go straight to the passes."""

from functools import partial

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, LiftConstantsToInitializersPass

from nnconv.converter.frontends.document import Document
from nnconv.converter.frontends.onnx_model import checking, interface, loading, nonstandard
from nnconv.converter.source import Reading, Source

# Before this version of the format, every initializer had to be listed as an input too.
_FIRST_IR_WITH_CONSTANTS = 4


def read(document: Document, reading: Reading) -> list[Source]:
    return [Source(document.path, document.stem, partial(_build, document, reading))]


def _build(document: Document, reading: Reading) -> ir.Model:
    return prepare(loading.load(document, reading), reading)


def prepare(model: ir.Model, reading: Reading) -> ir.Model:
    """Check a model, apply the settings, and put it in the form that passes rely on.

    That is: nodes in order, no local functions, constants as initializers, and a type and
    shape on every value for which ONNX can tell them.
    """
    graph, settings = model.graph, reading.settings
    if model.ir_version < _FIRST_IR_WITH_CONSTANTS:
        for x in [x for x in graph.inputs if x.is_initializer()]:
            graph.inputs.remove(x)
    model.ir_version = _ir_version(model)
    graph.name = graph.name or "main"
    try:
        graph.sort()
    except ValueError:
        raise checking.invalid("its nodes form a cycle") from None
    interface.name_dimensions(graph, settings.shapes)
    _name_nodes(graph)
    nonstandard.standardise(model)
    checking.check(model)
    if model.functions:
        InlinePass()(model)
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    checking.infer(model)
    if settings.inputs or settings.outputs:
        if settings.shapes:  # those of inputs that are cut away still fix the sizes at the cut
            interface.pin(graph, reading)
            checking.infer(model, trust_sizes=True)
        interface.cut(model, reading)
        interface.name_dimensions(graph, settings.shapes)
    if settings.shapes:
        interface.pin(graph, reading)
    if settings.shapes or settings.inputs:
        checking.infer(model, trust_sizes=True)
    interface.require_described(model, reading)
    return model


def _name_nodes(graph: ir.Graph) -> None:
    """Messages point at a node by its name, and runtimes refuse two of one name."""
    taken, seen = {node.name for node in graph}, set()
    for index, node in enumerate(graph):
        if not node.name or node.name in seen:
            name = f"{index}_{node.name or node.op_type}"
            while name in taken:
                name += "_"
            node.name = name
        seen.add(node.name)


def _ir_version(model: ir.Model) -> int:
    """The oldest that the opsets allow. Runtimes refuse a newer number, needed or not."""
    opsets = [onnx.helper.make_opsetid(*opset) for opset in model.opset_imports.items()]
    needed = onnx.helper.find_min_ir_version_for(opsets, ignore_unknown=True)
    return max(needed, _FIRST_IR_WITH_CONSTANTS)
