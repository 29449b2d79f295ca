"""How to draw ONNX's layers: products, windows, resampling, norms and recurrent layers."""

import numpy as np

from nnconv.converter.graph.datatypes import FLOAT32, INT32, INT64
from tests.differential.onnx_recipes import recipe

IMAGES = (3, 4, 4, 4, 4, 4, 5)


def as_given(x, axis=None):
    """In place of a function that prepares weights, such as by quantizing them along an axis."""
    return x


def factor_shape(d, x):
    """A shape that `x` can be multiplied by."""
    inner, columns = x.shape[-1], d.pick(1, 2, 3, 4, 8, x.shape[-1])
    batch = d.pick((), (), x.shape[:-2], d.shrunk(x.shape[:-2]), (2,) * (x.rank < 3))
    return (inner,) if d.chance(0.2) else (*batch, inner, columns)


@recipe("MatMul")
def matmul(d, operator, x=None, prepare=as_given):
    x = x or d.floats(1, 2, 2, 3, 3, 4)
    shape = factor_shape(d, x)
    return d.MatMul(x, prepare(d.weights(x.dtype, shape, 0.7), len(shape) - 1))


@recipe("Gemm")
def gemm(d, operator, x=None, prepare=as_given):
    x, columns = x or d.floats(2), d.pick(1, 2, 3, 4, 8)
    flip_a, flip_b = d.chance(0.25), d.chance(0.5)
    rows, inner = x.shape[:: -1 if flip_a else 1]
    b = d.weights(x.dtype, (columns, inner) if flip_b else (inner, columns))
    b, c = prepare(b, int(not flip_b)), None
    if d.opset < 11 or d.chance(0.7):
        c = prepare(d.weights(x.dtype, d.pick((columns,), d.shrunk((rows, columns)))), None)
    factors = d.some(alpha=d.pick(0.5, -2.0), beta=d.pick(0.0, 2.0)) if d.chance(0.4) else {}
    return d.Gemm(x, b, c, transA=int(flip_a), transB=int(flip_b), **factors)


def window(d, x, dilates=True):
    """The attributes of a window that fits `x`, and whose padding is less than its size."""
    sizes = x.shape[2:]
    kernel = [min(size + d.chance(0.2), d.pick(1, 2, 3, 3)) for size in sizes]
    options = {"kernel_shape": kernel, **d.some(strides=[d.pick(1, 2, 2, 3) for _ in sizes])}
    if d.chance(0.2):
        return options | {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER")}
    if dilates and d.chance(0.25):
        options["dilations"] = [1 + (2 * k <= n) for k, n in zip(kernel, sizes, strict=True)]
    if any(np.greater(kernel, sizes)):
        return options | {"pads": [k - 1 for k in kernel] * 2}
    if d.chance(0.5):
        return options | {"pads": [d.between(0, k - 1) for k in kernel * 2]}
    return options | d.mostly({}, {"auto_pad": "VALID"})


def filters(d, x):
    """The shape of a convolution's weights, and its attributes."""
    options, channels = window(d, x), x.shape[1]
    group = d.pick(1, 1, 1, channels, d.divisor(channels))
    count = group * (d.pick(1, 2, 3, 4, 8, 16, channels) if group == 1 else d.pick(1, 1, 2))
    shape = count, channels // group, *options["kernel_shape"]
    return shape, options | {"group": group} | d.mostly({}, {"kernel_shape": None})


@recipe("Conv ConvTranspose")
def conv(d, operator, x=None, prepare=as_given):
    x = x or d.image(*IMAGES)
    shape, options = filters(d, x)
    count, axis = shape[0], 0
    if operator == "ConvTranspose":
        shape, axis = (x.shape[1], count // options["group"], *shape[2:]), 1
        if "strides" in options and "auto_pad" not in options:
            options["output_padding"] = [d.between(0, n - 1) for n in options["strides"]]
    weights = prepare(d.weights(x.dtype, shape), axis)
    bias = prepare(d.weights(x.dtype, (count,)), None) if d.chance(0.6) else None
    return d.node(operator, x, weights, bias, **options)


@recipe("AveragePool LpPool MaxPool GlobalAveragePool GlobalLpPool GlobalMaxPool")
def pool(d, operator, x=None):
    x = x or d.image(*IMAGES)
    options = window(d, x, dilates=d.opset >= (10 if operator == "MaxPool" else 19))
    options |= d.some(count_include_pad=1, p=d.pick(1, 2, 3))
    if "auto_pad" not in options and d.chance(0.4):
        options["ceil_mode"] = 1
    count = 2 if operator == "MaxPool" and d.opset > 7 and d.chance(0.1) else 1
    return d.node(operator, x, count=count, **options)


@recipe("Resize")
def resize(d, operator, x=None):
    x = x or d.image(3, 4, 4, 4, 4)
    factors = [d.pick(2, 2, 3, 1, 0.5, 1.5, 0.75, 2.5) for _ in x.shape[2:]]
    factors = [1, 1, *(factors[:1] * len(factors) if d.chance(0.5) else factors)]
    mode = d.pick("nearest", "nearest", "linear", "linear", "cubic")
    if d.opset < 11:
        operator = "Upsample" if d.opset < 10 else operator
        scales = [*map(float, factors)] if d.opset < 9 else d.const(factors, FLOAT32)
        return d.node(operator, x, scales=scales, mode=mode)
    coordinates = d.pick(
        *(None, "asymmetric", "asymmetric", "align_corners", "pytorch_half_pixel"),
        "tf_crop_and_resize",
        "half_pixel_symmetric" if d.opset >= 19 else None,
        "tf_half_pixel_for_nn" if d.opset < 13 and mode == "nearest" else None,
    )
    options = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        options |= d.some(nearest_mode=d.pick("floor", "floor", "ceil", "round_prefer_ceil"))
    else:
        options |= d.some(antialias=d.pick(0, 1))
    if mode == "cubic":
        options |= d.some(cubic_coeff_a=-0.5, exclude_outside=1)
    axes = range(x.rank)
    if d.opset >= 18 and d.chance(0.25):
        axes = options["axes"] = d.random.sample(range(2, x.rank), x.rank - 2)
    roi = nothing = d.const([], FLOAT32) if d.opset < 13 else None
    if coordinates == "tf_crop_and_resize":
        starts = [d.pick(0, 0.21, -0.23) * (axis > 1) for axis in axes]
        roi = d.const(starts + [d.pick(1, 0.83, 1.27) if n > 1 else 1 for n in axes], FLOAT32)
        options |= d.some(extrapolation_value=2.0)
    elif d.chance(0.5):
        return d.Resize(x, roi, d.const([factors[n] for n in axes], FLOAT32), **options)
    if "axes" in options:
        options |= d.some(keep_aspect_ratio_policy=d.pick("not_larger", "not_smaller"))
    sizes = [max(1, int(x.shape[axis] * factors[axis])) for axis in axes]
    return d.Resize(x, roi, nothing, sizes, **options)


@recipe("RoiAlign")
def roi_align(d, operator):
    x, count = d.image(4), d.between(1, 3)
    corners = np.sort(d.numbers.uniform(0, x.shape[:1:-1], (count, 2, 2)), axis=1)
    batches = d.new(INT64, (count,), 0.5, d.numbers.integers(0, x.shape[0], count))
    options = d.some(
        mode=d.pick("avg", "avg", "max"),
        output_height=d.between(1, 3),
        output_width=d.between(1, 3),
        sampling_ratio=d.between(0, 2),
        spatial_scale=d.pick(0.5, 1.0),
        coordinate_transformation_mode=d.pick("half_pixel", "output_half_pixel"),
    )
    return d.RoiAlign(x, d.new(x.dtype, (count, 4), 0.5, corners), batches, **options)


@recipe("GridSample")
def grid_sample(d, operator):
    x = d.image(4)
    shape = x.shape[0], d.between(1, 3), d.between(1, 3), 2
    grid = d.new(x.dtype, shape, 0.3, d.numbers.uniform(-1.3, 1.3, shape))
    options = d.some(
        mode=d.pick("nearest", "cubic" if d.opset >= 20 else "bicubic"),
        padding_mode=d.pick("border", "reflection"),
        align_corners=1,
    )
    return d.GridSample(x, grid, **options)


@recipe("BatchNormalization InstanceNormalization GroupNormalization")
def channel_norm(d, operator, x=None):
    x = x or d.image(*IMAGES)
    shape = x.shape[1:2]
    operands = [d.weights(x.dtype, shape), d.weights(x.dtype, shape)]
    if operator == "BatchNormalization":
        operands += [d.weights(x.dtype, shape), d.positive(x.dtype, shape)]
    options = d.some(epsilon=d.pick(1e-3, 0.1))
    return d.node(operator, x, *operands, num_groups=d.divisor(shape[0]), **options)


@recipe("LRN")
def local_norm(d, operator):
    return d.LRN(d.image(4), size=d.pick(1, 3, 5), **d.some(alpha=0.1, beta=0.5, bias=2.0))


@recipe("LayerNormalization RMSNormalization")
def layer_norm(d, operator, x=None):
    x = x or d.floats(1, 2, 3, 3, 3, 4)
    axis = d.pick(-1, -1, d.axis(x.rank))
    shapes = x.shape[axis:], x.shape[axis:], x.shape[-1:], d.shrunk(x.shape[axis:])
    operands = [d.weights(x.dtype, d.pick(*shapes))]
    if operator == "LayerNormalization" and d.chance(0.7):
        operands.append(d.weights(x.dtype, d.mostly(operands[0].shape, *shapes)))
    count = d.mostly(1, 2, 3) if operator == "LayerNormalization" else 1
    options = d.some(epsilon=d.pick(1e-3, 0.1))
    return d.node(operator, x, *operands, axis=axis, count=count, **options)


@recipe("GRU LSTM RNN")
def recurrent(d, operator):
    x, hidden = d.floats(3), d.between(1, 4)
    steps, batch, width = x.shape
    direction = d.pick(None, "reverse", "bidirectional")
    ways, rows = 1 + (direction == "bidirectional"), hidden * {"RNN": 1, "GRU": 3}.get(operator, 4)
    activations = {
        "RNN": [d.pick("Relu", "Sigmoid")],
        "GRU": ["Sigmoid", d.pick("Relu", "Tanh")],
        "LSTM": ["Sigmoid", d.pick("Relu", "Tanh"), "Tanh"],
    }[operator]
    options = d.some(
        B=d.weights(x.dtype, (ways, 2 * rows)),
        initial_h=d.weights(x.dtype, (ways, batch, hidden), 0.3),
        initial_c=d.weights(x.dtype, (ways, batch, hidden), 0.3),
        linear_before_reset=1,
    )
    lengths = d.new(INT32, (batch,), 0.3, d.numbers.integers(1, steps + 1, batch))
    rare = {
        "sequence_lens": lengths,
        "P": d.weights(x.dtype, (ways, 3 * hidden)),
        "activations": activations * ways,
        "clip": 0.7,
    }
    options |= {name: value for name, value in rare.items() if d.chance(0.2)}
    weights = [d.weights(x.dtype, (ways, rows, size), 0.97) for size in (width, hidden)]
    count = d.between(1, 2 + (operator == "LSTM"))
    return d.node(
        operator, x, *weights, hidden_size=hidden, direction=direction, count=count, **options
    )


@recipe("Attention")
def attention(d, operator):
    query, length = d.floats(4), d.between(1, 4)
    batch, heads, steps, width = query.shape
    shape = batch, d.divisor(heads), length, width
    options = d.some(
        scale=0.5, is_causal=d.pick(0, 1), attn_mask=d.like(query.dtype, (steps, length))
    )
    return d.Attention(query, *(d.weights(query.dtype, shape, 0) for _ in "kv"), **options)
