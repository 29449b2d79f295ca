"""Whose numbers a Keras file gives: tfjs's if tfjs can run it, else those of its own Keras."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnconv.converter.frontends.tfjs.blocks.arithmetic import activation_key
from nnconv.converter.graph.datatypes import Array

_TFJS_LAYERS = frozenset(
    """Activation Add AlphaDropout Average AveragePooling1D AveragePooling2D AveragePooling3D
    BatchNormalization Bidirectional CategoryEncoding CenterCrop Concatenate Conv1D Conv2D
    Conv2DTranspose Conv3D Conv3DTranspose ConvLSTM2D ConvLSTM2DCell Cropping2D Dense
    DepthwiseConv2D Dot Dropout ELU Embedding Flatten Functional GRU GRUCell GaussianDropout
    GaussianNoise GlobalAveragePooling1D GlobalAveragePooling2D GlobalMaxPooling1D
    GlobalMaxPooling2D InputLayer LSTM LSTMCell LayerNormalization LeakyReLU Masking MaxPooling1D
    MaxPooling2D MaxPooling3D Maximum Minimum Model Multiply PReLU Permute RNN ReLU RepeatVector
    Rescaling Reshape SeparableConv2D Sequential SimpleRNN SimpleRNNCell Softmax SpatialDropout1D
    StackedRNNCells ThresholdedReLU TimeDistributed UpSampling2D ZeroPadding2D""".split()  # noqa: SIM905
)
_TFJS_TRAINING_AIDS = frozenset(
    """Constant GlorotNormal GlorotUniform HeNormal HeUniform Identity L1L2 MaxNorm MinMaxNorm
    NonNeg Ones Orthogonal RandomNormal RandomUniform TruncatedNormal UnitNorm VarianceScaling
    Zeros""".split()  # noqa: SIM905
)
_TFJS_ACTIVATIONS = frozenset(
    """elu gelu hardsigmoid linear logsoftmax mish relu relu6 selu sigmoid softmax softplus
    softsign swish tanh""".split()  # noqa: SIM905
)
SHAPE_SHARING_LAYERS = frozenset(
    """Activation AlphaDropout BatchNormalization Dropout ELU GaussianDropout GaussianNoise
    LayerNormalization LeakyReLU Masking PReLU ReLU Rescaling Softmax ThresholdedReLU""".split()  # noqa: SIM905
)
"""In tfjs, the shape of their result is the very list that is the shape of their input."""
TRAINING_AIDS = ("initializer", "regularizer", "constraint")
"""How the names of these settings end."""
_LAST_KERAS_2 = (2, 99)


class BeyondTfjs(Exception):
    """tfjs fails on the model, or builds one with other shapes than it was trained with."""


@dataclass(frozen=True)
class Framework:
    keras: tuple[int, int]
    """The version of the Keras that wrote the file."""
    is_tfjs: bool
    is_final: bool
    """Whether there is no other to turn to: tfjs wrote the file, or is already ruled out."""
    is_rehearsal: bool = False
    """Whether the model is converted only to see if tfjs can run it."""

    @classmethod
    def of(cls, topology: Mapping[str, Any], is_custom: Callable[[str], bool]) -> Framework:
        """The choice as far as the configuration tells. A custom layer may be registered."""
        version = str(topology.get("keras_version"))
        if version.startswith("tfjs"):
            return cls(_LAST_KERAS_2, is_tfjs=True, is_final=True)
        found = re.match(r"(\d{1,3})\.(\d{1,3})", version)
        keras = (int(found[1]), int(found[2])) if found else _LAST_KERAS_2
        loads = keras < (3, 0) and _loads(topology.get("model_config", topology), is_custom)
        return cls(keras, is_tfjs=loads, is_final=not loads)

    def tfjs_fails_if(self, condition: object) -> None:
        if condition and not self.is_final:
            raise BeyondTfjs


def _loads(value: Any, is_custom: Callable[[str], bool]) -> bool:
    """Whether tfjs takes every layer in a part of a configuration."""
    if isinstance(value, list):
        return all(_loads(item, is_custom) for item in value)
    if not isinstance(value, dict) or "class_name" not in value:
        return True
    kind, config = str(value["class_name"]), value.get("config")
    if any(map(_has_nested_inputs, value.get("inbound_nodes") or ())):
        return False
    if kind not in _TFJS_LAYERS:
        return is_custom(kind)
    if not isinstance(config, dict):
        return _loads(config, is_custom)
    for key, setting in config.items():
        if key.endswith(TRAINING_AIDS):
            if isinstance(setting, dict) and setting.get("class_name") not in _TFJS_TRAINING_AIDS:
                return False
        elif key.endswith("activation") and isinstance(setting, str):
            if activation_key(setting) not in _TFJS_ACTIVATIONS:
                return False
        elif key != "dtype" and not _loads(setting, is_custom):
            return False
    return not _has_setting_beyond_tfjs(kind, config)


def _has_nested_inputs(node: Any) -> bool:
    """tfjs refuses a dictionary of inputs, and never finishes loading a list of lists."""
    return isinstance(node, dict) or any(
        isinstance(x, list) and x and isinstance(x[0], list) for x in node
    )


def _has_setting_beyond_tfjs(kind: str, config: Mapping[str, Any]) -> bool:
    unknown = ("activity_regularizer", "backward_layer", "keepdims", "reset_after", "time_major")
    is_separable = kind == "SeparableConv2D"
    return (
        any(map(config.get, unknown))
        or config.get("groups", 1) != 1
        or config.get("padding") == "causal"
        or config.get("interpolation", "nearest") not in ("nearest", "bilinear")
        or (config.get("data_format") == "channels_first" and (is_separable or "1D" in kind))
        or (is_separable and "kernel_initializer" in config)
        or (kind == "ELU" and config.get("alpha", 1) != 1)
        or (kind == "InputLayer" and config.get("dtype") not in ("float32", "int32", "bool", None))
        or any(isinstance(config.get(key), dict) for key in ("input_layers", "output_layers"))
    )


def constrained(weight: Array, kind: str, config: Mapping[str, Any]) -> Array:
    """tfjs applies a weight's constraint as it loads it. A trained weight already meets it."""
    if kind == "NonNeg":
        return np.maximum(weight, np.float32(0))
    axes = tuple(np.ravel(config.get("axis", 0)))
    norms = np.sqrt(np.square(weight).sum(axes, keepdims=True))
    limits = (1, 1) if kind == "UnitNorm" else (config.get("min_value", 0), config["max_value"])
    wanted = norms + config.get("rate", 1) * (np.clip(norms, *limits) - norms)
    return np.asarray(weight * wanted / (norms + 1e-7), np.float32)
