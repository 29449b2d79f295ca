"""The runs of nodes that runtimes fuse, and near misses that they must leave alone."""

import math
from itertools import pairwise

from nnconv.converter.graph.datatypes import FLOAT16, INT32, INT64
from tests.differential import onnx_layer_recipes as layers
from tests.differential import onnx_movement_recipes as movement
from tests.differential import onnx_recipes as plain

PATTERNS = []
_ACTIVATIONS = ("Relu", "Relu", "LeakyRelu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Elu")


def pattern(function):
    PATTERNS.append(function)
    return function


def activation(d, x):
    return plain.clip(d, "Clip", x) if d.chance(0.3) else plain.unary(d, d.pick(*_ACTIVATIONS), x)


def scaled(d, x):
    factor = d.number(x.dtype, d.pick(0.5, 2, -3, 0.125, 1))
    return d.Div(x, factor) if d.chance(0.4) else d.either_way("Mul", x, factor)


def biased(d, x, operator="Add"):
    shape = d.mostly(x.shape[-1:], d.shrunk(x.shape))
    return d.either_way(
        operator, x, d.weights(x.dtype, d.mostly(shape, (1, *shape), (2, *x.shape)))
    )


def written_out_norm(d, x, centres=True):
    """A layer norm or an RMS norm, as exporters write them without the operator."""
    last = d.signed(range(x.rank - d.mostly(1, min(2, x.rank)), x.rank), x.rank)
    axes = d.mostly(last, [0], [x.rank // 2], None)

    def mean(y):
        return d.ReduceMean(y, axes=d.mostly(axes, axes, [x.rank - 1]), keepdims=d.mostly(1, 1, 0))

    centred = d.either_way("Sub", x, mean(x)) if centres else x
    square = d.Mul(centred, centred) if d.is_odd() else d.Pow(centred, d.mostly(2, 4))
    root = d.Sqrt(d.either_way("Add", mean(square), d.number(x.dtype, d.pick(1e-5, 1e-3, 0.1))))
    if d.is_odd() or (not centres and d.chance(0.4)):
        y = d.Mul(centred, d.Reciprocal(root) if d.chance(0.3) else d.Div(1.0, root))
    else:
        y = d.either_way("Div", d.mostly(centred, x), root)
    y = y if d.is_odd() else biased(d, y, "Mul")
    return biased(d, y) if centres != d.is_odd() else y


def norm(d, x):
    is_whole = d.opset >= 17 and d.chance(0.6)
    y = (
        layers.layer_norm(d, "LayerNormalization", x)
        if is_whole
        else written_out_norm(d, x, d.chance(0.6))
    )
    return activation(d, y) if d.chance(0.6) else y


@pattern
def residual_norm(d):
    x = y = d.floats(2, 3, 3, 3, 3, 4)
    if d.chance(0.7):
        y = d.MatMul(x, d.weights(x.dtype, x.shape[-1:] * 2)) if d.chance(0.7) else d.Tanh(x)
        y = biased(d, y) if d.chance(0.5) else y
        y = d.either_way("Add", y, d.pick(x, x, d.like(x.dtype, d.shrunk(x.shape), 0.3)))
    return norm(d, y)


def transposed(d, x):
    axes = [*range(x.rank)]
    if x.rank < 2 or d.chance(0.2):
        return movement.transpose(d, "Transpose", x)
    swapped = [*axes[:-2], axes[-1], axes[-2]]
    return d.Transpose(x, perm=d.mostly(swapped, [*axes[1:], 0], [*axes[1:-1], 0, axes[-1]]))


@pattern
def product(d):
    def dressed(x):
        x = transposed(d, x) if d.chance(0.5) else x
        return scaled(d, x) if d.chance(0.3) else x

    def from_transposed(x, axis):
        if axis is not None and x.rank > 1 and d.chance(0.5):
            data = x.data.swapaxes(-1, -2)
            flipped = d.new(x.dtype, data.shape, 0.3, data)
            x = d.Transpose(flipped, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        return scaled(d, x) if d.chance(0.2) else x

    a = dressed(d.floats(1, 2, 2, 2, 3, 3, 4))
    multiply = layers.gemm if a.rank == 2 and d.chance(0.4) else layers.matmul
    y = multiply(d, None, a, from_transposed)
    for follow in d.random.sample([scaled, biased, activation, transposed], d.between(0, 2)):
        y = follow(d, y)
    if y.rank > 1 and d.chance(0.15):
        return layers.channel_norm(d, "BatchNormalization", y)
    return d.Sum(y, d.like(y.dtype, d.shrunk(y.shape))) if d.chance(0.1) else y


@pattern
def convolution_block(d):
    def per_channel(y):
        channels = y.shape[1], *[1] * (y.rank - 2)
        shape = d.pick(channels, (1, *channels), (), d.shrunk(y.shape))
        return d.either_way(d.pick("Add", "Mul", "Add", "Sub"), y, d.weights(y.dtype, shape))

    def residual(y):
        shape = y.shape[1], y.shape[1], *[1] * (y.rank - 2)
        other = d.like(y.dtype, d.mostly(y.shape, (*y.shape[:2], *shape[2:])), 0)
        other = d.Conv(other, d.weights(y.dtype, shape)) if d.chance(0.6) else other
        joined = d.pick("Add", "Add", "Sum", "Mul", "Concat")
        return d.node(joined, *d.random.sample([y, other], 2), axis=d.mostly(1, 2))

    def pooled(y):
        return layers.pool(d, d.pick("MaxPool", "AveragePool", "GlobalAveragePool"), y)

    x = d.image(*layers.IMAGES)
    if x.rank == 4 and d.chance(0.15):
        x = d.Transpose(x, perm=[0, 3, 1, 2])
    x = movement.pad(d, "Pad", x) if d.chance(0.35) else x
    y = pooled(x) if d.chance(0.2) else layers.conv(d, d.mostly("Conv", "ConvTranspose"), x)
    followers = (
        *(per_channel, per_channel, residual, pooled),
        *[lambda y: activation(d, y)] * 3,
        lambda y: layers.channel_norm(d, "BatchNormalization", y),
        lambda y: layers.resize(d, "Resize", y),
        lambda y: d.Transpose(y, perm=[0, *range(2, y.rank), 1]),
    )
    for _ in range(d.between(0, 3)):
        y = d.pick(*followers)(y)
    return y


@pattern
def gelu(d):
    def near(value):
        return d.number(x.dtype, d.mostly(value, value, value * 1.05))

    x = d.floats(*plain.WITH_AXES)
    x = biased(d, x) if d.chance(0.5) else x
    if d.chance(0.25):
        gate = d.Sigmoid(d.either_way("Mul", x, near(1.702)) if d.chance(0.6) else x)
        return d.either_way("Mul", x, gate)
    if d.chance(0.2):
        return d.Div(d.Mul(x, d.Clip(d.Add(x, near(3)), min=0.0, max=d.mostly(6.0, 5.0))), near(6))
    if d.chance(0.5):
        gate = d.Erf(d.Div(x, near(2**0.5)) if d.chance(0.7) else d.Mul(x, near(0.5**0.5)))
    else:
        cubic = d.either_way("Add", x, d.either_way("Mul", d.Pow(x, 3), near(0.044715)))
        gate = d.Tanh(d.either_way("Mul", cubic, near(math.sqrt(2 / math.pi))))
    gate, half = d.either_way("Add", gate, near(1)), near(0.5)
    a, b, c = d.pick((x, half, gate), (x, gate, half), (gate, half, x))
    return d.either_way("Mul", d.either_way("Mul", a, b), c)


@pattern
def small_rewrites(d):
    x = d.floats(*plain.WITH_AXES)
    match d.between(0, 8):
        case 0:
            return activation(d, activation(d, x))
        case 1:
            operator, neutral = d.pick(("Add", 0), ("Sub", 0), ("Mul", 1), ("Div", 1))
            return d.Abs(d.either_way(operator, d.Neg(x), d.number(x.dtype, neutral)))
        case 2:
            inverse = d.Div(d.number(x.dtype, 1), d.Add(d.Abs(x), 1.0))
            return d.either_way("Mul", inverse, d.partner(x.dtype, x.shape))
        case 3:
            axis = d.axis(x.rank)
            picks = d.random.sample(range(x.shape[axis]), min(x.shape[axis], 4))
            shape = d.pick((), (1,))
            return [d.Neg(d.Gather(x, d.new(INT64, shape, 1, n), axis=axis)) for n in picks][-1]
        case 4:
            narrow = d.Cast(movement.transpose(d, "Transpose", x), to=int(d.pick(FLOAT16, INT32)))
            return layers.matmul(d, "MatMul", d.Cast(narrow, to=int(x.dtype)))
        case 5:
            same = d.pick(d.Identity, d.Dropout, lambda y: d.Cast(y, to=int(y.dtype)))
            return d.either_way("Mul", d.Div(1.0, same(d.number(x.dtype, 1))), same(x))
        case 6:
            parts = [d.weights(x.dtype, (size,), 0.5) for size in (2, 3, 2)]
            whole, cuts = d.Concat(*parts, axis=0), [0, d.mostly(2, 3), 5, d.pick(7, 2**63 - 1)]
            pieces = [d.Slice(whole, starts=[a], ends=[b], axes=[0]) for a, b in pairwise(cuts)]
            return [d.Add(d.weights(x.dtype, (2, *y.shape), 0), y) for y in pieces][-1]
        case 7:
            rows = d.Reshape(x, [math.prod(x.shape[:-1]), x.shape[-1]])
            y = movement.reshape(d, "Reshape", d.Reshape(d.Relu(rows), [*x.shape]))
            return movement.reshape(d, "Reshape", y)
    y = movement.transpose(d, "Transpose", x)
    operator = d.pick(*sorted(plain.RECIPES))
    y = plain.RECIPES[operator](d, operator)
    return movement.transpose(d, "Transpose", y) if y.rank else y
