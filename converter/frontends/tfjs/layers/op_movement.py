"""Operations that rearrange a tensor, or take parts of it."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from nnconv.converter.errors import require
from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping
from nnconv.converter.frontends.tfjs.blocks.indexing import Span
from nnconv.converter.frontends.tfjs.layers._common import Table
from nnconv.converter.frontends.tfjs.layers.op_elementwise import as_operator, cast
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import INT32, UINT8
from nnconv.converter.graph.dims import Dim, product
from nnconv.converter.graph.graph import Operand

_PADDING_MODES = {"reflect": "reflection", "symmetric": "symmetric"}


def sizes_of(b: Builder, given: Any) -> list[Dim]:
    """Sizes that come as a number, as a tensor, or as a list of either."""
    if isinstance(given, list):
        return [size for item in given for size in sizes_of(b, item)]
    return b.dims(b.constant(given)) if isinstance(given, Operand | np.ndarray) else [given]


def _axes(x: Operand, given: Any) -> list[int]:
    return [shaping.axis_of(int(axis), x.rank) for axis in np.ravel(given)]


def flat_unless(b: Builder, x: Operand, axis: int | None) -> tuple[Operand, int]:
    """A tensor and an axis of it. As in NumPy, no axis means that of the flattened tensor."""
    if axis is None:
        return shaping.reshape(b, x, [product(x.shape)]), 0
    return x, shaping.axis_of(axis, x.rank)


def get_item(b: Builder, x: Operand, key: Any) -> Operand:
    def size(given: Any) -> Any:
        (dim,) = sizes_of(b, given)
        return dim

    items = key if isinstance(key, list) else [key]
    skipped, axis = x.rank - sum(item is not None and item is not ... for item in items), 0
    require(skipped >= 0, f"it has more indices than {x.desc} has axes")
    for item in items:
        if item is ...:
            axis += skipped
        elif item is None:
            x, axis = shaping.unsqueeze(b, x, axis), axis + 1
        elif isinstance(item, slice):
            span = Span(size(item.start), size(item.stop), item.step or 1)
            x, axis = indexing.strided(b, x, {axis: span}), axis + 1
        else:
            x = indexing.take(b, x, axis, size(item))
    return x


def window(b: Builder, x: Operand, begin: Any, size: Any) -> Operand:
    return as_operator("Slice")(b, x, *(b.vector(sizes_of(b, given)) for given in (begin, size)))


def strided_slice(b: Builder, x: Operand, begin: Any, end: Any, strides: Any = None) -> Operand:
    starts = sizes_of(b, begin)
    rest = (b.vector(sizes_of(b, given)) for given in (end, strides or [1] * len(starts)))
    return as_operator("StridedSlice")(b, x, b.vector(starts), *rest)


def diff(b: Builder, x: Operand, n: int = 1, axis: int = -1) -> Operand:
    along = shaping.axis_of(axis, x.rank)
    for _ in range(n):
        x = b.sub(*(indexing.strided(b, x, {along: span}) for span in (Span(1), Span(0, -1))))
    return x


def expand_dims(b: Builder, x: Operand, axis: int | list[int]) -> Operand:
    listed = [axis] if isinstance(axis, int) else axis
    for at in sorted(shaping.axis_of(at, x.rank + len(listed)) for at in listed):
        x = shaping.unsqueeze(b, x, at)
    return x


def squeeze(b: Builder, x: Operand, axis: Any = None) -> Operand:
    if axis is None:
        axis = [at for at, dim in enumerate(x.shape) if b.number(dim, "a squeezed size") == 1]
    return shaping.squeeze(b, x, _axes(x, axis))


def transpose(b: Builder, x: Operand, axes: Any = None, conjugate: bool = False) -> Operand:
    return shaping.transpose(b, x, axes or range(x.rank)[::-1])


def swap_axes(b: Builder, x: Operand, axis1: int, axis2: int) -> Operand:
    order = [*range(x.rank)]
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return shaping.transpose(b, x, order)


def move_axes(b: Builder, x: Operand, source: Any, destination: Any) -> Operand:
    order = [axis for axis in range(x.rank) if axis not in _axes(x, source)]
    for to, axis in sorted(zip(_axes(x, destination), _axes(x, source), strict=True)):
        order.insert(to, axis)
    return shaping.transpose(b, x, order)


def _alike(b: Builder, parts: Any) -> list[Operand]:
    return arithmetic.matched(b, *map(b.constant, parts), at_least=UINT8)


def append(b: Builder, x: Any, y: Any, axis: int | None = None) -> Operand:
    parts = [flat_unless(b, part, axis)[0] for part in _alike(b, [x, y])]
    return shaping.concat(b, parts, axis or 0)


def split(b: Builder, x: Operand, indices_or_sections: Any, axis: int = 0) -> list[Operand]:
    if isinstance(indices_or_sections, int):
        return indexing.split(b, x, indices_or_sections, axis)
    bounds = pairwise([None, *sizes_of(b, indices_or_sections), None])
    return [indexing.strided(b, x, {shaping.axis_of(axis, x.rank): Span(*ends)}) for ends in bounds]


def split_by_size(b: Builder, x: Operand, num_or_size_splits: Any, axis: int = 0) -> list[Operand]:
    parts = num_or_size_splits
    return indexing.split(b, x, parts if isinstance(parts, int) else sizes_of(b, parts), axis)


def pad(
    b: Builder, x: Operand, constant_values: Any = None, *, pad_width: Any, mode: str = "constant"
) -> Operand:
    sizes = sizes_of(b, pad_width)
    sizes = sizes * (2 * x.rank // len(sizes))
    before, after = sizes[::2], sizes[1::2]
    if mode.lower() == "constant":
        return shaping.pad(b, x, [*zip(before, after, strict=True)], constant_values or 0)
    return b.pad(x, before, after, mode=_PADDING_MODES[mode.lower()])


def tile(b: Builder, x: Operand, repeats: Any) -> Operand:
    counts = sizes_of(b, repeats)
    x = shaping.reshape(b, x, (*[1] * (len(counts) - x.rank), *x.shape))
    return shaping.tile(b, x, [*[1] * (x.rank - len(counts)), *counts])


def repeat(b: Builder, x: Operand, repeats: Any, axis: int | None = None) -> Operand:
    (x, along), counts = flat_unless(b, x, axis), sizes_of(b, repeats)
    if counts == [1]:
        return x
    if len(counts) > 1:
        return take(b, x, np.repeat(np.arange(len(counts)), np.array(counts)), along)
    copies = shaping.replaced([1] * (x.rank + 1), along + 1, counts[0])
    y = shaping.tile(b, shaping.unsqueeze(b, x, along + 1), copies)
    return shaping.reshape(b, y, shaping.replaced(x.shape, along, x.shape[along] * counts[0]))


def roll(b: Builder, x: Operand, shift: Any, axis: Any = None) -> Operand:
    if axis is None:
        return shaping.reshape(b, roll(b, flat_unless(b, x, None)[0], shift, 0), x.shape)
    for steps, along in zip(*np.broadcast_arrays(shift, _axes(x, axis)), strict=True):
        size = b.number(x.shape[along], "the size of a rolled axis")
        if moved := int(steps) % size:
            head, tail = indexing.split(b, x, [size - moved, moved], int(along))
            x = shaping.concat(b, [tail, head], int(along))
    return x


def take(b: Builder, x: Any, indices: Any, axis: int | None = None) -> Operand:
    values, along = flat_unless(b, b.constant(x), axis)
    return indexing.gather(b, values, arithmetic.cast(b, b.constant(indices), INT32), along)


def gather(
    b: Builder, x: Any, indices: Any, axis: int | None = None, batch_dims: int = 0
) -> Operand:
    along = batch_dims if axis is None else axis
    return indexing.gather(b, b.constant(x), b.constant(indices), along, batch_dims)


def take_along_axis(b: Builder, x: Operand, indices: Any, axis: int | None = None) -> Operand:
    (values, along), chosen = (
        flat_unless(b, x, axis),
        arithmetic.cast(b, b.constant(indices), INT32),
    )
    shape = shaping.replaced(values.shape, along, chosen.shape[along])
    return b.gatherElements(values, shaping.expand(b, chosen, shape), axis=along)


def one_hot(
    b: Builder,
    x: Operand,
    num_classes: int,
    axis: int = -1,
    dtype: str | None = None,
    sparse: bool = False,
) -> Operand:
    require(not sparse, "a sparse result is not supported")
    hot = indexing.one_hot(b, arithmetic.cast(b, x, INT32), num_classes)
    return shaping.move_axis(b, cast(b, hot, dtype or "float32"), -1, axis)


def full(b: Builder, shape: Any, value: Any, dtype: str | None = None) -> Operand:
    return shaping.expand(b, cast(b, value, dtype), sizes_of(b, shape))


def arange(
    b: Builder, start: Any, limit: Any = None, delta: Any = 1, dtype: str | None = None
) -> Operand:
    bounds = (0, start) if limit is None else (start, limit)
    return cast(b, as_operator("Range")(b, *bounds, delta), dtype)


FUNCTIONS: Table = {
    "append": append,
    "broadcastto": lambda b, x, shape: shaping.expand(b, b.constant(x), sizes_of(b, shape)),
    "concatenate": lambda b, parts, axis=0: shaping.concat(b, _alike(b, parts), axis),
    "diff": diff,
    "expanddims": expand_dims,
    "flip": lambda b, x, axis=None: b.reverse(x, axes=None if axis is None else _axes(x, axis)),
    "getitem": get_item,
    "hstack": lambda b, parts: shaping.concat(b, _alike(b, parts), min(parts[0].rank - 1, 1)),
    "moveaxis": move_axes,
    "onehot": one_hot,
    "pad": pad,
    "ravel": lambda b, x: flat_unless(b, x, None)[0],
    "repeat": repeat,
    "reshape": lambda b, x, shape: shaping.reshape(b, x, sizes_of(b, shape)),
    "roll": roll,
    "slice": lambda b, x, start, shape: window(b, x, start, shape),
    "split": split,
    "squeeze": squeeze,
    "stack": lambda b, parts, axis=0: shaping.stack(b, _alike(b, parts), axis),
    "swapaxes": swap_axes,
    "take": take,
    "takealongaxis": take_along_axis,
    "tile": tile,
    "tril": lambda b, x, k=0: b.triangular(x, upper=False, diagonal=k),
    "triu": lambda b, x, k=0: b.triangular(x, diagonal=k),
    "transpose": transpose,
    "unstack": lambda b, x, num=None, axis=0: indexing.unstack(b, x, axis, num),
}
OF_TENSORFLOW: Table = {
    "band_part": lambda b, x, num_lower, num_upper: as_operator("MatrixBandPart")(
        b, x, num_lower, num_upper
    ),
    "fill": full,
    "gather": gather,
    "keras.backend.batch_flatten": lambda b, x: shaping.reshape(b, x, [x.shape[0], -1]),
    "matrix_transpose": lambda b, x: swap_axes(b, x, -1, -2),
    "ones": partial(full, value=1, dtype="float32"),
    "range": arange,
    "shape": lambda b, x, out_type=None: b.shape_of(x),
    "size": lambda b, x, out_type=None: b.scalar(product(x.shape)),
    "slice": window,
    "split": split_by_size,
    "strided_slice": strided_slice,
    "zeros": partial(full, value=0, dtype="float32"),
}
