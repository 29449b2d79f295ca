"""resample2d."""

from fractions import Fraction
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, Operator, Options, Value, require
from nnconv.plugins.operators._checks import check_axes

_Scale = Annotated[float, Meta(gt=0, le=float(np.finfo(np.float32).max))]
_LARGEST_INDEX_TABLE = 2**16


class Resample(Options):
    mode: Literal["nearest-neighbor", "linear"] = "nearest-neighbor"
    scales: tuple[_Scale, _Scale] = (1.0, 1.0)
    sizes: api.Dims | None = None
    axes: tuple[api.Unsigned, api.Unsigned] = (2, 3)


def infer_resample(o: Resample, input: Desc) -> Desc:
    check_axes(o.axes, input)
    require(o.sizes is None or len(o.sizes) == 2, "sizes must hold one size for each of two axes")
    shape = list(input.shape)
    for i, axis in enumerate(o.axes):
        shape[axis] = o.sizes[i] if o.sizes else _scaled(shape[axis], o.scales[i])
    return input.with_shape(shape)


def _scaled(size: api.Dim, scale: float) -> api.Dim:
    """floor(size * scale). A scale is a float32, and the one nearest to 0.7 stands for 7/10."""
    single = np.float32(scale)
    exact = Fraction(float(single))
    simple = exact.limit_denominator(4096)
    ratio = simple if np.float32(float(simple)) == single else exact
    return size * ratio.numerator // ratio.denominator


def lower_resample(op: Emitter, o: Resample, x: Value) -> Value:
    source = Desc(op.dtype(x), op.shape(x))
    result = infer_resample(o, source)
    if result == source:
        return x
    changes = {axis: (source.shape[axis], result.shape[axis]) for axis in sorted(o.axes)}
    if o.mode == "nearest-neighbor" and not all(_rounds_safely(*c) for c in changes.values()):
        for axis, (old, new) in changes.items():
            x = x if old == new else op.Gather(x, _nearest_indices(op, old, new), axis=axis)
        return x
    # Runtimes resize the last two axes of an image, and few do more.
    order = [axis for axis in range(4) if axis not in changes] + [*changes]
    wanted = tuple(result.shape[axis] for axis in order)
    x = op.transpose(x, order)
    if o.mode == "nearest-neighbor":
        y = _resize(op, x, wanted, "nearest")
    elif source.dtype in api.FLOATS:
        y = _resize(op, x, wanted, "linear")
    else:
        y = op.cast(op.Round(_resize(op, op.cast(x, api.FLOAT32), wanted, "linear")), source.dtype)
    return op.transpose(y, np.argsort(order))


def _resize(op: Emitter, x: Value, shape: tuple[api.Dim, ...], mode: str) -> Value:
    """Resize's defaults, half_pixel and round_prefer_floor, are WebNN's rules."""
    factors = list(map(_whole_factor, op.shape(x), shape, strict=False))
    if all(factors):
        y = op.Resize(x, None, op.const(factors, api.FLOAT32), mode=mode)
    else:
        y = op.Resize(x, None, None, op.sizes(shape), mode=mode)
    return op.describe(y, Desc(op.dtype(x), shape))


def _whole_factor(old: api.Dim, new: api.Dim) -> int | None:
    factor = new // old
    return factor if isinstance(factor, int) and factor * old == new else None


def _rounds_safely(old: api.Dim, new: api.Dim) -> bool:
    """Whether Resize, which computes coordinates in float32, is sure to pick the right pixels."""
    if _whole_factor(old, new):
        return True
    if not isinstance(old, int) or not isinstance(new, int):
        return False
    step = Fraction(old, new)
    if step.denominator == 1 and step.numerator.bit_count() == 1:
        return True
    # With an odd numerator there is no tie, and none nearer than 1 / (2 * denominator).
    return step.numerator % 2 == 1 and old * step.denominator < 2**20


def _nearest_indices(op: Emitter, old: api.Dim, new: api.Dim) -> Value:
    """((2i + 1) * old - 1) // (2 * new) for each place i: the spec's rule, in integers."""
    if isinstance(old, int) and isinstance(new, int) and new <= _LARGEST_INDEX_TABLE:
        return op.const(np.arange(old - 1, 2 * old * new, 2 * old) // (2 * new), api.INT64)
    places = op.Range(op.const(0, api.INT64), op.Squeeze(op.sizes([new])), op.const(1, api.INT64))
    op.describe(places, Desc(api.INT64, (new,)))
    scaled = op.Add(op.Mul(places, op.sizes([2 * old])), op.sizes([old - 1]))
    return op.Div(scaled, op.sizes([2 * new]))


def resample(o: Resample, x: Array) -> Array:
    y = x
    for i, axis in enumerate(o.axes):
        old = x.shape[axis]
        new = int(str(o.sizes[i] if o.sizes else _scaled(old, o.scales[i])))
        if new == old:
            continue
        # Dividing last keeps a tie exact.
        places = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        if o.mode == "nearest-neighbor":
            y = y.take(np.ceil(places - 0.5).astype(int), axis)
        else:
            low, high = (y.take(f(places).astype(int), axis) for f in (np.floor, np.ceil))
            weights = (places % 1).reshape(-1, *[1] * (3 - axis))
            y = low * (1 - weights) + high * weights
    return y if x.dtype.kind == "f" else np.rint(y)


def resample_budget(o: Resample, input: Desc) -> int:
    if o.mode == "nearest-neighbor":
        return 0
    # The spec does not say how an integer result is rounded.
    return 84 if input.dtype == api.FLOAT32 else 10 if input.dtype in api.FLOATS else 1


OPERATORS = [
    Operator(
        "resample2d",
        Resample,
        infer_resample,
        lower_resample,
        resample,
        types=(*api.FLOATS, api.INT8, api.UINT8),
        ranks={"input": 4},
        budget=resample_budget,
    )
]
