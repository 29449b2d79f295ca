"""Keras models: Sequential and Functional, from Keras 2, Keras 3 and tfjs itself."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from string import digits
from typing import Any

from nnconv.converter.errors import InputError, quoted, require
from nnconv.converter.frontends.tfjs import interface
from nnconv.converter.frontends.tfjs.artifacts import Artifacts, Weights, with_whole_numbers
from nnconv.converter.frontends.tfjs.frameworks import SHAPE_SHARING_LAYERS, BeyondTfjs, Framework
from nnconv.converter.frontends.tfjs.interface import Declared
from nnconv.converter.frontends.tfjs.keras import OPERATION, Layer, config_of
from nnconv.converter.frontends.tfjs.layers import LAYERS, operations
from nnconv.converter.frontends.tfjs.layers._common import is_channels_first
from nnconv.converter.frontends.tfjs.masks import KerasMasks, TfjsMasks, passed_on
from nnconv.converter.frontends.tfjs.network import MODELS, Call, Network, Tensor, mapped
from nnconv.converter.frontends.tfjs.topology import in_order
from nnconv.converter.frontends.tfjs.weight_names import WeightNames
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import FLOAT32, INT32, UINT8
from nnconv.converter.graph.dims import Dim, names_in
from nnconv.converter.graph.graph import Graph, Operand
from nnconv.converter.source import Reading

_TYPES = {"bool": UINT8, "int": INT32, "uint": INT32}
_BUILT_IN = {*LAYERS, *MODELS, *operations.LAMBDAS, "InputLayer"}


def convert(artifacts: Artifacts, weights: Weights, reading: Reading) -> Graph:
    topology, network = with_whole_numbers(artifacts.model_topology), Network()
    with interface.expecting("modelTopology is not a valid Keras model"):
        kind, config = config_of(topology.get("model_config", topology))
        if kind not in MODELS:
            hint = "a subclassed model has no layers on file: export it as a graph model"
            raise InputError(f"the model is a {quoted(kind)}, not Sequential or Functional", hint)
        inputs, ends = network.open(kind, config)
    for x in inputs:
        require(x.call.kind == "InputLayer", f"the input {quoted(x.call)} is not an InputLayer")
    cuts = {name: network.find(name) for name in reading.settings.inputs}
    outputs = {name: network.find(name) for name in reading.settings.outputs} or _distinct(ends)

    def convert_as(framework: Framework) -> Graph:
        model = LayersModel(inputs, WeightNames(weights), framework, reading)
        b, results = model.trace(cuts, list(outputs.values()))
        model.names.refuse_unread()
        states = {f"new_{name}": x for name, x in model.states.items()}
        for name, result in (dict(zip(outputs, results, strict=True)) | states).items():
            interface.declare_output(b, name, result)
        return b.graph

    def is_custom(kind: str) -> bool:
        return _short(kind) in reading.extensions.tfjs_layers and kind not in _BUILT_IN

    with interface.expecting("modelTopology is not a valid Keras model"):
        framework = Framework.of(topology, is_custom)
    try:
        if not framework.is_final:
            _rehearse(inputs, [x for _, x in ends], weights, framework, reading)
        return convert_as(framework)
    except BeyondTfjs:
        return convert_as(replace(framework, is_tfjs=False, is_final=True))


def _rehearse(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    weights: Weights,
    framework: Framework,
    reading: Reading,
) -> None:
    """Raise BeyondTfjs if tfjs cannot run the whole model, which is neither cut nor pinned."""
    rehearsal, whole = replace(framework, is_rehearsal=True), Reading(reading.extensions)
    with suppress(InputError):
        LayersModel(inputs, WeightNames(weights), rehearsal, whole).trace({}, outputs)


def _short(kind: str) -> str:
    """A plugin knows a class without its package."""
    return kind.rpartition(">")[2]


def _distinct(outputs: Sequence[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """tfjs names outputs after their layers. Where a name repeats, the second is `name:1`."""
    seen: Counter[str] = Counter()
    named = {}
    for name, x in outputs:
        named[f"{name}:{seen[name]}" if seen[name] else name] = x
        seen[name] += 1
    return named


class LayersModel:
    def __init__(
        self, inputs: Sequence[Tensor], names: WeightNames, framework: Framework, reading: Reading
    ) -> None:
        self.inputs = inputs
        self.names = names
        self.framework = framework
        self.reading = reading
        self.plugins = reading.extensions.tfjs_layers
        self.states: dict[str, Operand] = {}

    def trace(
        self, cuts: Mapping[str, Tensor], outputs: Sequence[Tensor]
    ) -> tuple[Builder, list[Operand]]:
        """Convert what lies between the inputs, or the cuts, and the outputs."""
        calls = _calls(outputs, [*cuts.values()])
        is_whole = not (self.reading.settings.inputs or self.reading.settings.outputs)
        used = set(calls)
        inputs = {**cuts} | {str(x.call): x for x in self.inputs if is_whole or x.call in used}
        missing = [use for call in calls for use in self._missing(self._kind(call), call.config)]
        if missing:
            raise interface.unsupported("layer", missing, "TFJS_LAYERS")
        b = Builder(self.reading.extensions.operators, "tfjs")
        declared = {name: self._declared(name, x) for name, x in inputs.items()}
        operands = interface.declare_inputs(b, declared, self.reading, one_batch=True)
        self.states.clear()
        given = {inputs[name]: x for name, x in operands.items()}
        return b, self._run(b, given, outputs, None)[0]

    def _kind(self, call: Call) -> str:
        """tensorflowjs drops the modules, but only a layer has the setting `trainable`."""
        if self.framework.keras < (3, 0) or {"trainable", "target_shape"} & call.config.keys():
            return call.kind
        is_merge = call.kind in LAYERS and isinstance([*call.positional, None][0], list)
        is_operation = operations.find(OPERATION + call.kind, call.config)
        if is_operation and (not is_merge or call.kind == "Concatenate"):
            return OPERATION + call.kind
        return call.kind

    def _missing(self, kind: str, config: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
        """The class and name of a layer, and of those that it wraps, that nothing converts."""
        name = str(config.get("name"))
        if kind in ("Bidirectional", "TimeDistributed", *MODELS):
            with interface.expecting(f"the layer {quoted(name)} is not valid"):
                if kind in MODELS:
                    _, ends = Network().open(kind, config)
                    calls = _calls([x for _, x in ends], [])
                    inner = [(self._kind(call), call.config) for call in calls]
                else:
                    inner = [config_of(config["layer"])]
                for layer in inner:
                    yield from self._missing(*layer)
        elif kind != "InputLayer" and not self._converter(kind, config):
            shown = kind if _short(kind) in LAYERS else _short(kind)
            yield f"{shown} {config.get('function')}" if kind in operations.LAMBDAS else shown, name

    def _converter(self, kind: str, config: Mapping[str, Any]) -> Callable[..., Any] | None:
        return self.plugins.get(_short(kind)) or LAYERS.get(kind) or operations.find(kind, config)

    def _declared(self, name: str, x: Tensor) -> Declared:
        if x.call.kind != "InputLayer":
            return interface.declare_cut(name, self.reading, lambda: self.trace({}, [x])[1][0])
        config = x.call.config
        with interface.expecting(f"the input {quoted(name)} is not valid"):
            shape = config.get("batch_input_shape") or config.get("batch_shape")
            sizes = shape and [None if size in (None, -1) else int(size) for size in shape]
        return Declared(_TYPES.get(str(config.get("dtype")).rstrip(digits), FLOAT32), sizes)

    def _run(
        self,
        b: Builder,
        given: Mapping[Tensor, Operand],
        outputs: Sequence[Tensor],
        mask: Operand | None,
    ) -> tuple[list[Operand], Operand | None]:
        """The outputs and the mask of the first, from the inputs and the mask of the first."""
        masks = (TfjsMasks if self.framework.is_tfjs else KerasMasks)(self.framework)
        if mask:
            masks.start(next(iter(given)), mask)
        values, reached, converted = dict(given), set(given), set()
        for x in in_order(outputs, masks.needs, reached.__contains__):
            reached.add(x)
            if (call := x.call) in converted:
                if self.framework.is_tfjs:  # which runs a layer again for each of its outputs
                    masks.given(call, {})
                continue
            converted.add(call)
            with interface.converting(b, "layer", str(call), _short(call.kind)):
                for position, y in enumerate(self._call(b, call, values, masks)):
                    values.setdefault(Tensor(call, position), y)
                    y.name = y.name or (f"{call}:{position}" if position else str(call))
        return [_looked_up(values, x) for x in outputs], masks.of.get(outputs[0])

    def _call(
        self, b: Builder, call: Call, values: Mapping[Tensor, Operand], masks: KerasMasks
    ) -> list[Operand]:
        require(call.kind != "InputLayer", "the outputs depend on it, but it is not an input")
        with_operands = partial(mapped, partial(_looked_up, values))
        inputs = [b.constant(x, FLOAT32) for x in with_operands(call.inputs)]
        arguments = with_operands(call.arguments)
        if self.framework.is_tfjs and call.kind in LAYERS:  # which runs layers without them
            arguments = {"initial_state": arguments.get("initial_state")}
        given = masks.given(call, arguments)
        layer = Layer(
            kind=self._kind(call),
            config=call.config,
            path=[str(call)],
            hints=call.models,
            names=self.names,
            framework=self.framework,
            apply=self._apply,
            states=self.states,
            positional=with_operands(call.positional),
            arguments=arguments,
            mask=masks.mask_for(given),
            masks=given,
            read={"mask"},
        )
        results = self._apply(b, layer, inputs)
        if call.kind in ("CategoryEncoding", "CenterCrop") and results[0].shape != inputs[0].shape:
            # In tfjs these write the shape of their result over that of their input.
            self.framework.tfjs_fails_if(_has_shape_of_input(call.inputs[0]))
        if layer.mask:
            masks.record(call, results, layer.mask)
        return results

    def _apply(self, b: Builder, layer: Layer, inputs: Sequence[Operand]) -> list[Operand]:
        """Convert a layer, and leave the mask of its result in `layer.mask`."""
        if layer.kind in MODELS:
            given = {Tensor(Call("InputLayer", {"name": x.name})): x for x in inputs}
            _, ends = Network().open(layer.kind, layer.config, [*given], layer.hints)
            results, layer.mask = self._run(b, given, [x for _, x in ends], layer.mask)
            return results
        if not (converter := self._converter(layer.kind, layer.config)):
            raise interface.unsupported("layer", [(layer.kind, layer.name)], "TFJS_LAYERS")
        self.framework.tfjs_fails_if(any(names_in(_sizes_of_weights(layer, inputs))))
        result = converter(b, layer, *inputs)
        results = [result] if isinstance(result, Operand) else list(result)
        if _short(layer.kind) in self.plugins:
            keeps_axes = layer.mask and results[0].shape[: layer.mask.rank] == layer.mask.shape
            layer.mask = layer.mask if keeps_axes else None
        elif layer.kind in LAYERS:
            layer.mask = passed_on(b, layer, inputs)
            layer.refuse_unread()
        return results


def _sizes_of_weights(layer: Layer, inputs: Sequence[Operand]) -> Sequence[Dim]:
    """The sizes of its input that a layer has to know when it is built."""
    if not layer.framework.is_rehearsal or not inputs:
        return []
    shape = inputs[0].shape
    if layer.kind in ("BatchNormalization", "LayerNormalization"):
        return [shape[axis] for axis in layer.per_axis("axis", 1, -1)]
    if layer.kind == "PReLU":
        shared = layer.per_axis("shared_axes", 1, [])
        return [dim for axis, dim in enumerate(shape) if axis and axis not in shared]
    if not {"cell", "depth_multiplier", "filters", "units"} & layer.config.keys():
        return []
    return shape[1:2] if is_channels_first(layer) else shape[-1:]


def _has_shape_of_input(x: Tensor) -> bool:
    while x.call.kind in SHAPE_SHARING_LAYERS:
        x = x.call.inputs[0]
    return x.call.kind == "InputLayer"


def _looked_up(values: Mapping[Tensor, Operand], x: Any) -> Any:
    if not isinstance(x, Tensor):
        return x
    if x not in values:
        raise InputError(f"the layer {quoted(x.call)} has no output {x.output}")
    return values[x]


def _calls(outputs: Sequence[Tensor], given: Sequence[Tensor]) -> list[Call]:
    """The calls that make `outputs` from `given`, in order."""
    calls: dict[Call, None] = {}
    makers = partial(_makers, {*given})
    for call in in_order(makers(outputs), lambda call: makers(call.needs()), calls.__contains__):
        calls[call] = None
    return list(calls)


def _makers(given: set[Tensor], tensors: Sequence[Tensor]) -> list[Call]:
    return [x.call for x in tensors if x not in given]
