"""A Keras model as one flat graph of calls, with the models nested in it opened up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nnconv.converter.errors import InputError, did_you_mean, quoted
from nnconv.converter.frontends.tfjs.keras import config_of, snake_case
from nnconv.converter.frontends.tfjs.topology import in_order
from nnconv.converter.limits import MAX_OPERATORS

_CHAINS = ("Pipeline", "Sequential")
MODELS = ("Functional", "Model", *_CHAINS)


class Link(NamedTuple):
    """How a configuration refers to a tensor: a layer, which of its calls, which output."""

    layer: str
    call: int
    output: int


class Tensor(NamedTuple):
    call: Call
    output: int = 0


@dataclass(eq=False)
class Call:
    kind: str
    config: Mapping[str, Any]
    models: Sequence[str] = ()
    """The names of the models around it."""
    positional: Sequence[Any] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    scope: tuple[int, ...] = ()
    """A number for each call of a nested model that it is part of."""

    def __str__(self) -> str:
        return str(self.config["name"])

    @property
    def inputs(self) -> list[Any]:
        """The tensors, numbers and arrays among its positional arguments."""
        return _inputs(self.positional)

    def needs(self) -> list[Tensor]:
        return [x for x in leaves([self.positional, self.arguments]) if isinstance(x, Tensor)]


class Network:
    def __init__(self) -> None:
        self.named: dict[str, list[Tensor]] = {}
        """The result of each call of each layer."""
        self._calls = 0

    def find(self, name: str) -> Tensor:
        """The output of a layer, or with `name:1` its second."""
        layer, _, position = name.rpartition(":")
        if name not in self.named and layer in self.named and position.isdecimal():
            return self.find(layer)._replace(output=int(position))
        if name not in self.named:
            raise InputError(f"no layer is named {quoted(name)}", did_you_mean(name, [*self.named]))
        if len(self.named[name]) > 1:
            raise InputError(f"the layer {quoted(name)} is used more than once")
        return self.named[name][0]

    def open(
        self,
        kind: str,
        config: Mapping[str, Any],
        given: Sequence[Tensor | float] | None = None,
        around: Sequence[str] = (),
        scope: tuple[int, ...] = (),
        training: bool = False,
    ) -> tuple[list[Tensor], list[tuple[str, Tensor]]]:
        """A model's inputs and its named outputs, when it is called on `given` or stands alone."""
        layers, starts, ends = (_sequential if kind in _CHAINS else _functional)(config)
        models = [*around, str(config.get("name", ""))]
        calls: dict[tuple[str, int], Sequence[Tensor] | Call] = {}
        for start, x in zip(starts, given or (), strict=given is not None):
            assert isinstance(x, Tensor), "a nested model is called on a number"
            calls[start[:2]] = [x]

        def site(link: tuple[str, int]) -> _Site:
            name, index = link
            if name not in layers or index not in layers[name].sites:
                raise InputError(f"the model has no call {index} of a layer {quoted(name)}")
            return layers[name].sites[index]

        def resolved(value: Any) -> Any:
            if not isinstance(value, Link):
                return value
            made = calls[value[:2]]
            return Tensor(made, value.output) if isinstance(made, Call) else made[value.output]

        roots = [link[:2] for link in (*starts, *ends)]
        for link in in_order(roots, lambda link: site(link).needs(), calls.__contains__):
            self._calls += 1
            if self._calls > MAX_OPERATORS:
                raise InputError(f"the model is past the limit of {MAX_OPERATORS:,} layers")
            layer, positional = layers[link[0]], mapped(resolved, site(link).positional)
            arguments = mapped(resolved, site(link).arguments)
            arguments |= {"training": True} if training else {}
            if layer.kind in MODELS:
                inputs = _with_masks(_inputs(positional), arguments.get("mask"), scope)
                inside = (*scope, self._calls), bool(arguments.get("training"))
                _, outputs = self.open(layer.kind, layer.config, inputs, models, *inside)
                calls[link] = [x for _, x in outputs]
            else:
                calls[link] = Call(layer.kind, layer.config, models, positional, arguments, scope)
            self.named.setdefault(link[0], []).append(resolved(Link(*link, 0)))
        return mapped(resolved, starts), [(link.layer, resolved(link)) for link in ends]


def _with_masks(inputs: list[Any], masks: Any, scope: tuple[int, ...]) -> list[Any]:
    """The inputs of a nested model, each with the mask that the call states for it."""
    for at, mask in enumerate(leaves(masks)):
        if isinstance(mask, Tensor):
            config = {"name": f"{inputs[at].call}_masked"}
            inputs[at] = Tensor(Call("Activation", config, (), [inputs[at]], {"mask": mask}, scope))
    return inputs


class _Site(NamedTuple):
    """One call of a layer, as the configuration has it."""

    positional: list[Any]
    arguments: dict[str, Any]

    def needs(self) -> list[tuple[str, int]]:
        return [x[:2] for x in leaves([*self]) if isinstance(x, Link)]


class _Entry(NamedTuple):
    kind: str
    config: dict[str, Any]
    sites: dict[int, _Site]


_Layout = tuple[dict[str, _Entry], list[Link], list[Link]]


def _sequential(config: Mapping[str, Any]) -> _Layout:
    listed = [config_of(entry) for entry in config["layers"]]
    for at, (kind, settings) in enumerate(listed):
        settings.setdefault("name", f"{snake_case(kind)}_{at}")
        settings.setdefault("trainable", True)  # it is a layer, and not an operation
    if listed[0][0] != "InputLayer":
        listed.insert(0, ("InputLayer", _implied_input(config, *listed[0])))
    links = [Link(settings["name"], 0, 0) for _, settings in listed]
    sites = [_Site([], {}), *(_Site([link], {}) for link in links[:-1])]
    entries = [_Entry(*layer, {0: site}) for layer, site in zip(listed, sites, strict=True)]
    return _by_name(entries), links[:1], links[-1:]


def _implied_input(model: Mapping[str, Any], kind: str, first: Mapping[str, Any]) -> dict[str, Any]:
    """The input of a Sequential model that does not list one, from its first layer."""
    while kind in MODELS:
        kind, first = config_of(first["layers"][0])
    shape = first.get("batch_input_shape") or first.get("batch_shape")
    if shape is None and kind == "Embedding":
        shape = [None, first.get("input_length")]
    return {
        "name": first["name"] if kind == "InputLayer" else f"{first['name']}_input",
        "batch_shape": shape or model.get("build_input_shape"),
        "dtype": first.get("dtype"),
    }


def _functional(config: Mapping[str, Any]) -> _Layout:
    entries, counted_from_1 = [], set()
    for entry in config["layers"]:
        kind, settings = config_of(entry)
        settings["name"] = entry.get("name") or settings["name"]
        nodes = entry.get("inbound_nodes") or entry.get("inboundNodes") or [[]]
        entries.append(_Entry(kind, settings, dict(enumerate(map(_site, nodes)))))
        if kind in MODELS and kind not in _CHAINS and isinstance(nodes[0], dict):
            counted_from_1.add(settings["name"])
    starts, ends = (
        list(leaves(_decoded(config[key]))) for key in ("input_layers", "output_layers")
    )
    # Keras 3 counts the calls of a nested Functional model from 1, but only among the outputs.
    ends = [x._replace(call=max(x.call - 1, 0)) if x.layer in counted_from_1 else x for x in ends]
    used = {link[:2] for link in ends}
    used.update(link for entry in entries for site in entry.sites.values() for link in site.needs())
    for at, entry in enumerate(entries):
        # Most versions count a nested model's own construction as its call 0.
        if entry.kind in MODELS and (entry.config["name"], 0) not in used:
            entries[at] = entry._replace(sites=dict(enumerate(entry.sites.values(), 1)))
    return _by_name(entries), starts, ends


def _by_name(entries: Sequence[_Entry]) -> dict[str, _Entry]:
    layers: dict[str, _Entry] = {}
    for entry in entries:
        if layers.setdefault(entry.config["name"], entry) is not entry:
            raise InputError(f"two layers are named {quoted(entry.config['name'])}")
    return layers


def _site(node: Any) -> _Site:
    match node:
        case {"args": positional}:  # Keras 3
            keywords = node.get("kwargs", {})
        case [str(), _, _, dict(keywords)] | [[str(), _, _, dict(keywords)], *_]:
            positional = [node]
        case _:
            positional, keywords = [node], {}
    return _Site(
        list(map(_decoded, positional)),
        {snake_case(key): _decoded(value) for key, value in keywords.items()},
    )


def _decoded(value: Any) -> Any:
    """An argument as Python had it, with a Link for each tensor and a list for each container."""
    match value:
        case ["_CONSTANT_VALUE", -1, constant, *_]:
            return np.array(constant) if isinstance(constant, list) else constant
        case [str(layer), int(call), int(output), *_]:
            return Link(layer, call, output)
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            return _decoded(history)
        case {"class_name": "__tuple__", "config": {"value": items}} | {
            "class_name": "__tuple__",
            "items": items,
        }:
            return _decoded(items)
        case {"class_name": "__numpy__" | "__tensor__", "config": {"value": data, "dtype": dtype}}:
            return np.array(data, float if "float" in dtype else dtype)
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__slice__", "config": bounds}:
            return _decoded(bounds)
        case {"start": start, "stop": stop, "step": step}:
            return slice(*map(_decoded, (start, stop, step)))
        case dict():
            return [_decoded(value[key]) for key in sorted(value)]
        case list():
            return list(map(_decoded, value))
    return value


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """Arguments of the same structure, with each leaf changed."""
    match value:
        case list():
            return [mapped(change, item) for item in value]
        case dict():
            return {key: mapped(change, item) for key, item in value.items()}
        case slice():
            return slice(*mapped(change, [value.start, value.stop, value.step]))
    return change(value)


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    mapped(found.append, value)
    return found


def _inputs(positional: Sequence[Any]) -> list[Any]:
    return [x for x in leaves(positional) if isinstance(x, Tensor | int | float | np.ndarray)]
