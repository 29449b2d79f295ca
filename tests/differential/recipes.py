"""For each operator, how to draw valid operands and options.

A recipe takes a Drawing and the operator, and returns the operands and the options.
"""

import math

import numpy as np

from nnconv.converter.graph.datatypes import (
    FLOATS,
    INDICES,
    NIBBLES,
    NUMBERS,
    UINT8,
    UINT32,
    type_name,
)
from tests.differential.drawing import MAX_RANK

RECIPES = {}


def recipe(names):
    def register(function):
        RECIPES.update(dict.fromkeys(names.split(), function))
        return function

    return register


def main_operand(d, operator, index=0):
    parameter = operator.operands[index]
    ranks = parameter.ranks or range(MAX_RANK + 1)
    return d.operand(parameter.types, range(ranks[0], min(ranks[-1], MAX_RANK) + 1))


def any_axis(d, x):
    return d.between(0, x.rank - 1)


def coefficient(d):
    return d.pick(1, 0.5, -1.5, 0, 2, 0.125, 0.1, 1 / 6, 7.25)


def number_for(d, x):
    awkward = (math.inf, -math.inf, math.nan, 1e30, -1e30, 2**53 + 1, -(2**31), 255, 3.9)
    return d.pick(*awkward) if d.chance(0.3) else d.pick(0, 6, 1, -1, -2, 0.5 if x.is_float else 3)


@recipe(
    """abs ceil cos erf exp floor identity log neg reciprocal roundEven sign sin sqrt tan gelu
    hardSwish relu sigmoid softplus softsign tanh logicalNot isNaN isInfinite"""
)
def unary(d, operator):
    return [main_operand(d, operator)], {}


@recipe(
    """add sub mul div max min pow prelu equal notEqual greater greaterOrEqual lesser
    lesserOrEqual logicalAnd logicalOr logicalXor"""
)
def binary(d, operator):
    x = main_operand(d, operator)
    pair = [x, d.partner(x.dtype, x.shape)]
    return pair[::-1] if d.chance(0.3) else pair, {}


@recipe("where")
def where(d, operator):
    x = main_operand(d, operator, 1)
    return [d.partner(UINT8, x.shape), x, d.like(x.dtype, d.shrunk(x.shape))], {}


@recipe("cast")
def cast(d, operator):
    return [main_operand(d, operator)], {"dataType": type_name(d.pick(*FLOATS, *NUMBERS, *NIBBLES))}


@recipe("clamp")
def clamp(d, operator):
    x = main_operand(d, operator)
    low, high = sorted([number_for(d, x), number_for(d, x)])
    return [x], d.some(minValue=low, maxValue=high)


@recipe("elu leakyRelu hardSigmoid linear")
def with_coefficients(d, operator):
    options = {name: coefficient(d) for name in operator.options.__struct_fields__}
    return [main_operand(d, operator)], d.some(**options)


@recipe("reshape")
def reshape(d, operator):
    x = main_operand(d, operator)
    shape = list(x.desc.shape)
    for _ in range(d.between(1, 3)):
        at = d.between(0, len(shape))
        if at < len(shape) - 1 and d.chance(0.5):
            shape[at : at + 2] = [shape[at] * shape[at + 1]]
        elif at < len(shape) and isinstance(shape[at], int):
            shape[at : at + 1] = [part := d.divisor(shape[at]), shape[at] // part]
        else:
            shape = [dim for dim in shape if dim != 1] if d.chance(0.5) else [*shape, 1]
    if d.chance(0.2) and all(isinstance(dim, int) for dim in shape):
        d.random.shuffle(shape)
    return [x], {"newShape": shape}


@recipe("expand")
def expand(d, operator):
    x = main_operand(d, operator)
    shape = [1] * d.between(0, 2) + list(x.desc.shape)
    return [x], {"newShape": [d.between(1, 3) if dim == 1 else dim for dim in shape]}


@recipe("transpose")
def transpose(d, operator):
    x = main_operand(d, operator)
    order = d.random.sample(range(x.rank), x.rank)
    if x.rank > 2 and d.chance(0.4):  # neighbours swap in channel shuffles and in attention
        at, order = d.between(0, x.rank - 2), list(range(x.rank))
        order[at : at + 2] = at + 1, at
    return [x], {} if d.chance(0.1) else {"permutation": order}


@recipe("tile")
def tile(d, operator):
    x = main_operand(d, operator)
    return [x], {"repetitions": [d.pick(1, 1, 1, 2, 3) for _ in x.shape]}


@recipe("concat")
def concat(d, operator):
    x = main_operand(d, operator)
    axis, inputs = any_axis(d, x), [x]
    for _ in range(d.pick(1, 1, 2, 3, 0)):
        shape = list(x.shape)
        shape[axis] = d.pick(shape[axis], d.between(1, 4))
        inputs.insert(d.between(0, len(inputs)), d.like(x.dtype, shape, 0.3))
    return inputs, {"axis": axis}


@recipe("split")
def split(d, operator):
    x = main_operand(d, operator)
    size = x.shape[axis := any_axis(d, x)]
    if d.chance(0.5):
        return [x], {
            "splits": min(d.divisor(size), 4 if size % 4 == 0 else 1)
            if size > 8
            else d.divisor(size),
            "axis": axis,
        }
    cuts = sorted(d.random.sample(range(1, size), d.between(0, min(size - 1, 3))))
    sizes = [b - a for a, b in zip([0, *cuts], [*cuts, x.desc.shape[axis]], strict=True)]
    return [x], {"splits": sizes, "axis": axis}


@recipe("slice")
def slice_(d, operator):
    x = main_operand(d, operator)
    starts = [d.between(0, size - 1) if d.chance(0.4) else 0 for size in x.shape]
    sizes = [
        dim - start - (d.between(0, size - start - 1) if d.chance(0.4) else 0)
        for dim, size, start in zip(x.desc.shape, x.shape, starts, strict=True)
    ]
    strides = [d.pick(1, 1, 1, 2, 3) for _ in x.shape]
    return [x], {"starts": starts, "sizes": sizes, **d.some(strides=strides)}


@recipe("reverse")
def reverse(d, operator):
    x = main_operand(d, operator)
    return [x], d.some(axes=d.axes(x.rank))


@recipe("pad")
def pad(d, operator):
    x = main_operand(d, operator)
    mode = d.pick("constant", "constant", "edge", "reflection", "symmetric")
    spatial = d.pick((2, 3), (1, 2)) if x.rank == 4 and d.chance(0.6) else d.axes(x.rank)[:3]
    room = [{"reflection": size - 1, "symmetric": size}.get(mode, 3) for size in x.shape]
    before, after = (
        [d.between(0, min(most, 3)) if axis in spatial else 0 for axis, most in enumerate(room)]
        for _ in range(2)
    )
    options = {"beginningPadding": before, "endingPadding": after, "mode": mode}
    return [x], options | d.some(value=number_for(d, x))


@recipe("triangular")
def triangular(d, operator):
    diagonal = d.pick(-(2**31), 2**31 - 1) if d.chance(0.1) else d.between(-3, 3)
    return [main_operand(d, operator)], d.some(upper=d.chance(0.5), diagonal=diagonal)


def indices(d, places, sizes):
    """Indices that select `places`, some spelt from the end, and some beyond either end."""
    dtype, shape = d.pick(*INDICES), np.shape(places)
    lowest, highest = d.arithmetic.range_of(dtype)
    spelt = places
    if dtype != UINT32 and d.chance(0.5):
        spelt = np.where(d.numbers.random(shape) < 0.5, places - sizes, places)
    if d.chance(0.4):
        spelt = np.where(places == sizes - 1, d.pick(highest, int(np.max(sizes)), 1000), spelt)
        spelt = np.where(places == 0, d.pick(lowest, max(lowest, -1000)), spelt)
    return d.new(dtype, shape, 0.5, spelt)


@recipe("gather")
def gather(d, operator):
    x = main_operand(d, operator)
    size = x.shape[axis := any_axis(d, x)]
    computed = [y for y in d.pool if y.dtype in INDICES and y.data.size < 20]
    if computed and d.chance(0.5):
        return [x, computed[-1]], {"axis": axis}
    places = d.numbers.integers(0, size, [d.between(1, 4) for _ in range(d.pick(1, 1, 0, 2, 3))])
    if d.chance(0.3):
        places = d.pick(np.arange(size), d.numbers.permutation(size), np.arange(size)[::2])
    return [x, indices(d, np.asarray(places), size)], {"axis": axis}


@recipe("gatherElements scatterElements")
def by_element(d, operator):
    x = main_operand(d, operator)
    size = x.shape[axis := any_axis(d, x)]
    # WebNN does not say which of two updates to one place wins.
    places = d.numbers.random(x.shape).argsort(axis).take(range(d.between(1, size)), axis)
    if operator.name == "gatherElements":
        return [x, indices(d, places.repeat(d.between(1, 2), axis), size)], {"axis": axis}
    return [x, indices(d, places, size), d.like(x.dtype, places.shape, 0.3)], {"axis": axis}


@recipe("gatherND scatterND")
def by_coordinates(d, operator):
    x = main_operand(d, operator)
    sizes = x.shape[: d.between(1, x.rank)]
    batch = [d.between(1, 3) for _ in range(d.between(0, 2))]
    repeats = operator.name == "gatherND"
    if not repeats and math.prod(batch) > math.prod(sizes):
        batch = [math.prod(sizes)]
    flat = d.numbers.choice(math.prod(sizes), batch, replace=repeats)
    operands = [x, indices(d, np.stack(np.unravel_index(flat, sizes), -1), np.array(sizes))]
    if not repeats:
        operands.append(d.like(x.dtype, (*batch, *x.shape[len(sizes) :]), 0.3))
    return operands, {}


@recipe(
    """reduceL1 reduceL2 reduceLogSum reduceLogSumExp reduceMax reduceMean reduceMin reduceProduct
    reduceSum reduceSumSquare"""
)
def reduce(d, operator):
    x = main_operand(d, operator)
    axes = {} if d.chance(0.1) else {"axes": d.axes(x.rank)}
    return [x], axes | d.some(keepDimensions=d.chance(0.8))


@recipe("argMin argMax")
def arg_extreme(d, operator):
    x = main_operand(d, operator)
    options = d.some(keepDimensions=d.chance(0.5), outputDataType=d.pick("int32", "int64"))
    return [x], {"axis": any_axis(d, x), **options}


@recipe("cumulativeSum")
def cumulative_sum(d, operator):
    x = main_operand(d, operator)
    return [x], {"axis": any_axis(d, x), **d.some(exclusive=d.chance(0.7), reversed=d.chance(0.7))}


@recipe("quantizeLinear dequantizeLinear")
def quantization(d, operator):
    x = main_operand(d, operator)
    match d.between(0, 3):
        case 0 | 1:
            shape = d.pick((1,) * x.rank, ())
        case 2:
            along = d.between(0, max(x.rank - 1, 0))
            shape = [size if axis == along else 1 for axis, size in enumerate(x.shape)]
        case _:
            shape = [d.divisor(size) for size in x.shape]
    real = x.dtype if x.is_float else d.float_type
    whole = d.pick(*operator.operands[2].types) if x.is_float else x.dtype
    scale = d.numbers.uniform(0.02, 2, shape) * d.pick(1, 1, 1, 1, -1)
    zeros = np.zeros(shape, int) if d.chance(0.3) else None
    return [x, d.new(real, shape, 0.8, scale), d.new(whole, shape, 0.8, zeros)], {}
