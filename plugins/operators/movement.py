"""Operators that rearrange or repeat all of a tensor's elements."""

from functools import partial
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, InputError, Operator, Options, Value
from nnconv.plugins.operators._checks import (
    ANY_TYPE,
    AT_LEAST_1D,
    MAX_TENSOR_COUNT,
    check_axes,
    check_axis,
    check_one_per_axis,
    check_same_type,
    resized,
)
from nnconv.plugins.operators._lowering import in_bytes

moving = partial(Operator, types=ANY_TYPE, budget=0)
"""An operator that only moves data: it takes any type, and is exact."""


class NewShape(Options):
    new_shape: api.Dims


def infer_reshape(o: NewShape, input: Desc) -> Desc:
    have = api.product(input.shape)
    shape = _solved(o.new_shape, have)
    want = api.product(shape)
    if api.differ(have, want) or _differ_by_a_factor(have, want):
        wanted = f"newShape {api.shape_text(o.new_shape)} has {api.product(o.new_shape)}"
        raise InputError(f"{input} has {have} elements, but {wanted}")
    return input.with_shape(shape)


def _solved(shape: api.Shape, elements: api.Dim) -> api.Shape:
    """The size of a shape's only named dimension follows from a number of elements."""
    rest = [dim for dim in shape if isinstance(dim, int)]
    if len(rest) != len(shape) - 1 or not isinstance(elements, int) or 0 in rest:
        return tuple(shape)
    return tuple(dim if isinstance(dim, int) else elements // api.product(rest) for dim in shape)


def _differ_by_a_factor(a: api.Dim, b: api.Dim) -> bool:
    """As 4*n and 2*n do, whatever n is."""
    if isinstance(a, int) or isinstance(b, int) or a == b:
        return False
    return len(a.terms) == 1 and a.terms.keys() == b.terms.keys()


def lower_reshape(op: Emitter, o: NewShape, x: Value) -> Value:
    return op.reshape(x, o.new_shape)


def evaluate_reshape(o: Any, x: Array) -> Array:
    return x.reshape([dim if isinstance(dim, int) else -1 for dim in o.new_shape])


def infer_expand(o: NewShape, input: Desc) -> Desc:
    if not api.broadcasts_to(input.shape, o.new_shape):
        raise InputError(f"{input} cannot be broadcast to {api.shape_text(o.new_shape)}")
    return input.with_shape(o.new_shape)


def lower_expand(op: Emitter, o: NewShape, x: Value) -> Value:
    shape = op.shape(x)
    if shape == o.new_shape:
        return x
    # Expand broadcasts both ways, so 1 keeps a named dimension without computing it.
    aligned = (1,) * (len(o.new_shape) - len(shape)) + shape
    sizes = [
        1 if new == old and not isinstance(new, int) else new
        for old, new in zip(aligned, o.new_shape, strict=True)
    ]
    return op.Expand(x, op.sizes(sizes))


def evaluate_expand(o: Any, x: Array) -> Array:
    return np.broadcast_to(x, o.new_shape)


class Transpose(Options):
    permutation: tuple[api.Unsigned, ...] | None = None

    def order(self, rank: int) -> tuple[int, ...]:
        return tuple(reversed(range(rank))) if self.permutation is None else self.permutation


def infer_transpose(o: Transpose, input: Desc) -> Desc:
    order = o.order(input.rank)
    check_one_per_axis(input, permutation=order)
    check_axes(order, input, "permutation")
    return input.with_shape(input.shape[axis] for axis in order)


def lower_transpose(op: Emitter, o: Transpose, x: Value) -> Value:
    return op.transpose(x, o.order(len(op.shape(x))))


def evaluate_transpose(o: Transpose, x: Array) -> Array:
    return np.transpose(x, o.permutation)


class Tile(Options):
    repetitions: api.Dims


def infer_tile(o: Tile, input: Desc) -> Desc:
    check_one_per_axis(input, repetitions=o.repetitions)
    if 0 in o.repetitions:
        raise InputError(f"repetitions {api.shape_text(o.repetitions)} has a 0")
    return input.with_shape(a * b for a, b in zip(input.shape, o.repetitions, strict=True))


def lower_tile(op: Emitter, o: Tile, x: Value) -> Value:
    return x if all(n == 1 for n in o.repetitions) else op.Tile(x, op.sizes(o.repetitions))


def evaluate_tile(o: Any, x: Array) -> Array:
    return np.tile(x, o.repetitions)


class Concat(Options):
    axis: api.Unsigned


def infer_concat(o: Concat, *inputs: Desc) -> Desc:
    if not 0 < len(inputs) <= MAX_TENSOR_COUNT:
        raise InputError(f"it takes 1 to {MAX_TENSOR_COUNT} inputs, not {len(inputs)}")
    check_axis(o.axis, inputs[0])
    check_same_type(**{f"input {index}": x for index, x in enumerate(inputs)})
    shape = resized(inputs[0].shape, o.axis, 1)
    for index, x in enumerate(inputs):
        if x.rank != len(shape) or api.shapes_differ(other := resized(x.shape, o.axis, 1), shape):
            cause = f"input {index} is {x}, but input 0 is {inputs[0]}"
            raise InputError(cause, f"they may differ only along axis {o.axis}")
        shape = tuple(b if isinstance(b, int) else a for a, b in zip(shape, other, strict=True))
    return inputs[0].with_shape(resized(shape, o.axis, sum(x.shape[o.axis] for x in inputs)))


def lower_concat(op: Emitter, o: Concat, *inputs: Value) -> Value:
    return op.concat(inputs, o.axis)


def evaluate_concat(o: Concat, *inputs: Array) -> Array:
    return np.concatenate(inputs, o.axis)


class Split(Options):
    splits: Any
    """A number of equal parts, or the size of each part."""
    axis: api.Unsigned = 0

    def __post_init__(self) -> None:
        # msgspec cannot decode a union that has a custom type in it.
        if isinstance(self.splits, list | tuple):
            msgspec.structs.force_setattr(self, "splits", api.Dims.parse(self.splits))
        elif type(self.splits) is not int:
            raise ValueError(f"splits must be a count or a list of sizes, not {self.splits!r}")


def infer_split(o: Split, input: Desc) -> list[Desc]:
    check_axis(o.axis, input)
    whole = input.shape[o.axis]
    count = o.splits if isinstance(o.splits, int) else len(o.splits)
    if not 0 < count <= MAX_TENSOR_COUNT:
        raise InputError(f"it makes 1 to {MAX_TENSOR_COUNT} parts, not {count}")
    sizes = [whole // count] * count if isinstance(o.splits, int) else o.splits
    if api.differ(sum(sizes), whole) or 0 in sizes:
        parts = f"{count} equal parts" if isinstance(o.splits, int) else api.shape_text(sizes)
        raise InputError(f"axis {o.axis} of {input} cannot be split into {parts}")
    return [input.with_shape(resized(input.shape, o.axis, size)) for size in sizes]


def lower_split(op: Emitter, o: Split, x: Value) -> list[Value]:
    count = o.splits if isinstance(o.splits, int) else len(o.splits)
    if count == 1:
        return [x]
    if isinstance(o.splits, int):
        return op.multi("Split", count, x, axis=o.axis, num_outputs=count)
    return op.multi("Split", count, x, op.sizes(o.splits), axis=o.axis)


def evaluate_split(o: Split, x: Array) -> list[Array]:
    cuts = o.splits if isinstance(o.splits, int) else list(accumulate(o.splits[:-1]))
    return np.split(x, cuts, o.axis)


OPERATORS = [
    moving("reshape", NewShape, infer_reshape, lower_reshape, evaluate_reshape),
    moving("expand", NewShape, infer_expand, in_bytes(lower_expand), evaluate_expand),
    moving("transpose", Transpose, infer_transpose, lower_transpose, evaluate_transpose),
    moving("tile", Tile, infer_tile, in_bytes(lower_tile), evaluate_tile),
    moving(
        "concat",
        Concat,
        infer_concat,
        in_bytes(lower_concat),
        evaluate_concat,
        ranks={"inputs": AT_LEAST_1D},
    ),
    moving(
        "split",
        Split,
        infer_split,
        in_bytes(lower_split),
        evaluate_split,
        ranks={"input": AT_LEAST_1D},
        multiple=True,
    ),
]
