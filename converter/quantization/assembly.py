"""Puts a model together from a plan, which says in what form each int8 layer is written."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import onnx_ir as ir
from onnx_ir import Value
from onnx_ir.passes.common import DeduplicateHashedInitializersPass

from nnconv.converter.emit.traits import PRODUCTS
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.framework import remove_if_unused, remove_unused_constants
from nnconv.converter.passes.matching import is_constant, operand, producer
from nnconv.converter.quantization.forms import Channels, Form, layer_model
from nnconv.converter.quantization.layers import Layer, is_saturation
from nnconv.converter.quantization.scheme import Int8Scheme, Quantizer, Ranges

type Plan = Mapping[Layer, Form]
"""A layer that is not in it stays in float."""

_JOINS = ("Add", "Concat", "Mul")
_LINKS = (
    *("AveragePool", "Flatten", "GlobalAveragePool", "LeakyRelu", "MaxPool", "Pad", "Reshape"),
    *("Resize", "Sigmoid", "Squeeze", "Transpose", "Unsqueeze"),
)


class Calibrator(Protocol):
    """Runs a float model on the calibration samples, and tells what the named tensors held."""

    def ranges(self, model: ir.Model, names: Sequence[str]) -> Ranges: ...

    def channels(self, model: ir.Model, names: Sequence[str]) -> Mapping[str, Channels]: ...


class Assembler:
    """Calibrates a form when it is first needed, and rounds a dynamic layer only once."""

    def __init__(
        self,
        model: ir.Model,
        layers: Sequence[Layer],
        scheme: Int8Scheme,
        quantizer: Quantizer,
        calibrator: Calibrator,
    ) -> None:
        self._model, self._layers, self._scheme = model, layers, scheme
        self._quantizer, self._calibrator = quantizer, calibrator
        self._channels: Mapping[str, Channels] = {}
        self._ranges: dict[Form, Ranges] = {}
        self._dynamic: dict[tuple[Layer, Form], ir.Model] = {}

    def is_dynamic(self, layer: Layer) -> bool:
        return self._scheme.dynamic and layer.kind != "convolution"

    def whole(self, plan: Plan) -> ir.Model:
        """The model, with the plan's layers in int8."""
        model, products = self._grafted(plan)
        if products:
            ranges: dict[str, tuple[float, float]] = {}
            for form in sorted({plan[layer] for layer in plan if not self.is_dynamic(layer)}):
                ranges = {**self._ranges_in(form), **ranges}
            model = self._static(model, products, ranges)
        DeduplicateHashedInitializersPass()(model)  # layers may have shared their weights
        return model

    def alone(self, layer: Layer, form: Form) -> ir.Model:
        """One layer in int8, as a model."""
        if not self.is_dynamic(layer):
            model = self._floats(layer, form)
            return self._static(model, _products(model.graph), self._ranges_in(form))
        if (layer, form) not in self._dynamic:
            model = self._floats(layer, form)
            self._dynamic[layer, form] = self._quantizer.dynamic(model, self._scheme)
        return self._dynamic[layer, form]

    def _floats(self, layer: Layer, form: Form) -> ir.Model:
        if form == "plain":
            return layer_model(layer, self._model)
        if not self._channels:
            names = [each.input.name or "" for each in self._layers if each.kind == "matrix"]
            self._channels = self._calibrator.channels(self._model, names)
        return layer_model(layer, self._model, self._channels[layer.input.name or ""])

    def _grafted(self, plan: Plan) -> tuple[ir.Model, list[ir.Node]]:
        """The model with its dynamic layers rounded, and the static products that are not yet."""
        model, products = self._model.clone(), []
        values = ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)
        for layer in filter(plan.__contains__, self._layers):
            if self.is_dynamic(layer):
                _graft(model.graph, values, layer, self.alone(layer, plan[layer]))
            else:
                nodes = _graft(model.graph, values, layer, self._floats(layer, plan[layer]))
                products += _products(nodes)
        remove_unused_constants(model.graph)
        return model, products

    def _ranges_in(self, form: Form) -> Ranges:
        if form not in self._ranges:
            static = [layer for layer in self._layers if not self.is_dynamic(layer)]
            plan: Plan = {layer: form if layer.kind == "matrix" else "plain" for layer in static}
            model, products = self._grafted(plan)
            tensors = [x for node in _region(products) for x in (*_data(node), node.outputs[0])]
            names = [*dict.fromkeys(x.name or "" for x in tensors)]
            self._ranges[form] = self._calibrator.ranges(model, names)
        return self._ranges[form]

    def _static(self, model: ir.Model, products: Sequence[ir.Node], ranges: Ranges) -> ir.Model:
        region = _region(products)
        for node in region:  # the source's names may be missing or repeated
            node.name = node.name if node in products else f"{node.outputs[0].name}/int8"
        names = {node.name or "" for node in region}
        model = self._quantizer.static(model, self._scheme, names, ranges)
        _spare_float_readers(model.graph, names)
        return model


def _graft(
    graph: ir.Graph, values: dict[str, Value], layer: Layer, part: ir.Model
) -> list[ir.Node]:
    """Put a copy of `part` in the layer's place, and return its nodes."""
    copy = part.graph.clone()
    nodes, results, constants = [*copy], [*copy.outputs], [*copy.initializers.values()]
    source = values[layer.input.name or ""]
    source.type = copy.inputs[0].type
    copy.inputs[0].replace_all_uses_with(source)
    copy.outputs.clear()
    copy.initializers.clear()
    copy.remove(nodes)
    for x in constants:
        graph.register_initializer(x)
    first = values[layer.products[0].node.outputs[0].name or ""].producer()
    assert first is not None
    graph.insert_before(first, nodes)
    for name, y in zip(layer.results, results, strict=True):
        old, values[name] = values[name], y
        old.replace_all_uses_with(y, replace_graph_outputs=True)
        y.shape = old.shape
        remove_if_unused(old.producer() or first)
    return nodes


def _products(nodes: Iterable[ir.Node]) -> list[ir.Node]:
    return [node for node in nodes if node.op_type in PRODUCTS]


def _data(node: ir.Node) -> list[Value]:
    return [operand(node, i) for i in range(len(node.inputs) if node.op_type in _JOINS else 1)]


def _users(node: ir.Node) -> Iterable[ir.Node]:
    return node.outputs[0].consumers()


def _region(products: Sequence[ir.Node]) -> list[ir.Node]:
    """The products, and the nodes between them that spare the data a trip through floats."""
    rounded = {x for node in products for x in (operand(node, 0), node.outputs[0])}
    reached, kept = [], {*products}
    for node in products[0].graph or ():
        has_kernel = node.op_type in (*_JOINS, *_LINKS) or is_saturation(node)
        if node.domain or not has_kernel or len(node.outputs) > 1:
            continue
        if rounded.issuperset(_data(node)) and node.outputs[0].dtype == FLOAT32:
            reached.append(node)
            rounded.add(node.outputs[0])
    for node in reversed(reached):
        ends_convolution = is_saturation(node) and producer(node.inputs[0], "Conv") in kept
        if ends_convolution or not kept.isdisjoint(_users(node)):
            kept.add(node)
    return [*products, *filter(kept.__contains__, reached)]


def _spare_float_readers(graph: ir.Graph, region: set[str]) -> None:
    """A float tensor that is rounded for an int8 layer stays exact for its other readers."""
    for quantize in (node for node in graph if node.op_type == "QuantizeLinear"):
        x = operand(quantize, 0)
        source = x.producer()
        if is_constant(x) or (source is not None and source.name in region):
            continue
        for dequantize in _users(quantize):
            uses = dequantize.outputs[0].uses()
            if any(user.name in region for user, _ in uses):
                for user, index in uses:
                    if user.name not in region:
                        user.replace_input_with(index, x)
