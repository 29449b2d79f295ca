"""Operators that cut, mirror, border or mask a tensor."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Array, Desc, Emitter, InputError, Options, Value
from nnconv.plugins.operators._checks import axes_or_all, check_axes, check_one_per_axis, same
from nnconv.plugins.operators._lowering import in_bytes
from nnconv.plugins.operators._numbers import Number, cast_number
from nnconv.plugins.operators.movement import moving

# What Slice takes for "to the end" and, with a negative step, "to the beginning".
_END, _BEGINNING = 2**63 - 1, -(2**63)


def _exceeds(a: api.Dim, b: api.Dim) -> bool:
    """Whether `a` is known to be greater than `b`."""
    excess = a - b
    return isinstance(excess, int) and excess > 0


class Slice(Options):
    starts: api.Dims
    sizes: api.Dims
    strides: tuple[api.Unsigned, ...] | None = None

    @property
    def steps(self) -> tuple[int, ...]:
        return (1,) * len(self.sizes) if self.strides is None else self.strides


def infer_slice(o: Slice, input: Desc) -> Desc:
    check_one_per_axis(input, starts=o.starts, sizes=o.sizes, strides=o.steps)
    for name, values in (("sizes", o.sizes), ("strides", o.steps)):
        if 0 in values:
            raise InputError(f"{name} {api.shape_text(values)} has a 0")
    for axis, (start, size) in enumerate(zip(o.starts, o.sizes, strict=True)):
        if _exceeds(start + size, input.shape[axis]):
            raise InputError(f"{size} elements from {start} do not fit axis {axis} of {input}")
    return input.with_shape(
        (n + step - 1) // step for n, step in zip(o.sizes, o.steps, strict=True)
    )


def lower_slice(op: Emitter, o: Slice, x: Value) -> Value:
    cuts = [
        (_position(start, dim), _position(start + size, dim), axis, step)
        for axis, (dim, start, size, step) in enumerate(
            zip(op.shape(x), o.starts, o.sizes, o.steps, strict=True)
        )
        if (start, size, step) != (0, dim, 1)
    ]
    if not cuts:
        return x
    starts, ends, axes, steps = zip(*cuts, strict=True)
    return op.Slice(
        x, op.sizes(starts), op.sizes(ends), op.sizes(axes), steps if max(steps) > 1 else None
    )


def _position(index: api.Dim, dim: api.Dim) -> api.Dim:
    """An index that is a fixed distance from a named end is a constant too."""
    from_end = index - dim
    return index if isinstance(index, int) or not isinstance(from_end, int) else from_end or _END


def evaluate_slice(o: Slice, x: Array) -> Array:
    cuts = zip(o.starts, o.sizes, o.steps, strict=True)
    return x[tuple(slice(start, start + size, step) for start, size, step in cuts)]


class Reverse(Options):
    axes: tuple[api.Unsigned, ...] | None = None


def infer_reverse(o: Reverse, input: Desc) -> Desc:
    check_axes(o.axes or (), input)
    return input


def lower_reverse(op: Emitter, o: Reverse, x: Value) -> Value:
    shape = op.shape(x)
    axes = [axis for axis in axes_or_all(o.axes, len(shape)) if shape[axis] != 1]
    backwards = [-1] * len(axes)
    return op.Slice(x, backwards, [_BEGINNING] * len(axes), axes, backwards) if axes else x


def evaluate_reverse(o: Reverse, x: Array) -> Array:
    return np.flip(x, o.axes)


class Pad(Options):
    beginning_padding: api.Dims
    ending_padding: api.Dims
    mode: Literal["constant", "edge", "reflection", "symmetric"] = "constant"
    value: Number = 0

    @property
    def widths(self) -> list[tuple[Any, Any]]:
        return list(zip(self.beginning_padding, self.ending_padding, strict=True))


def infer_pad(o: Pad, input: Desc) -> Desc:
    check_one_per_axis(input, beginningPadding=o.beginning_padding, endingPadding=o.ending_padding)
    for axis, widths in enumerate(o.widths if o.mode in ("reflection", "symmetric") else ()):
        most = input.shape[axis] - int(o.mode == "reflection")
        if any(_exceeds(width, most) for width in widths):
            cause = f"{o.mode} padding of axis {axis} of {input} can be at most {most}"
            raise InputError(f"{cause}, not {api.shape_text(widths)}")
    return input.with_shape(
        dim + sum(pair) for dim, pair in zip(input.shape, o.widths, strict=True)
    )


def lower_pad(op: Emitter, o: Pad, x: Value) -> Value:
    # The value saturates to the input's own range, before a 4-bit input is widened.
    value = cast_number(o.value, op.dtype(x).numpy()).item()
    return in_bytes(_lower_pad)(op, msgspec.structs.replace(o, value=value), x)


def _lower_pad(op: Emitter, o: Pad, x: Value) -> Value:
    pads = (*o.beginning_padding, *o.ending_padding)
    if all(width == 0 for width in pads):
        return x
    if o.mode == "symmetric":
        for axis, widths in enumerate(o.widths):
            x = _mirror(op, x, axis, *(api.known(width, "symmetric padding") for width in widths))
        return x
    if o.mode == "constant":
        return op.Pad(x, op.sizes(pads), o.value or None)
    return op.Pad(x, op.sizes(pads), mode="reflect" if o.mode == "reflection" else "edge")


def _mirror(op: Emitter, x: Value, axis: int, before: int, after: int) -> Value:
    """Symmetric padding, which ONNX lacks: reversed slices on either side."""
    parts = [x]
    if before:
        parts.insert(0, op.Slice(x, [before - 1], [_BEGINNING], [axis], [-1]))
    if after:
        end = _BEGINNING if after == op.shape(x)[axis] else -after - 1
        parts.append(op.Slice(x, [-1], [end], [axis], [-1]))
    return op.concat(parts, axis)


def evaluate_pad(o: Pad, x: Array) -> Array:
    if not x.ndim:
        return x
    if o.mode == "constant":
        padded = np.full(np.add(x.shape, np.sum(o.widths, 1)), cast_number(o.value, x.dtype))
        padded[tuple(slice(a, a + n) for (a, _), n in zip(o.widths, x.shape, strict=True))] = x
        return padded
    return np.pad(x, o.widths, "reflect" if o.mode == "reflection" else o.mode)


class Triangular(Options):
    upper: bool = True
    diagonal: Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)] = 0


def lower_triangular(op: Emitter, o: Triangular, x: Value) -> Value:
    # Every diagonal beyond the matrix means the same, and a far one overflows 32-bit kernels.
    reach = max(dim if isinstance(dim, int) else 2**30 for dim in op.shape(x)[-2:])
    return op.Trilu(x, min(max(o.diagonal, -reach), reach) or None, upper=o.upper)


def evaluate_triangular(o: Triangular, x: Array) -> Array:
    row, column = np.indices(x.shape[-2:])
    kept = column - row >= o.diagonal if o.upper else column - row <= o.diagonal
    return np.where(kept, x, np.zeros_like(x))


OPERATORS = [
    moving("slice", Slice, infer_slice, in_bytes(lower_slice), evaluate_slice),
    moving("reverse", Reverse, infer_reverse, in_bytes(lower_reverse), evaluate_reverse),
    moving("pad", Pad, infer_pad, lower_pad, evaluate_pad),
    moving(
        "triangular",
        Triangular,
        same,
        in_bytes(lower_triangular),
        evaluate_triangular,
        ranks={"input": range(2, api.MAX_RANK + 1)},
    ),
]
