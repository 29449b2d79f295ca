"""Operations that Keras records as layers: those of keras.ops, and Keras 2's TFOpLambda.

Both kinds are converted by the functions of the op_ modules. These take the arguments of keras.ops,
and are listed by its names in lower case, without underscores.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from nnconv.converter.frontends.tfjs.blocks.arithmetic import activation_key
from nnconv.converter.frontends.tfjs.keras import OPERATION, Layer, unsupported_setting
from nnconv.converter.frontends.tfjs.layers import (
    op_elementwise,
    op_images,
    op_movement,
    op_reductions,
)
from nnconv.converter.frontends.tfjs.layers._common import Table
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.graph import Operand

LAMBDAS = ("SlicingOpLambda", "TFOpLambda")
FUNCTIONS: Table = {
    name: function
    for family in (op_elementwise, op_images, op_movement, op_reductions)
    for name, function in family.FUNCTIONS.items()
}
_OF_KERAS: Table = FUNCTIONS | {
    "gelu": partial(op_elementwise.gelu, approximate=True),
    "hardsigmoid": FUNCTIONS["hardsigmoid6"],
}

_AS_IN_KERAS = """abs acos acosh add asin asinh atan atan2 atanh broadcast_to cast ceil
convert_to_tensor cos cosh depth_to_space divide divide_no_nan elu equal erf exp expand_dims expm1
floor gelu getitem greater greater_equal hard_sigmoid is_finite is_inf is_nan leaky_relu less
less_equal log log1p log_sigmoid log_softmax logical_and logical_not logical_or logical_xor matmul
maximum minimum mish moments multiply negative norm not_equal one_hot ones_like pad reciprocal
relu relu6 repeat reshape roll round rsqrt selu sigmoid sign silu sin sinh softmax softplus
softsign space_to_depth sqrt square squeeze stack stop_gradient subtract swish tan tanh tensordot
tile top_k transpose unstack where zeros_like""".split()  # noqa: SIM905
_REDUCTIONS = ("all", "any", "logsumexp", "max", "min", "prod", "std", "sum")
_RENAMED = {
    **{name: activation_key(name) for name in _AS_IN_KERAS},
    **{f"reduce_{name}": name for name in _REDUCTIONS},
    **dict.fromkeys(("floor_div", "floordiv"), "floordivide"),
    **dict.fromkeys(("realdiv", "truediv"), "divide"),
    "clip_by_value": "clip",
    "concat": "concatenate",
    "count_nonzero": "countnonzero",
    "eq": "equal",
    "floormod": "mod",
    "identity": "identity",
    "image.resize": "resize",
    "image.rgb_to_grayscale": "rgbtograyscale",
    "ne": "notequal",
    "pow": "power",
    "reduce_variance": "var",
    "reverse": "flip",
    "rint": "round",
    "scalar_mul": "multiply",
}
_OF_TENSORFLOW: Table = {
    **{name: FUNCTIONS[key] for name, key in _RENAMED.items()},
    **{
        name: partial(FUNCTIONS[name], axis=0) for name in ("argmax", "argmin", "cumprod", "cumsum")
    },
    **op_elementwise.OF_TENSORFLOW,
    **op_images.OF_TENSORFLOW,
    **op_movement.OF_TENSORFLOW,
    **op_reductions.OF_TENSORFLOW,
}
_MODULES = ("math.", "nn.", "linalg.", "__operators__.", "keras.activations.")
_OPERANDS = ("x", "y", "b", "inputs", "indices", "slice_spec")
"""Keras 2 names every argument but the first. These become positional again, in this order."""
_KEYWORDS = {
    "alpha": "negative_slope",
    "clip_value_max": "x_max",
    "clip_value_min": "x_min",
    "depth": "num_classes",
    "dim": "axis",
    "keep_dims": "keepdims",
    "method": "interpolation",
    "multiples": "repeats",
    "newshape": "shape",
    "paddings": "pad_width",
    "perm": "axes",
}


def find(kind: str, config: Mapping[str, Any]) -> Callable[..., Any] | None:
    """The converter of a layer that is an operation, if there is one."""
    if kind in LAMBDAS:
        name = str(config.get("function"))
        name = name if "image." in name else name.removeprefix("compat.v1.")
        prefix = next(filter(name.startswith, _MODULES), "")
        function = _OF_TENSORFLOW.get(name.removeprefix(prefix))
        return function and partial(_convert_lambda, function)
    function = _OF_KERAS.get(kind.removeprefix(OPERATION).lower())
    return partial(_convert, function) if function and kind.startswith(OPERATION) else None


def _convert(function: Callable[..., Any], b: Builder, layer: Layer, *inputs: Operand) -> Any:
    settings = {key: layer.get(key, None) for key in layer.config}
    return _apply(function, b, layer, [*layer.positional], {**settings, **layer.arguments})


def _convert_lambda(
    function: Callable[..., Any], b: Builder, layer: Layer, *inputs: Operand
) -> Any:
    given = {key: x for key, x in layer.arguments.items() if x is not None or key == "slice_spec"}
    operands = [given.pop(key) for key in _OPERANDS if key in given]
    return _apply(function, b, layer, [*layer.positional, *operands], given)


def _apply(
    function: Callable[..., Any],
    b: Builder,
    layer: Layer,
    positional: list[Any],
    given: Mapping[str, Any],
) -> Any:
    parameters, keywords = inspect.signature(function).parameters, {}
    for key, value in given.items():
        if (name := key if key in parameters else _KEYWORDS.get(key)) in parameters:
            keywords[str(name)] = value
        elif value is not None and key not in ("name", "training"):
            raise unsupported_setting(key)
    result = function(b, *positional, **keywords)
    # An operation drops the mask, unless it returns the very tensor that it was given.
    if function is not op_elementwise.cast or result is not positional[0]:
        layer.mask = None
    return result
