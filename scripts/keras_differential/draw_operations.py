"""Random operations on symbolic tensors, which Keras records as layers."""

import numpy as np
import tensorflow as tf

APPLICATIONS = ("resnet50", "vgg16", "densenet", "mobilenet_v2", "inception_v3", "xception")
NARROW = ("int8", "uint8", "uint16")


def operation(draw, x, other):
    """An operation on `x`. `other` gives a second tensor of the same shape."""
    rank = len(x.shape)
    axis = draw.pick(-1, draw.size(1, rank - 1))
    constant = draw.pick(2, 0.5, draw.array(x.shape[-1]), draw.array(*[1] * rank))
    own = _of_keras_3 if draw.is_keras3 else _of_tensorflow
    families = _of_python(draw, x, other, constant), own(draw, x, other, constant, axis)
    return draw.pick(*families[draw.chance(0.7)])()


def _index(draw, x):
    parts = [slice(None), slice(1, None), slice(None, -1), slice(None, None, 2), 0, -1]
    parts += [slice(None, None, -1), slice(0, 2), None]
    if draw.chance(0.4):
        return (..., draw.pick(*parts))
    return (slice(None), *(draw.pick(*parts) for _ in range(draw.size(1, len(x.shape) - 1))))


def _of_python(draw, x, other, constant):
    application = getattr(draw.keras.applications, draw.pick(*APPLICATIONS))
    return [
        lambda: x + draw.pick(constant, other()),
        lambda: x * draw.pick(constant, other()),
        lambda: (x - constant) / constant,
        lambda: draw.pick(1, 0.5) - x,
        lambda: 2 / (abs(x) + 1),
        lambda: -(x**2),
        lambda: x % 0.7 + x // 0.7,
        lambda: x @ draw.array(x.shape[-1], 3),
        lambda: x[_index(draw, x)],
        lambda: x[_index(draw, x)],
        lambda: application.preprocess_input(x * 100) / 100,
    ]


def _named(draw, module, names):
    return getattr(module, draw.pick(*names.split()))


def _of_keras_3(draw, x, other, constant, axis):
    ops, rank, keep = draw.keras.ops, len(x.shape), draw.chance()
    axes, order = draw.pick(axis, tuple(range(1, rank))), [0, *range(rank - 1, 0, -1)]
    unary = """abs arctan ceil cos erf exp expm1 floor negative round sign sin square stop_gradient
        tanh elu gelu hard_sigmoid hard_silu leaky_relu log_sigmoid relu relu6 selu sigmoid silu
        softplus softsign ones_like zeros_like"""
    binary = "add subtract multiply maximum minimum"
    comparisons = "greater greater_equal less less_equal equal not_equal"
    reductions = "sum mean max min prod std var amax logsumexp"
    widths = [(0, 0), *(draw.sizes(2, 0, 1) for _ in range(rank - 1))]
    return [
        lambda: _named(draw, ops, unary)(x),
        lambda: _named(draw, ops, unary)(x),
        lambda: _named(draw, ops, "sqrt rsqrt log log1p log2 reciprocal")(ops.abs(x) + 0.5),
        lambda: _named(draw, ops, binary)(x, draw.pick(constant, other())),
        lambda: _named(draw, ops, binary)(x, ops.mean(x, 1, keepdims=keep)),
        lambda: _named(draw, ops, "divide power divide_no_nan")(ops.abs(x) + 0.1, constant),
        lambda: ops.cast(_named(draw, ops, comparisons)(x, 0.1), "float32"),
        lambda: ops.where(ops.logical_and(x > 0, ops.logical_not(x > 1)), x, constant),
        lambda: ops.cast(ops.cast(x * 3, draw.pick("int32", "int64", "bool")), "float32"),
        lambda: _named(draw, ops, reductions)(x, axis=axes, keepdims=keep),
        lambda: _named(draw, ops, reductions)(x, axis=axes, keepdims=keep),
        lambda: ops.average(x, axis, draw.pick(None, draw.array(x.shape[axis]))),
        lambda: ops.cast(_named(draw, ops, "argmax argmin")(x, axis, keepdims=keep), "float32"),
        lambda: _named(draw, ops, "softmax log_softmax cumsum flip normalize")(x, axis),
        lambda: ops.norm(x, axis=axis, keepdims=keep),
        lambda: ops.clip(x, -0.3, 0.6),
        lambda: draw.keras.activations.relu(x, 0.1, draw.pick(None, 1.0), draw.pick(0.0, 0.2)),
        lambda: ops.reshape(x, (-1, int(np.prod(x.shape[1:])))),
        lambda: draw.pick(ops.transpose(x, order), ops.swapaxes(x, 1, -1), ops.moveaxis(x, 1, -1)),
        lambda: ops.squeeze(ops.expand_dims(x, axis), axis),
        lambda: _named(draw, ops, "concatenate stack")([x, other()], axis),
        lambda: draw.pick(*ops.split(x, draw.pick(2, [1]), axis), *ops.unstack(x, axis=axis)),
        lambda: ops.pad(x, widths, draw.pick("constant", "reflect", "symmetric")),
        lambda: draw.pick(ops.tile(x, [1] * (rank - 1) + [2]), ops.repeat(x, 2, axis)),
        lambda: draw.pick(ops.take(x, np.int32([1, 0]), axis), ops.roll(x, 1, axis)),
        lambda: ops.matmul(x, ops.swapaxes(other(), -1, -2)),
        lambda: ops.dot(x, draw.array(x.shape[-1], 2)),
        lambda: ops.einsum("...a,...b->...ab", x, other()),
        lambda: ops.image.resize(x, draw.sizes(2, 2, 8), draw.pick("bilinear", "nearest")),
        lambda: _named(draw, ops, "max_pool average_pool")(x, 2, draw.size(1, 2), "same"),
        lambda: ops.top_k(x, 2)[0],
        lambda: draw.pick(*ops.moments(x, [axis], keep), ops.hstack([x, other()])),
        lambda: ops.take_along_axis(other(), ops.argmax(x, axis, keepdims=True), axis),
        lambda: _named(draw, ops, "tril triu")(x[:, None], draw.size(-1, 1)),
        lambda: ops.one_hot(ops.argmax(x, axis), x.shape[axis]),
        lambda: ops.tensordot(x, draw.array(x.shape[axis], 2), [[axis], [0]]),
        lambda: draw.pick(ops.image.rgb_to_grayscale, ops.glu, ops.rms_normalization)(x),
        lambda: ops.slice(x, [0] * (rank - 1) + [1], [-1] * (rank - 1) + [1]),
        lambda: draw.pick(ops.cumprod(x, axis), ops.diff(x, 1, axis), ops.append(x, other(), axis)),
        lambda: draw.pick(ops.trunc(x * 3), ops.logaddexp(x, other()), ops.nan_to_num(ops.log(x))),
        lambda: ops.cast(ops.count_nonzero(x > 0, axis), "float32"),
        lambda: ops.cast(ops.cast(ops.cast(x * 200, "int32"), draw.pick(*NARROW)), "float32"),
    ]


def _of_tensorflow(draw, x, other, constant, axis):
    rank, keep = len(x.shape), draw.chance()
    axes, order = draw.pick(axis, [*range(1, rank)]), [0, *range(rank - 1, 0, -1)]
    unary = """abs atan ceil cos erf exp expm1 floor negative round sign sin square tanh sigmoid
        softplus log_sigmoid"""
    activations = "elu gelu leaky_relu relu relu6 selu silu softsign softmax log_softmax"
    binary = "add subtract multiply maximum minimum squared_difference"
    comparisons = "greater greater_equal less less_equal equal not_equal"
    reduction = "reduce_" + draw.pick("sum", "mean", "max", "min", "prod", "std", "logsumexp")
    widths = [(0, 0), *(draw.sizes(2, 0, 1) for _ in range(rank - 1))]
    return [
        lambda: _named(draw, tf.math, unary)(x),
        lambda: _named(draw, tf.nn, activations)(x),
        lambda: _named(draw, tf, "identity stop_gradient ones_like zeros_like")(x),
        lambda: _named(draw, tf.math, "sqrt rsqrt log log1p reciprocal")(tf.abs(x) + 0.5),
        lambda: _named(draw, tf.math, binary)(x, draw.pick(constant, other())),
        lambda: _named(draw, tf.math, binary)(draw.array(x.shape[-1]), x),
        lambda: _named(draw, tf.math, "divide pow divide_no_nan")(tf.abs(x) + 0.1, constant),
        lambda: tf.cast(_named(draw, tf.math, comparisons)(x, 0.1), tf.float32),
        lambda: tf.where((x > 0) & ~(x > 1), x, constant),
        lambda: tf.cast(tf.cast(x * 3, draw.pick(tf.int32, tf.int64, tf.bool)), "float32"),
        lambda: getattr(tf.math, reduction)(x, axis=axes, keepdims=keep),
        lambda: getattr(tf.math, reduction)(x, axes, keep),
        lambda: tf.cast(_named(draw, tf, "argmax argmin")(x, axis), tf.float32),
        lambda: _named(draw, tf.math, "softmax cumsum l2_normalize")(x, axis),
        lambda: tf.norm(x, axis=axis, keepdims=keep),
        lambda: tf.clip_by_value(x, -0.3, 0.6),
        lambda: draw.keras.activations.relu(x, 0.1, draw.pick(None, 1.0)),
        lambda: _named(draw, draw.keras.backend, "sum mean max")(x, axis, keep),
        lambda: tf.reshape(x, draw.pick([tf.shape(x)[0], -1], [-1, int(np.prod(x.shape[1:]))])),
        lambda: draw.pick(tf.transpose(x, order), tf.reverse(x, [axis])),
        lambda: tf.squeeze(tf.expand_dims(x, axis), axis),
        lambda: _named(draw, tf, "concat stack")([x, other()], axis),
        lambda: draw.pick(*tf.split(x, draw.pick(2, [1, -1]), axis), *tf.unstack(x, axis=axis)),
        lambda: tf.pad(x, widths, draw.pick("CONSTANT", "REFLECT", "SYMMETRIC")),
        lambda: draw.pick(tf.tile(x, [1] * (rank - 1) + [2]), tf.repeat(x, 2, axis)),
        lambda: draw.pick(tf.gather(x, [1, 0], axis=axis), tf.roll(x, 1, axis)),
        lambda: tf.matmul(x, other(), transpose_b=True),
        lambda: tf.add_n([x, other()]),
        lambda: tf.image.resize(x, draw.sizes(2, 2, 8), draw.pick("bilinear", "nearest")),
        lambda: tf.nn.depth_to_space(tf.nn.space_to_depth(x, 2) * 2, 2),
        lambda: tf.math.top_k(x, 2)[0],
        lambda: draw.pick(*tf.nn.moments(x, [axis], keepdims=keep)),
        lambda: tf.one_hot(tf.argmax(x, axis), x.shape[axis]),
        lambda: tf.tensordot(x, draw.array(x.shape[axis], 2), [[axis], [0]]),
        lambda: tf.image.rgb_to_grayscale(x),
        lambda: tf.slice(x, [0] * (rank - 1) + [1], [-1] * (rank - 1) + [1]),
        lambda: tf.strided_slice(x, [0, 1], [2, 5], [1, 2]),
        lambda: draw.pick(tf.math.cumprod, tf.math.reduce_euclidean_norm)(x, axis),
        lambda: tf.cast(tf.math.count_nonzero(x > 0, axis), tf.float32),
        lambda: tf.cast(tf.reduce_mean(tf.cast(x * 9, tf.int32), axis), tf.float32),
        lambda: tf.cast(tf.cast(tf.cast(x * 200, tf.int32), draw.pick(*NARROW)), tf.float32),
        lambda: x + draw.pick(tf.ones(tf.shape(x)), tf.range(tf.shape(x)[-1], dtype=tf.float32)),
        lambda: _named(draw, tf.nn, "max_pool2d avg_pool2d")(x, 2, draw.size(1, 2), "SAME"),
        lambda: _named(draw, tf.image, "flip_left_right flip_up_down grayscale_to_rgb")(x),
    ]
