"""Slices, gathers and scatters."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nnconv.converter.errors import require
from nnconv.converter.frontends.tfjs.blocks import shaping
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import Dim, differ, names_in, product
from nnconv.converter.graph.graph import Operand

_FAR = 2**31 - 1
_MOST_PARTS = 8192


class Span(NamedTuple):
    """A slice of one axis, read as Python reads it. `size` is its length, if the caller knows."""

    start: Dim | None = None
    stop: Dim | None = None
    step: int = 1
    size: Dim | None = None


def window(b: Builder, x: Operand, axis: int, start: Dim, size: Dim, step: int = 1) -> Operand:
    """`size` elements of one axis, all of which are in range."""
    return strided(b, x, {axis % x.rank: exactly(start, size, step)})


def exactly(start: Dim, size: Dim, step: int = 1) -> Span:
    return Span(start, start + (size - 1) * step + 1, step, size)


def strided(b: Builder, x: Operand, spans: Mapping[int, Span]) -> Operand:
    """`x[start:stop:step]` on each of the given axes."""
    measured = {axis: _measured(b, span, x.shape[axis]) for axis, span in spans.items()}
    cuts = {axis: s for axis, s in measured.items() if s.step != 1 or s.size != x.shape[axis]}
    shape = [cuts[axis].size or 0 if axis in cuts else dim for axis, dim in enumerate(x.shape)]
    if not cuts:
        return x
    if 0 in shape:
        return shaping.empty(b, shape, x.dtype)
    starts = [(0 if s.step > 0 else -1) if s.start is None else s.start for s in cuts.values()]
    if shaping.can_measure(b, x, [*starts, *shape]):
        return _fixed_slice(b, x, cuts)
    stops = [(_FAR if s.step > 0 else -_FAR) if s.stop is None else s.stop for s in cuts.values()]
    steps = [span.step for span in cuts.values()]
    return b.sliceDynamic(
        x, b.vector(starts), b.vector(stops), [*cuts], steps, b.sizes.settled(shape)
    )


def _measured(b: Builder, span: Span, dim: Dim) -> Span:
    """The span with its size. Unless that is a new symbol, the start is counted from the front."""
    start, stop, step, size = span
    require(step, "a stride is 0")
    if isinstance(dim, int) and isinstance(start, int | None) and isinstance(stop, int | None):
        taken = range(dim)[start:stop:step]
        require(size is None or size == len(taken), f"the slice does not fit an axis of {dim}")
        return Span(taken.start, None if taken.stop < 0 else taken.stop, step, len(taken))
    if size is not None:
        return span
    if step < 0 and start is None and stop is None:
        return Span(dim - 1, None, step, (dim - step - 1) // -step)
    first, last = start or 0, dim if stop is None or stop == _FAR else stop
    from_end = isinstance(last, int) and last < 0
    length = last + (dim if from_end else 0) - first
    # As in Python a slice stops at the end of its axis, so x[:5] may hold fewer than 5.
    # Crops such as x[1:-1], x[-1:] and x[i:i + 1] are taken to fit, unless data sets the axis.
    if step > 0 and (b.input_symbols.issuperset(names_in([dim])) or length == dim):
        if first == -1 and last == dim:
            return exactly(dim - 1, 1)
        is_crop = isinstance(first, int) and first >= 0 and (from_end or last == dim)
        if is_crop or (length == 1 and (first == 0 or not isinstance(first, int))):
            return Span(first, stop, step, (length + step - 1) // step)
    return span._replace(size=b.sizes.fresh())


def _fixed_slice(b: Builder, x: Operand, cuts: Mapping[int, Span]) -> Operand:
    starts: list[Dim] = [0] * x.rank
    extents, steps = list(x.shape), [1] * x.rank
    for axis, (start, _, step, size) in cuts.items():
        assert start is not None and size is not None
        starts[axis] = start if step > 0 else start + (size - 1) * step
        extents[axis], steps[axis] = (size - 1) * abs(step) + 1, abs(step)
    if tuple(extents) != x.shape or max(steps) > 1:
        x = b.slice(x, starts, extents, strides=steps)
    backwards = [axis for axis, span in cuts.items() if span.step < 0]
    return b.reverse(x, axes=backwards) if backwards else x


def take(b: Builder, x: Operand, axis: int, index: Dim) -> Operand:
    """`x` at one index of an axis, without that axis."""
    if isinstance(index, int) and isinstance(size := x.shape[axis], int):
        require(-size <= index < size, f"index {index} is out of range for an axis of {size}")
        return shaping.squeeze(b, window(b, x, axis, index % size, 1), [axis])
    return gather(b, x, b.scalar(index), axis)


def split(b: Builder, x: Operand, sizes: Sequence[Dim] | int, axis: int) -> list[Operand]:
    """`sizes` may be a number of equal parts."""
    axis = shaping.axis_of(axis, x.rank)
    whole = x.shape[axis]
    _check_parts(sizes if isinstance(sizes, int) else len(sizes))
    parts = [whole // sizes] * sizes if isinstance(sizes, int) else list(sizes)
    if -1 in parts:
        parts[parts.index(-1)] = whole - sum(parts) - 1
    require(not differ(sum(parts), whole), f"an axis of {whole} does not split into {sizes}")
    if len(parts) > 1 and all(isinstance(n, int) and n > 0 for n in (whole, *parts)):
        return b.multi("split", x, parts, axis=axis)
    starts = accumulate(parts, initial=0)
    return [window(b, x, axis, start, size) for size, start in zip(parts, starts, strict=False)]


def _check_parts(count: int) -> None:
    require(0 < count <= _MOST_PARTS, f"a tensor splits into 1 to {_MOST_PARTS} parts, not {count}")


def unstack(b: Builder, x: Operand, axis: int, count: int | None = None) -> list[Operand]:
    count = count or b.number(x.shape[axis], "the number of tensors to unpack")
    _check_parts(count)
    return [shaping.squeeze(b, part, [axis]) for part in split(b, x, [1] * count, axis)]


def gather(b: Builder, x: Operand, indices: Operand, axis: int = 0, batch_dims: int = 0) -> Operand:
    axis = shaping.axis_of(axis, x.rank)
    shape = shaping.replaced(x.shape, axis, *indices.shape[batch_dims:])
    if 0 in shape:
        return shaping.empty(b, shape, x.dtype)
    if not batch_dims:
        return b.call(_variant("gather", x.shape[axis : axis + 1]), x, indices, axis=axis)
    batch, count = product(x.shape[:batch_dims]), product(indices.shape[batch_dims:])
    outer, inner = product(x.shape[batch_dims:axis]), product(x.shape[axis + 1 :])
    columns = shaping.reshape(b, indices, (batch, 1, count, 1))
    taken = b.gatherElements(
        shaping.reshape(b, x, (batch, outer, x.shape[axis], inner)),
        shaping.expand(b, columns, (batch, outer, count, inner)),
        axis=2,
    )
    return shaping.reshape(b, taken, shape)


def by_coordinates(
    b: Builder, name: str, x: Operand, indices: Operand, *values: Operand
) -> Operand:
    """gatherND or scatterND."""
    depth = b.number(indices.shape[-1], "the number of coordinates")
    return b.call(_variant(name, x.shape[:depth]), x, indices, *values)


def _variant(name: str, sizes: Sequence[Dim]) -> str:
    """WebNN clamps indices, at six nodes for an open axis. To tfjs a bad index is an error."""
    return name if all(isinstance(size, int) for size in sizes) else f"{name}InRange"


def one_hot(b: Builder, indices: Operand, depth: Dim) -> Operand:
    """True where the index on a new last axis is the element of `indices`."""
    return b.equal(shaping.unsqueeze(b, indices, -1), shaping.count_to(b, depth))


def where(b: Builder, condition: Operand) -> Operand:
    """The coordinates of each true element, one to a row."""
    if condition.constant is not None:
        return b.constant(np.argwhere(condition.constant.numpy()))
    return b.nonZero(condition, [b.sizes.fresh(), condition.rank])
