"""An ONNX graph's inputs and outputs: --inputs, --outputs and --shape."""

from collections.abc import Mapping, Sequence

import onnx_ir as ir

from nnconv.converter.errors import InputError, did_you_mean, located, quoted
from nnconv.converter.frontends.onnx_model import shapes
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Shape, Symbol
from nnconv.converter.passes.framework import remove_if_unused, remove_unused_constants
from nnconv.converter.source import Reading, UnknownRankError

# Exporters write these for "any size". Two of them need not be equal, as two of one name must.
_ANY_SIZE = (None, "", "?", "*", "-1", "None")


def name_dimensions(graph: ir.Graph, given: Mapping[str, Sequence[int]]) -> None:
    """Give each open dimension of an input a name, so that it can be pinned and traced."""
    for x in _computed(graph):
        if x.shape is not None and any(map(_is_open, x.shape.dims)):
            x.shape = ir.Shape([None if _is_open(dim) else dim for dim in x.shape.dims])
    for x in _tensor_inputs(graph):
        if x.shape is None and x.name not in given:
            hint = f"give it with --shape {x.name}=SIZE,SIZE..."
            raise UnknownRankError(f"the rank of the input {quoted(x.name)} is not known", hint)
        dims = [-1] * len(given[x.name or ""]) if x.shape is None else x.shape.dims
        x.shape = ir.Shape(
            [f"{x.name}_dim{axis}" if _is_open(dim) else dim for axis, dim in enumerate(dims)]
        )


def pin(graph: ir.Graph, reading: Reading) -> None:
    """Put the sizes from --shape in place of named dimensions."""
    sizes = reading.sizes({x.name or "": _shape(x) for x in _tensor_inputs(graph)})
    for x in (*graph.inputs, *_computed(graph)) if sizes else ():
        if x.shape is not None:
            x.shape = ir.Shape(
                [dim if isinstance(dim, int) else sizes.get(str(dim), dim) for dim in x.shape.dims]
            )


def cut(model: ir.Model, reading: Reading) -> None:
    """Start and end the graph at the named values, or at the results of the named nodes."""
    graph, inputs, outputs = model.graph, reading.settings.inputs, reading.settings.outputs
    named = {node.name or "": [x for x in node.outputs if x.name] for node in graph}
    values = (*graph.inputs, *graph.initializers.values(), *_computed(graph))
    named |= {x.name: [x] for x in values if x.name}
    for name in (*inputs, *outputs):
        if name not in named:
            hint = did_you_mean(name, [*named])
            raise InputError(f"no value or node is named {quoted(name)}", hint)
    ends = dict.fromkeys(x for name in outputs for x in named[name])
    beginnings = dict.fromkeys(x for name in inputs for x in named[name])
    shapes.describe(model, [*beginnings, *(x for x in ends if not x.is_graph_output())], reading)
    if ends:
        graph.outputs.clear()
        graph.outputs.extend(ends)
    starts = [_as_input(x) for x in beginnings]
    for node in reversed(list(graph)):
        remove_if_unused(node)
    kept = [x for x in graph.inputs if x not in starts and (x.uses() or x.is_graph_output())]
    graph.inputs.clear()
    graph.inputs.extend([*starts, *kept])
    remove_unused_constants(graph)


def require_described(model: ir.Model, reading: Reading) -> None:
    """Inputs must be within the limits, and outputs need a type and a rank to be valid ONNX."""
    graph = model.graph
    if shapeless := [x for x in graph.outputs if x.shape is None]:
        shapes.describe(model, shapeless, reading)
    for x in _tensor_inputs(graph):
        with located(f"input {quoted(x.name)}"):
            Desc(x.dtype or ir.DataType.FLOAT, tuple(dim or 1 for dim in _shape(x))).checked()
    for x in graph.outputs:
        if x.type is None or (x.shape is None and isinstance(x.type, ir.TensorType)):
            cause = f"the type or rank of the output {quoted(x.name)} cannot be inferred"
            raise InputError(cause, "declare it in the model, or end elsewhere with --outputs")


def _as_input(x: ir.Value) -> ir.Value:
    if x.is_initializer() and not x.is_graph_input() and x.graph is not None:
        x.graph.initializers.pop(x.name or "")
        x.const_value = None
    if x.producer() is None:
        return x
    if x.type is None:
        raise InputError(f"the type of {quoted(x.name)} is not known, so it cannot be an input")
    start = ir.Value(name=x.name, type=x.type, shape=x.shape)
    x.replace_all_uses_with(start, replace_graph_outputs=True)
    x.name = f"{x.name}/replaced"  # Its node stays if another of its results is needed.
    return start


def _tensor_inputs(graph: ir.Graph) -> list[ir.Value]:
    return [x for x in graph.inputs if isinstance(x.type, ir.TensorType)]


def _computed(graph: ir.Graph) -> list[ir.Value]:
    return [x for node in graph for x in node.outputs]


def _is_open(dim: int | ir.SymbolicDim) -> bool:
    return dim < 0 if isinstance(dim, int) else dim.value in _ANY_SIZE


def _shape(x: ir.Value) -> Shape:
    dims = () if x.shape is None else x.shape.dims
    return tuple(dim if isinstance(dim, int) else Symbol.named(str(dim)) for dim in dims)
