"""Turns a graph into an ONNX model, one operator at a time."""

import onnx
import onnx_ir as ir

from nnconv.converter import __version__
from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.errors import InputError, PluginError, blamed_on, printable, quoted
from nnconv.converter.graph.datatypes import type_name
from nnconv.converter.graph.dims import shapes_differ
from nnconv.converter.graph.graph import Graph, Node, Operand
from nnconv.converter.passes.framework import can_become_output, remove_unused_constants

_LONGEST_LABEL_IN_NAME = 120


def empty_model(opset: int) -> ir.Model:
    return ir.Model(
        ir.Graph([], [], nodes=[], opset_imports={"": opset}, name="main"),
        ir_version=onnx.helper.OP_SET_ID_VERSION_MAP["ai.onnx", opset],
        producer_name="nnconv",
        producer_version=__version__,
    )


def lower(graph: Graph, opset: int, *, defaults: bool = True) -> Emitter:
    """The literal ONNX form of `graph`, held by the emitter that passes go on to use."""
    if not graph.outputs:
        raise InputError("the graph has no outputs")
    op = Emitter(empty_model(opset), reserved=[*graph.inputs, *graph.outputs])
    values = {x: op.describe(ir.Value(name=name), x.desc) for name, x in graph.inputs.items()}
    op.graph.inputs.extend(values.values())
    results = lower_nodes(op, graph, values)

    for name, value in zip(graph.outputs, results, strict=True):
        if name in graph.inputs:
            if value.name != name:
                cause = f"an input and an output are both named {quoted(name)}"
                raise InputError(cause, "ONNX has one set of names for both: rename one")
        elif not can_become_output(value):
            op.origin = "output"
            value = op.Identity(value)
        value.name = name
        op.graph.outputs.append(value)
    # A lowering may emit a corrected constant in place of the one that it was given.
    remove_unused_constants(op.graph)
    for name, data in graph.defaults.items() if defaults else ():
        x = values[graph.inputs[name]]
        x.const_value = ir.Tensor(data, name=name)
        op.graph.register_initializer(x)
    return op


def lower_nodes(op: Emitter, graph: Graph, values: dict[Operand, ir.Value]) -> list[ir.Value]:
    """Emit the graph's nodes, given its inputs in `values`. Returns its outputs."""

    def value_of(x: Operand) -> ir.Value:
        if x not in values:
            values[x] = op.const(x.constant)
        return values[x]

    for node in graph.live_nodes():
        op.origin = _origin(node)
        results = _lower_node(op, node, [x and value_of(x) for x in node.inputs])
        values.update(zip(node.outputs, results, strict=True))
    return [value_of(x) for x in graph.outputs.values()]


def _lower_node(op: Emitter, node: Node, operands: list[ir.Value | None]) -> list[ir.Value]:
    with blamed_on(node, "lowering"):
        lowered = node.operator.lower(op, node.options, *operands)
    results = [lowered] if isinstance(lowered, ir.Value) else list(lowered)
    for x, value in zip(node.outputs, results, strict=True):
        shape = value.shape
        wrong_shape = shape is not None and shapes_differ(shape.dims, x.shape)
        if wrong_shape or value.dtype not in (None, x.dtype):
            got = f"{type_name(value.dtype or x.dtype)}{shape}"
            raise PluginError(f"its lowering gives {got}, but its shape rule {x.desc}").at(node)
        op.describe(value, x.desc)
    return results


def _origin(node: Node) -> str:
    label = printable(node.label[:_LONGEST_LABEL_IN_NAME])
    return f"{node.index}_{node.operator.name}{':' if label else ''}{label}"
