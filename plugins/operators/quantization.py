"""Linear quantization: per tensor, per axis, in blocks along one axis, or along several."""

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, InputError, Operator, Options, Value
from nnconv.plugins.operators._checks import check_same_type, resized
from nnconv.plugins.operators._numbers import integer_range

NARROW = (api.INT8, api.UINT8, *api.NIBBLES)
QUANTIZED = (*NARROW, api.INT32, api.UINT32)


def _aligned(shape: api.Shape, rank: int) -> api.Shape:
    """Older files leave out the scale's leading axes."""
    return (1,) * (rank - len(shape)) + shape


def _check_blocks(input: Desc, scale: Desc, zero_point: Desc) -> None:
    if api.shapes_differ(scale.shape, zero_point.shape):
        raise InputError(f"scale is {scale}, but zeroPoint is {zero_point}: the shapes must match")
    if scale.rank > input.rank or any(
        isinstance(dim, int) and isinstance(count, int) and dim % count
        for dim, count in zip(input.shape, _aligned(scale.shape, input.rank), strict=True)
    ):
        cause = (
            f"a scale of shape {api.shape_text(scale.shape)} does not divide {input} into blocks"
        )
        raise InputError(cause, "each of its sizes must divide the input's size on that axis")


def infer_quantize(o: Options, input: Desc, scale: Desc, zero_point: Desc) -> Desc:
    check_same_type(input=input, scale=scale)
    _check_blocks(input, scale, zero_point)
    return input.with_dtype(zero_point.dtype)


def infer_dequantize(o: Options, input: Desc, scale: Desc, zero_point: Desc) -> Desc:
    check_same_type(input=input, zeroPoint=zero_point)
    _check_blocks(input, scale, zero_point)
    return input.with_dtype(scale.dtype)


def _reshape(op: Emitter, x: Value, shape: api.Shape) -> Value:
    """Constants stay constants, which is how runtimes recognise a quantized operator."""
    data = api.constant_of(x)
    sizes = tuple(dim for dim in shape if isinstance(dim, int))
    if data is None or data.shape == shape or sizes != shape:
        return op.reshape(x, shape)
    return op.const(data.reshape(sizes))


def _stretch(op: Emitter, x: Value, shape: api.Shape) -> Value:
    """A scale or zero point, with each element repeated until it has the given shape."""
    counts = _aligned(op.shape(x), len(shape))
    x = _reshape(op, x, counts)
    for axis, (count, dim) in enumerate(zip(counts, shape, strict=True)):
        if count != dim:
            before, after = shape[:axis], counts[axis + 1 :]
            column = op.reshape(x, (*before, count, 1, *after))
            blocks = op.Expand(column, op.sizes((dim // count, *(1 for _ in after))))
            x = op.reshape(blocks, (*before, dim, *after))
    return x


def _stretch_any_type(op: Emitter, x: Value, shape: api.Shape) -> Value:
    if _aligned(op.shape(x), len(shape)) == shape:
        return _reshape(op, x, shape)
    if x.dtype not in api.NIBBLES:
        return _stretch(op, x, shape)
    return op.cast(_stretch(op, op.cast(x, api.INT8), shape), op.dtype(x))


def _native(op: Emitter, op_type: str, x: Value, *parameters: Value) -> Value:
    """QuantizeLinear or DequantizeLinear, at the coarsest granularity that holds the scale."""
    shape = op.shape(x)
    counts = _aligned(op.shape(parameters[0]), len(shape))
    varying = [axis for axis, count in enumerate(counts) if count != 1]
    if not varying:
        return op.emit(op_type, x, *(_reshape(op, p, ()) for p in parameters))
    if len(varying) == 1 and counts[axis := varying[0]] == shape[axis]:
        return op.emit(
            op_type, x, *(_reshape(op, p, (shape[axis],)) for p in parameters), axis=axis
        )

    # ONNX has blocks along one axis only. Keep the longest, and write out the others.
    sizes = [dim // count for dim, count in zip(shape, counts, strict=True)]
    fixed = {axis: size for axis, size in enumerate(sizes) if isinstance(size, int)}
    axis = max(fixed, key=fixed.__getitem__, default=0)
    wanted = resized(shape, axis, counts[axis]) if fixed else shape
    stretched = (_stretch_any_type(op, p, wanted) for p in parameters)
    return op.emit(op_type, x, *stretched, axis=axis, block_size=fixed.get(axis, 1))


def _broadcastable(op: Emitter, parameter: Value, x: Value) -> Value:
    shape = op.shape(x)
    counts = _aligned(op.shape(parameter), len(shape))
    wanted = tuple(1 if n == 1 else dim for n, dim in zip(counts, shape, strict=True))
    return parameter if wanted == counts else _stretch(op, parameter, wanted)


def lower_quantize(op: Emitter, o: Options, x: Value, scale: Value, zero_point: Value) -> Value:
    dtype = op.dtype(zero_point)
    if dtype in NARROW:
        return _native(op, "QuantizeLinear", x, scale, zero_point)
    # QuantizeLinear has no 32-bit result.
    scale, zero_point = (
        _broadcastable(op, op.cast(p, api.FLOAT32), x) for p in (scale, zero_point)
    )
    level = op.Add(op.Round(op.Div(op.cast(x, api.FLOAT32), scale)), zero_point)
    lowest, highest = integer_range(dtype.numpy())
    # As a float, the highest integer rounds up and out of range.
    below = float(np.nextafter(np.float32(highest), np.float32(0)))
    inside = op.cast(op.Clip(level, float(lowest), below), dtype)
    return op.Where(op.Greater(level, below), op.const(highest, dtype), inside)


def lower_dequantize(op: Emitter, o: Options, x: Value, scale: Value, zero_point: Value) -> Value:
    zeros = api.constant_of(zero_point)
    if x.dtype in NARROW or (x.dtype == api.INT32 and zeros is not None and not zeros.any()):
        return _native(op, "DequantizeLinear", x, scale, zero_point)
    # DequantizeLinear lacks uint32, and zero points for int32. The difference needs 33 bits, and
    # accelerators have no int64, so its size and its sign are found apart.
    zero_point = _broadcastable(op, zero_point, x)
    gap = op.cast(
        op.cast(op.Sub(op.Max(x, zero_point), op.Min(x, zero_point)), api.UINT32), api.FLOAT32
    )
    level = op.Where(op.Less(x, zero_point), op.Neg(gap), gap)
    result = op.Mul(level, _broadcastable(op, op.cast(scale, api.FLOAT32), x))
    return op.cast(result, op.dtype(scale))


def _per_element(parameter: Array, x: Array) -> Array:
    result = parameter.astype(np.float64).reshape(
        (1,) * (x.ndim - parameter.ndim) + parameter.shape
    )
    for axis, size in enumerate(x.shape):
        if result.shape[axis] > 1:
            result = result.repeat(size // result.shape[axis], axis)
    return result


def evaluate_quantize(o: Options, x: Array, scale: Array, zero_point: Array) -> Array:
    level = np.rint(x / _per_element(scale, x)) + _per_element(zero_point, x)
    return np.clip(level, *integer_range(zero_point.dtype)).astype(np.int64)


def evaluate_dequantize(o: Options, x: Array, scale: Array, zero_point: Array) -> Array:
    return (x.astype(np.float64) - _per_element(zero_point, x)) * _per_element(scale, x)


OPERATORS = [
    Operator(
        "quantizeLinear",
        Options,
        infer_quantize,
        lower_quantize,
        evaluate_quantize,
        types={"input": api.FLOATS, "scale": api.FLOATS, "zeroPoint": QUANTIZED},
        budget=1,
    ),
    Operator(
        "dequantizeLinear",
        Options,
        infer_dequantize,
        lower_dequantize,
        evaluate_dequantize,
        types={"input": QUANTIZED, "scale": api.FLOATS, "zeroPoint": QUANTIZED},
        budget=1,
    ),
]
