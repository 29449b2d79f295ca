"""ShuffleNet's channel shuffle, which WebNN lacks, in the four ways that it is usually written.

`channelShuffle` takes one tensor. `channelShuffleGroups` takes and returns a tensor per group.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value, require

type Variant = Literal[
    "ConcatReshapeTransposeReshapeSplit",
    "ConcatGatherUnsorted",
    "SplitConcatSortedShared",
    "ConcatPointwiseConv",
]

# Splitting makes a value for each channel, and a one-hot filter a weight for each pair of them.
MOST_CHANNELS = 65_536
MOST_CONVOLVED_CHANNELS = 8_192


class GroupsOptions(Options):
    variant: Variant = "ConcatReshapeTransposeReshapeSplit"
    axis: int = -1


class ShuffleOptions(GroupsOptions):
    groups: Annotated[int, msgspec.Meta(ge=1)] = 2


def _check(o: GroupsOptions, parts: Sequence[Desc], groups: int) -> None:
    first = parts[0]
    require(-first.rank <= o.axis < first.rank, f"{first} has no axis {o.axis}")
    for part in parts:
        alike = part.dtype == first.dtype and not api.shapes_differ(part.shape, first.shape)
        require(alike, f"the groups must be alike, but one is {first} and another {part}")
    channels = sum(api.known(part.shape[o.axis], "the number of channels") for part in parts)
    require(channels % groups == 0, f"{channels} channels do not divide into {groups} groups")
    limit = MOST_CONVOLVED_CHANNELS if o.variant == "ConcatPointwiseConv" else MOST_CHANNELS
    require(channels <= limit, f"{channels:,} channels are past the limit of {limit:,}")


def infer(o: ShuffleOptions, input: Desc) -> Desc:
    _check(o, [input], o.groups)
    return input


def infer_groups(o: GroupsOptions, *inputs: Desc) -> Sequence[Desc]:
    _check(o, inputs, len(inputs))
    return [inputs[0]] * len(inputs)


def _split(op: Emitter, x: Value, count: int, axis: int) -> list[Value]:
    return op.multi("Split", count, x, axis=axis, num_outputs=count) if count > 1 else [x]


def _by_transpose(op: Emitter, parts: Sequence[Value], axis: int, order: Array) -> list[Value]:
    joined = op.concat(parts, axis)
    shape = op.shape(joined)
    grouped = op.reshape(joined, (*shape[:axis], *order.shape, *shape[axis + 1 :]))
    swap = [*range(axis), axis + 1, axis, *range(axis + 2, len(shape) + 1)]
    return _split(op, op.reshape(op.Transpose(grouped, perm=swap), shape), len(parts), axis)


def _by_gather(op: Emitter, parts: Sequence[Value], axis: int, order: Array) -> list[Value]:
    joined = op.concat(parts, axis)
    return [op.Gather(joined, picked, axis=axis) for picked in order.reshape(len(parts), -1)]


def _by_split(op: Emitter, parts: Sequence[Value], axis: int, order: Array) -> list[Value]:
    channels = [c for part in parts for c in _split(op, part, order.size // len(parts), axis)]
    return [
        op.concat([channels[index] for index in picked], axis)
        for picked in np.sort(order).reshape(len(parts), -1)
    ]


def _by_convolution(op: Emitter, parts: Sequence[Value], axis: int, order: Array) -> list[Value]:
    dtype, shape = op.dtype(parts[0]), op.shape(parts[0])
    joined = op.concat(parts, axis)
    picks = order.reshape(len(parts), -1, 1) == np.arange(order.size)
    if dtype not in api.FLOATS and dtype.bitwidth > 8:
        # Conv takes only floats, and those would round. MatMul is the same sum, in integers.
        to_last = [*range(axis), *range(axis + 1, len(shape)), axis]
        rows = op.transpose(joined, to_last)
        sums = [op.MatMul(rows, op.const(pick.T, dtype)) for pick in picks]
        return [op.transpose(y, np.argsort(to_last)) for y in sums]

    working = dtype if dtype in api.FLOATS else api.FLOAT32
    before, after = shape[:axis], shape[axis + 1 :]
    image_shape: api.Shape
    if after:
        image_shape = (api.product(before), order.size, api.product(after[:-1]), after[-1])
    else:
        image_shape = (api.product(before[:-2]), *(1, 1, *before)[-2:], order.size)
    to_nchw = [0, 1, 2, 3] if after else [0, 3, 1, 2]
    image = op.transpose(op.reshape(op.cast(joined, working), image_shape), to_nchw)
    results = [op.Conv(image, op.const(pick[..., None, None], working)) for pick in picks]
    return [
        op.cast(op.reshape(op.transpose(y, np.argsort(to_nchw)), shape), dtype) for y in results
    ]


_LOWERINGS: dict[Variant, Callable[[Emitter, Sequence[Value], int, Array], list[Value]]] = {
    "ConcatReshapeTransposeReshapeSplit": _by_transpose,
    "ConcatGatherUnsorted": _by_gather,
    "SplitConcatSortedShared": _by_split,
    "ConcatPointwiseConv": _by_convolution,
}


def _lower(op: Emitter, o: GroupsOptions, parts: Sequence[Value], groups: int) -> list[Value]:
    shape = op.shape(parts[0])
    channels = api.known(shape[o.axis], "the number of channels") * len(parts)
    order = np.arange(channels, dtype=np.int64).reshape(groups, -1).T.reshape(groups, -1)
    return _LOWERINGS[o.variant](op, parts, o.axis % len(shape), order)


def lower(op: Emitter, o: ShuffleOptions, x: Value) -> Value:
    return _lower(op, o, [x], o.groups)[0]


def lower_groups(op: Emitter, o: GroupsOptions, *parts: Value) -> list[Value]:
    return _lower(op, o, parts, len(parts))


def _shuffled(o: GroupsOptions, x: Array, groups: int) -> Array:
    # The channels are dealt out like cards: one from each group in turn.
    width = x.shape[o.axis] // groups
    dealt = [place % groups * width + place // groups for place in range(groups * width)]
    hands = [dealt[start : start + width] for start in range(0, len(dealt), width)]
    if o.variant == "SplitConcatSortedShared":
        hands = [sorted(hand) for hand in hands]
    return np.take(x, np.concatenate(hands), o.axis)


def evaluate(o: ShuffleOptions, x: Array) -> Array:
    return _shuffled(o, x, o.groups)


def evaluate_groups(o: GroupsOptions, *parts: Array) -> list[Array]:
    return np.split(_shuffled(o, np.concatenate(parts, o.axis), len(parts)), len(parts), o.axis)


OPERATORS = [
    Operator("channelShuffle", ShuffleOptions, infer, lower, evaluate, types=api.NUMBERS, budget=0),
    Operator(
        "channelShuffleGroups",
        GroupsOptions,
        infer_groups,
        lower_groups,
        evaluate_groups,
        types=api.NUMBERS,
        budget=0,
        multiple=True,
    ),
]
