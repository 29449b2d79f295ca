"""One Keras layer: its configuration and its weights."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx_ir as ir

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.frontends.tfjs.frameworks import TRAINING_AIDS, Framework, constrained
from nnconv.converter.frontends.tfjs.weight_names import WeightNames
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.graph import Operand

OPERATION = "keras.ops>"
"""The package of an operation that Keras 3 records as a layer."""
_REQUIRED: Any = object()
_KERAS_PACKAGES = ("builtins", "keras", "keras_hub", "keras_nlp", "tensorflow", "tf_keras")
"""Keras 2 gives "builtins" as the module of TensorFlow's functions."""
_INERT = frozenset(
    # What only training reads, or only chooses how the same numbers are computed.
    """adjustment dropout flash_attention fused implementation l1 l2 momentum name noise_shape rate
    recurrent_dropout renorm renorm_clipping renorm_momentum seed softmax_robust_masking stddev
    synchronized trainable unit_forget_bias unroll use_cudnn virtual_batch_size
    """  # noqa: SIM905
    # What the inputs and the weights already state.
    """batch_input_shape batch_shape depth_multiplier filters groups head_dim input_dim input_dtype
    input_length input_shape kernel_size key_dim key_shape num_heads num_key_value_heads
    num_query_heads output_dim output_shape query_shape sequence_length shared_axes units use_bias
    value_dim value_shape""".split()
)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])[A-Z]", r"_\g<0>", name).lower()


def package_of(entry: Mapping[str, Any]) -> str:
    """Where a class or a function comes from: "" for Keras's layers, else "Package>"."""
    module = str(entry.get("module") or "keras")
    if module.startswith(("keras.ops", "keras.src.ops")):
        return OPERATION
    return "" if module.partition(".")[0] in _KERAS_PACKAGES else f"{module}>"


def config_of(entry: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The class and the configuration of a layer or a model, with Python's spelling of keys.

    A class that is not one of Keras's layers has its package in front, as in "Acme>Scale".
    """
    kind, config = entry.get("className") or entry["class_name"], entry["config"]
    keyed = {"layers": config} if isinstance(config, list) else config
    package, _, name = kind.rpartition(">")
    package = package_of({"module": package} if package else entry)
    return package + name, {snake_case(key): value for key, value in keyed.items()}


def _plain(value: Any) -> Any:
    """A setting with lists in place of its tuples and arrays."""
    match value:
        case {"class_name": "__tuple__" | "__numpy__" | "__tensor__", "config": {"value": items}}:
            return _plain(items)
        case {"class_name": "__tuple__", "items": items}:
            return _plain(items)
    return list(map(_plain, value)) if isinstance(value, list) else value


@dataclass
class Layer:
    """One call of a layer."""

    kind: str
    config: Mapping[str, Any]
    path: Sequence[str]
    """The scopes that the names of its weights have."""
    hints: Sequence[str]
    """The scopes that they may have: the models and wrappers around it."""
    names: WeightNames
    framework: Framework
    apply: Callable[[Builder, Layer, Sequence[Operand]], list[Operand]]
    """Converts a layer that this one wraps."""
    states: dict[str, Operand]
    """The latest value of each state of the model's stateful layers."""
    wrapped: Sequence[str] = ()
    """If another layer wraps it, its name, after those of any wrappers in between."""
    positional: Sequence[Any] = ()
    """The positional arguments of the call, with their lists, slices and numbers."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The keyword arguments of the call."""
    mask: Operand | None = None
    """Which steps of the input count. A converter changes it to that of its output."""
    masks: Mapping[int | str, Operand] = field(default_factory=dict)
    """The masks of its inputs by position, and of its keyword arguments by name."""
    read: set[str] = field(default_factory=set)
    """The settings and keyword arguments that have been taken into account."""
    _asked: dict[str, int] = field(default_factory=dict, init=False)

    @property
    def name(self) -> str:
        return str(self.config.get("name", self.kind))

    @property
    def keras(self) -> tuple[int, int]:
        return self.framework.keras

    @property
    def is_keras3(self) -> bool:
        return self.keras >= (3, 0)

    @property
    def is_tfjs(self) -> bool:
        return self.framework.is_tfjs

    def get(self, key: str, default: Any = _REQUIRED) -> Any:
        """A setting, by its name in Python. One that is null has its default."""
        self.read.add(key)
        value = _plain(self.config.get(key))
        if value is None and default is _REQUIRED:
            raise InputError(f"its configuration lacks {quoted(key)}")
        return default if value is None else value

    def argument(self, key: str) -> Any:
        """A keyword argument of the call, or None."""
        self.read.add(key)
        return self.arguments.get(key)

    def per_axis(self, key: str, rank: int, default: Any = _REQUIRED) -> list[Any]:
        """A setting that is one value for all axes, or a list of one for each."""
        value = self.get(key, default)
        listed = value if isinstance(value, list) else [value]
        return listed * rank if len(listed) == 1 else listed

    def weight(self, *names: str) -> Operand:
        """The weight with any of these names. Ask in the order that Keras creates them."""
        nth = self._asked.setdefault(names[0], len(self._asked))
        found = self.names.find(self.path, self.hints, self.wrapped, names, nth)
        self.names.read.add(found)
        # tfjs overlooks one scope, that of a cell.
        scopes, path = found.split("/")[:-1], "/".join(self.path).split("/")
        self.framework.tfjs_fails_if(path not in (scopes, scopes[:-1]))
        weight = self.names.weights.operand(found)
        constraint = self.config.get(f"{names[0].removesuffix('_kernel')}_constraint")
        if self.is_tfjs and isinstance(constraint, dict) and self.kind != "LayerNormalization":
            data = constrained(self.names.weights.array(found), *config_of(constraint))
            return replace(weight, constant=ir.Tensor(data))
        return weight

    def bias(self) -> Operand | None:
        return self.weight("bias") if self.get("use_bias", True) else None

    def inner(self, entry: Mapping[str, Any], *hints: str) -> Layer:
        """A layer or a cell that this one wraps. It is called with nothing but its inputs."""
        kind, config = config_of(entry)
        name = str(config.get("name", ""))
        uncalled = replace(self, arguments={}, mask=None, masks={}, read=set())
        scopes, wrapped = [*self.hints, *hints, name], [*self.wrapped, name]
        return replace(uncalled, kind=kind, config=config, hints=scopes, wrapped=wrapped)

    def refuse_unread(self) -> None:
        """A setting that nothing has read might change what the layer computes."""
        policy = self.get("dtype", "float32")
        if isinstance(policy, dict):
            policy = policy["config"].get("mode") or policy["config"].get("name", "float32")
        # All floats are computed in float32, and a layer that moves data may hold integers.
        is_arithmetic = self.kind in ("CenterCrop", "Normalization", "Rescaling", "Resizing")
        is_exact = is_arithmetic and not self.is_tfjs and "float" not in policy
        if is_exact or "_from_" in policy or policy in ("float8", "int4", "int8", "gptq"):
            hint = "export the model before it is quantized, with floating-point layers"
            raise InputError(f"the dtype policy {quoted(policy)} is not supported", hint)
        if self.argument("training") and self._differs_in_training():
            raise InputError("it is called with training=True", "export it for inference")
        for key, value in (*self.config.items(), *self.arguments.items()):
            if not (
                value is None or key in self.read or key in _INERT or key.endswith(TRAINING_AIDS)
            ):
                raise unsupported_setting(key)

    def _differs_in_training(self) -> bool:
        if self.kind == "BatchNormalization":
            return bool(self.get("trainable", True))
        noise = ("dropout", "recurrent_dropout", "rate", "stddev")
        is_wrapper = "layer" in self.config or "cell" in self.config
        return is_wrapper or self.kind.startswith("Random") or any(map(self.config.get, noise))


def unsupported_setting(key: str) -> InputError:
    hint = "it may change the result: export the model without it, or add the layer in a --plugin"
    return InputError(f"the setting {quoted(key)} is not supported", hint)
