"""ONNX operators in NumPy, for constant folding. ONNX's own evaluator is slow to import.

Each function takes the shape of the result, the node's attributes and its operands, and gives one
result. One that meets values for which ONNX defines no result raises ValueError.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import Array

type Attributes = Mapping[str, Any]
type Shape = Sequence[int]
type Evaluate = Callable[..., Any]


def attributes_of(node: ir.Node) -> Attributes:
    return {name: attr.value for name, attr in node.attributes.items()}


def _plain(function: Callable[..., Any]) -> Evaluate:
    return lambda shape, attributes, *operands: function(*operands)


def _variadic(function: Callable[[Any, Any], Any]) -> Evaluate:
    return lambda shape, attributes, *operands: reduce(function, operands)


def _rounded_once(function: Callable[..., Any]) -> Evaluate:
    """NumPy's float32 kernels differ between processors. Its float64 results, rounded, do not."""

    def evaluate(shape: Shape, attributes: Attributes, x: Array, *others: Array) -> Any:
        if x.dtype.kind != "f":
            raise ValueError("runtimes differ on integers")
        return function(*(operand.astype(np.float64) for operand in (x, *others)))

    return evaluate


def _reduction(function: Callable[..., Any]) -> Evaluate:
    def evaluate(shape: Shape, attributes: Attributes, x: Array, axes: Array | None = None) -> Any:
        listed = tuple(attributes.get("axes", ()) if axes is None else axes)
        if not listed and attributes.get("noop_with_empty_axes"):
            return x
        wide = x.astype(np.float64) if x.dtype.kind == "f" else x
        return np.asarray(function(wide, axis=listed or None)).astype(x.dtype).reshape(shape)

    return evaluate


def _reshape(shape: Shape, attributes: Attributes, x: Array, *_: Array) -> Array:
    return x.reshape(shape)


def _divide(shape: Shape, attributes: Attributes, a: Array, b: Array) -> Any:
    if a.dtype.kind == "f":
        return a / b
    if (b <= 0).any():
        raise ValueError("the quotient may be undefined")
    return (a - np.fmod(a, b)) // b


def _modulo(shape: Shape, attributes: Attributes, a: Array, b: Array) -> Any:
    if (b <= 0).any():
        raise ValueError("the remainder may be undefined")
    return np.fmod(a, b) if attributes.get("fmod") else np.mod(a, b)


def _slice(shape: Shape, attributes: Attributes, x: Array, *bounds: Array | None) -> Array:
    given = bounds or [attributes.get(name) for name in ("starts", "ends", "axes")]
    starts, ends, axes, steps = [*given, None, None][:4]
    index = [slice(None)] * x.ndim
    for i, (start, end) in enumerate(zip(starts, ends, strict=True)):  # type: ignore[arg-type]
        axis = i if axes is None else axes[i]
        # Going backwards, ONNX clamps a start before the first element, where Python gives nothing.
        start = max(int(start), -x.shape[axis])
        index[axis] = slice(start, int(end), 1 if steps is None else int(steps[i]))
    return x[tuple(index)]


def _fill(shape: Shape, attributes: Attributes, sizes: Array) -> Array:
    return np.full(shape, attributes["value"].numpy().flat[0] if "value" in attributes else 0)


def _range(shape: Shape, attributes: Attributes, start: Array, limit: Array, step: Array) -> Any:
    return start.item() + np.arange(shape[0]) * step.item()


TOTAL: dict[str, Evaluate] = {
    "Abs": _plain(np.abs),
    "Add": _plain(np.add),
    "And": _plain(np.logical_and),
    "Cast": _plain(np.asarray),  # every result is converted to its node's type
    "Ceil": _plain(np.ceil),
    "Concat": lambda shape, attributes, *parts: np.concatenate(parts, attributes["axis"]),
    "ConstantOfShape": _fill,
    "Equal": _plain(np.equal),
    "Expand": lambda shape, attributes, x, sizes: np.broadcast_to(x, shape),
    "Flatten": _reshape,
    "Floor": _plain(np.floor),
    "Greater": _plain(np.greater),
    "GreaterOrEqual": _plain(np.greater_equal),
    "Less": _plain(np.less),
    "LessOrEqual": _plain(np.less_equal),
    "Max": _variadic(np.maximum),
    "Min": _variadic(np.minimum),
    "Mul": _plain(np.multiply),
    "Neg": _plain(np.negative),
    "Not": _plain(np.logical_not),
    "Or": _plain(np.logical_or),
    "Reshape": _reshape,
    "Round": _plain(np.rint),
    "Slice": _slice,
    "Sqrt": _plain(np.sqrt),
    "Squeeze": _reshape,
    "Sub": _plain(np.subtract),
    "Sum": _variadic(np.add),
    "Tile": _plain(np.tile),
    "Transpose": lambda shape, attributes, x: x.transpose(attributes.get("perm")),
    "Unsqueeze": _reshape,
    "Where": _plain(np.where),
    "Xor": _plain(np.logical_xor),
}
"""Operators that cannot fail once their shape is known, and so can be computed at saving."""

PARTIAL: dict[str, Evaluate] = {
    "Cos": _rounded_once(np.cos),
    "Div": _divide,
    "Exp": _rounded_once(np.exp),
    "Gather": lambda shape, attributes, x, indices: x.take(indices, attributes.get("axis", 0)),
    "Log": _rounded_once(np.log),
    "Mod": _modulo,
    "Pow": _rounded_once(np.power),
    "Range": _range,
    "Reciprocal": _rounded_once(np.reciprocal),
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "ReduceProd": _reduction(np.prod),
    "ReduceSum": _reduction(np.sum),
    "Sin": _rounded_once(np.sin),
}
"""Operators that may fail or need much memory, and so are computed only on small tensors."""
