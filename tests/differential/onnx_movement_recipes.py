"""How to draw ONNX's operators that move, select or repeat elements."""

import math

import numpy as np
from onnx import numpy_helper

from nnconv.converter.graph.datatypes import FLOAT32, INT32, INT64
from tests.differential.onnx_recipes import ANY_RANK, WITH_AXES, numbers, recipe


@recipe("Transpose")
def transpose(d, operator, x=None):
    x = x or numbers(d, *WITH_AXES)
    return d.Transpose(x, perm=d.mostly(d.random.sample(range(x.rank), x.rank), None))


@recipe("Reshape")
def reshape(d, operator, x=None):
    x = x or numbers(d, *ANY_RANK)
    kept = d.between(0, min(x.rank, 2))
    shape, rest = [d.pick(0, n) for n in x.shape[:kept]], math.prod(x.shape[kept:])
    for _ in range(d.between(0, 2)):
        shape.append(d.divisor(rest))
        rest //= shape[-1]
    return d.Reshape(x, [*shape, d.pick(rest, -1)])


@recipe("Squeeze Unsqueeze")
def squeeze(d, operator):
    x = numbers(d, *ANY_RANK)
    if operator == "Unsqueeze" or 1 not in x.shape:
        rank = x.rank + d.between(1, 2)
        return d.Unsqueeze(x, axes=d.signed(d.random.sample(range(rank), rank - x.rank), rank))
    ones = [axis for axis, size in enumerate(x.shape) if size == 1 and d.chance(0.7)]
    return d.Squeeze(x, axes=d.signed(ones, x.rank) or None)


@recipe("Concat")
def concat(d, operator):
    x = numbers(d, *WITH_AXES)
    axis, parts = d.axis(x.rank), [x]
    for _ in range(d.between(0, 2)):
        shape = [*x.shape]
        shape[axis] = d.pick(shape[axis], 1, 3)
        parts.insert(d.between(0, len(parts)), d.like(x.dtype, shape, 0.3))
    return d.Concat(*parts, axis=axis)


@recipe("Split")
def split(d, operator):
    x = numbers(d, *WITH_AXES)
    axis = d.axis(x.rank)
    size = x.shape[axis]
    if d.chance(0.4):
        count = min(3, size) if d.opset >= 18 and size != 4 else min(d.divisor(size), 4)
        return d.Split(x, axis=axis, num_outputs=count, count=count)
    cuts = sorted(d.random.sample(range(1, size), min(size - 1, d.between(1, 2))))
    return d.Split(x, axis=axis, split=np.diff([0, *cuts, size]).tolist(), count=len(cuts) + 1)


@recipe("Slice")
def slices(d, operator, x=None):
    x = x or numbers(d, *WITH_AXES)
    axes, cuts = d.axes(x.rank) or [0], []
    for size in (x.shape[axis] for axis in axes):
        low = d.between(0, size - 1)
        high, step = d.between(low + 1, size), d.pick(1, 1, 2, 3, -1, -2) if d.opset > 9 else 1
        if step > 0:
            cuts.append((d.pick(low, low - size), d.pick(high, high, 2**31 - 1, 2**63 - 1), step))
        else:
            cuts.append((d.pick(high - 1, -1, 99), d.pick(low - size - 1, -(2**63)), step))
    starts, ends, steps = map(list, zip(*cuts, strict=True))
    return d.Slice(x, starts=starts, ends=ends, axes=d.signed(axes, x.rank), steps=steps)


def indices(d, size, shape):
    data = d.numbers.integers(-size * (d.opset >= 11 and d.chance(0.4)), size, shape)
    return d.new(d.pick(INT64, INT64, INT32), shape, 0.7, data)


@recipe("Gather GatherElements GatherND")
def gather(d, operator):
    x = numbers(d, *WITH_AXES)
    axis = d.axis(x.rank)
    if operator == "GatherND":
        batch = d.between(0, x.rank - 1) if d.opset >= 12 else 0
        depth = d.between(1, x.rank - batch)
        shape = (*x.shape[:batch], d.between(1, 3), depth)
        places = d.numbers.integers(0, x.shape[batch : batch + depth], shape)
        return d.GatherND(x, d.new(INT64, shape, 0.7, places), batch_dims=batch)
    shape = d.pick((), (1,), (3,), (2, 2), (x.shape[axis],))
    if operator == "GatherElements":
        shape = [d.mostly(size, 1) for size in x.shape]
    return d.node(operator, x, indices(d, x.shape[axis], shape), axis=axis)


@recipe("ScatterElements ScatterND")
def scatter(d, operator):
    x = d.floats(*WITH_AXES)
    axis = d.axis(x.rank) if operator == "ScatterElements" else 0
    count = d.between(1, x.shape[axis])
    places = np.argsort(d.numbers.random(x.shape), axis).take(range(count), axis)
    updates = d.like(x.dtype, places.shape, 0.3)
    if operator == "ScatterND":
        places = d.numbers.permutation(x.shape[0])[:count, None]
    reduction = d.pick(None, "add", "mul", *["max", "min"] * (d.opset >= 18))
    places = d.new(INT64, places.shape, 0.7, places)
    return d.node(operator, x, places, updates, axis=axis, reduction=reduction)


@recipe("Expand Tile")
def repeat(d, operator):
    x = numbers(d, *WITH_AXES)
    if operator == "Tile":
        return d.Tile(x, [d.pick(1, 1, 2, 3) for _ in x.shape])
    shape = [d.pick(1, 3) if size == 1 else d.pick(1, size) for size in x.shape]
    return d.Expand(x, d.pick(shape, shape[1:], [d.pick(1, 2), *shape]))


@recipe("Pad")
def pad(d, operator, x=None):
    x = x or d.floats(*WITH_AXES)
    mode = d.pick(None, None, None, "reflect", "edge", "wrap" if d.opset >= 19 else "constant")
    first = d.pick(2, 2, 0) if x.rank > 2 else 0
    pads = [
        d.between(-(mode is None and d.chance(0.1)), min(2, size - 1) if mode else 2) * (i >= first)
        for i, size in [*enumerate(x.shape)] * 2
    ]
    value = d.pick(None, None, 0.0, 1.5)
    if d.opset >= 18 and d.chance(0.2):
        axes = d.random.sample(range(first, x.rank), x.rank - first)
        pads = [pads[side + axis] for side in (0, x.rank) for axis in axes]
        return d.Pad(x, pads, value, d.signed(axes, x.rank), mode=mode)
    return d.Pad(x, pads=pads, mode=mode, value=value, constant_value=value)


@recipe("DepthToSpace SpaceToDepth")
def blocks(d, operator):
    x = d.floats(4)
    if x.shape[1] % 4 if operator == "DepthToSpace" else x.shape[2] % 2 or x.shape[3] % 2:
        x = d.new(x.dtype, (d.pick(1, 2), d.pick(4, 8), 2, d.pick(2, 4)), 0)
    return d.node(operator, x, blocksize=2, **d.some(mode="CRD"))


@recipe("Trilu")
def triangle(d, operator):
    k = d.const(d.between(-2, 2), INT64)
    return d.Trilu(numbers(d, 2, 3, 4), **d.some(k=k, upper=0))


@recipe("OneHot")
def one_hot(d, operator):
    shape, depth = d.shape(d.between(1, 2)), d.between(2, 5)
    values = d.const(d.pick((0, 1), (-1, 2.5)), FLOAT32)
    return d.OneHot(indices(d, depth, shape), d.const(depth, INT64), values, **d.some(axis=0))


@recipe("Shape ConstantOfShape Range Size")
def from_sizes(d, operator):
    x = d.floats(*WITH_AXES)
    axis = d.between(0, x.rank - 1)
    if operator == "ConstantOfShape":
        value = numpy_helper.from_array(np.full(1, d.pick(0, 1, 2.5), x.data.dtype))
        filled = d.ConstantOfShape(d.Shape(x, **d.some(start=axis)), value=value)
        return d.either_way(d.pick("Add", "Mul"), d.like(x.dtype, d.shrunk(x.shape), 0), filled)
    size = d.Size(x) if operator == "Size" else d.Gather(d.Shape(x), d.const(axis, INT64))
    if operator == "Range":
        return d.Gather(x, d.Range(d.pick(0, 0, 1, -1), size, d.pick(1, 2)), axis=axis)
    parts = d.random.sample([d.Unsqueeze(size, axes=[0]), d.const([-1], INT64)], 2)
    return d.Reshape(x, d.Concat(*parts, axis=0))
