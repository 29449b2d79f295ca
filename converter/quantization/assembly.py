"""Puts a model together from a plan, which says in what form each int8 layer is written."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import onnx_ir as ir
from onnx_ir import Value
from onnx_ir.passes.common import DeduplicateHashedInitializersPass

from nnconv.converter.emit.traits import PRODUCTS
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.framework import remove_if_unused, remove_unused_constants
from nnconv.converter.passes.matching import is_constant, operand, producer, sole_user
from nnconv.converter.quantization import forms
from nnconv.converter.quantization.forms import Channels, Form
from nnconv.converter.quantization.layers import Layer, is_saturation
from nnconv.converter.quantization.scheme import Int8Scheme, Quantizer

type Plan = Mapping[Layer, Form]
"""A layer that is not in it stays in float."""
type Probe = tuple[str, int | None]
"""A tensor's name, and the axis of its channels. With none, the whole tensor is one channel."""
type Calibrate = Callable[[ir.Model, Sequence[Probe]], Mapping[Probe, Channels]]
"""Runs a float model on the calibration samples."""

_JOINS = ("Add", "Concat", "Mul")
_LINKS = (
    *("AveragePool", "Flatten", "GlobalAveragePool", "LeakyRelu", "MaxPool", "Pad", "Reshape"),
    *("Resize", "Sigmoid", "Squeeze", "Transpose", "Unsqueeze"),
)


class Assembler:
    """Calibrates a form when it is first needed, and rounds a dynamic layer only once."""

    def __init__(
        self,
        model: ir.Model,
        layers: Sequence[Layer],
        scheme: Int8Scheme,
        quantizer: Quantizer,
        calibrate: Calibrate,
    ) -> None:
        self.model, self.layers, self._scheme = model, layers, scheme
        self._quantizer, self._calibrate = quantizer, calibrate
        self._calibrations: dict[Form, Mapping[Probe, Channels]] = {}
        self._dynamic: dict[tuple[Layer, Form], ir.Model] = {}

    def is_dynamic(self, layer: Layer) -> bool:
        return self._scheme.dynamic and layer.kind != "convolution"

    def whole(self, plan: Plan) -> ir.Model:
        """The model, with the plan's layers in int8."""
        static = {layer: form for layer, form in plan.items() if not self.is_dynamic(layer)}
        parts = {
            layer: (self._floats if layer in static else self.alone)(layer, form)
            for layer, form in plan.items()
        }
        model, products = self._grafted(parts)
        if static:
            model = self._static(model, products, static.values())
        DeduplicateHashedInitializersPass()(model)  # layers may have shared their weights
        return model

    def alone(self, layer: Layer, form: Form) -> ir.Model:
        """One layer in int8, as a model."""
        if not self.is_dynamic(layer):
            model = self._floats(layer, form)
            return self._static(model, _products(model.graph), [form])
        if (layer, form) not in self._dynamic:
            model = self._floats(layer, form)
            self._dynamic[layer, form] = self._quantizer.dynamic(model, self._scheme)
        return self._dynamic[layer, form]

    def _floats(self, layer: Layer, form: Form) -> ir.Model:
        if form == "plain" and layer.kind != "convolution":
            return forms.plain(layer, self.model)
        seen = self._calibration("plain")[layer.channels]
        if form == "smoothed":
            return forms.smoothed(layer, self.model, seen)
        return forms.with_corrected_bias(layer, self.model, seen, self._scheme.largest_weight)

    def _grafted(self, parts: Mapping[Layer, ir.Model]) -> tuple[ir.Model, list[ir.Node]]:
        """The model with these parts in their layers' places, and the float products in them."""
        model, products = self.model.clone(), []
        values = ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)
        for layer, part in parts.items():
            products += _products(_graft(model.graph, values, layer, part))
        remove_unused_constants(model.graph)
        return model, products

    def _calibration(self, form: Form) -> Mapping[Probe, Channels]:
        """Of the model whose static layers are all in this form, if they have it."""
        if form not in self._calibrations:
            parts = {
                layer: self._floats(layer, form)
                if layer.kind == "matrix"
                else forms.plain(layer, self.model)
                for layer in self.layers
                if not self.is_dynamic(layer)
            }
            model, products = self._grafted(parts)
            tensors = [x for node in _region(products) for x in (*_data(node), node.outputs[0])]
            probes: list[Probe] = [(x.name or "", None) for x in tensors]
            if form == "plain":
                probes += [layer.channels for layer in self.layers if layer.kind != "table"]
            self._calibrations[form] = self._calibrate(model, [*dict.fromkeys(probes)])
        return self._calibrations[form]

    def _static(self, model: ir.Model, products: list[ir.Node], used: Iterable[Form]) -> ir.Model:
        ranges = {
            name: (seen.lowest.item(), seen.highest.item())
            for form in sorted({"plain", *used}, reverse=True)
            for (name, axis), seen in self._calibration(form).items()
            if axis is None
        }
        region = _region(products)
        for node in region:  # the source's names may be missing or repeated
            node.name = f"{node.outputs[0].name}/int8"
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
    for x in {*constants, *(y for node in nodes for y in node.outputs)} - {*results}:
        if x.name in values:
            x.name = f"{layer.results[0]}/{x.name}"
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


def _is_absorbed(node: ir.Node) -> bool:
    return is_saturation(node) and sole_user(operand(node, 0)) is node


def _region(products: Sequence[ir.Node]) -> list[ir.Node]:
    """The products, and the nodes between them that spare the data a trip through floats."""
    rounded = {x for node in products for x in (operand(node, 0), node.outputs[0])}
    reached, kept = [], {*products}
    for node in (products[0].graph or ()) if products else ():
        has_kernel = node.op_type in (*_JOINS, *_LINKS) or _is_absorbed(node)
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
