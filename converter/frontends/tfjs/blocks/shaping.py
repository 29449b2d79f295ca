"""Shapes, joins and fills, where any size may be a symbol."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, require
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import Dim, Shape, differ, names_in, product, shape_text
from nnconv.converter.graph.graph import Operand


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def replaced(shape: Sequence[Dim], axis: int, *dims: Dim) -> Shape:
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def is_empty(x: Operand) -> bool:
    return 0 in x.shape


def empty(b: Builder, shape: Sequence[Dim], dtype: ir.DataType) -> Operand:
    """A tensor without elements, which no WebNN operator may give."""
    sizes = [dim if isinstance(dim, int) else 1 for dim in shape]
    return b.constant(np.empty(sizes, dtype.numpy()), dtype)


def reshape(b: Builder, x: Operand, shape: Sequence[Dim]) -> Operand:
    """One size may be -1."""
    dims = list(shape)
    if -1 in dims and not b.sizes.has_values(dims):
        rest = -product(dims)
        if (
            rest == 0
            or dims.count(-1) > 1
            or differ(product(x.shape) // rest * rest, product(x.shape))
        ):
            raise InputError(f"{x.desc} cannot be reshaped to {shape_text(shape)}")
        dims[dims.index(-1)] = product(x.shape) // rest
    if tuple(dims) == x.shape:
        return x
    if is_empty(x):
        return empty(b, dims, x.dtype)
    if can_measure(b, x, dims):
        return b.reshape(x, dims)
    result = b.sizes.settled([b.sizes.fresh() if dim == -1 else dim for dim in dims])
    return b.reshapeDynamic(x, b.vector(shape), result)


def expand(b: Builder, x: Operand, shape: Sequence[Dim]) -> Operand:
    if tuple(shape) == x.shape:
        return x
    if 0 in shape and all(isinstance(dim, int) for dim in shape):
        return empty(b, shape, x.dtype)
    if 0 not in shape and can_measure(b, x, shape):
        return b.expand(x, shape)
    return b.expandDynamic(x, b.vector(shape), b.sizes.settled(shape))


def can_measure(b: Builder, x: Operand, dims: Sequence[Dim]) -> bool:
    """Whether the tensors that have these dimensions are sure to be computed before `x`."""
    return set(names_in(dims)) <= b.input_symbols.union(names_in(x.shape))


def fill(b: Builder, shape: Sequence[Dim], value: float, dtype: ir.DataType) -> Operand:
    return expand(b, b.constant(value, dtype), shape)


def count_to(b: Builder, size: Dim) -> Operand:
    """0, 1, ..., size - 1."""
    if size == 0:
        return b.vector([])
    counter = b.range(b.scalar(0), b.scalar(size), b.scalar(1), b.sizes.settled([size]))
    b.sizes.counters[counter] = size
    return counter


def unsqueeze(b: Builder, x: Operand, axis: int) -> Operand:
    axis = axis_of(axis, x.rank + 1)
    return reshape(b, x, (*x.shape[:axis], 1, *x.shape[axis:]))


def squeeze(b: Builder, x: Operand, axes: Sequence[int]) -> Operand:
    dropped = {axis_of(axis, x.rank) for axis in axes}
    for axis in dropped:
        require(not differ(x.shape[axis], 1), f"axis {axis} of {x.desc} cannot be squeezed")
    return reshape(b, x, [dim for axis, dim in enumerate(x.shape) if axis not in dropped])


def transpose(b: Builder, x: Operand, permutation: Sequence[int]) -> Operand:
    axes = [axis_of(axis, x.rank) for axis in permutation]
    return x if axes == list(range(x.rank)) else b.transpose(x, permutation=axes)


def move_axis(b: Builder, x: Operand, source: int, destination: int) -> Operand:
    axes = list(range(x.rank))
    axes.insert(axis_of(destination, x.rank), axes.pop(source))
    return transpose(b, x, axes)


def concat(b: Builder, parts: Sequence[Operand], axis: int) -> Operand:
    kept = [x for x in parts if not is_empty(x)] or [parts[0]]
    return b.concat(kept, axis_of(axis, kept[0].rank)) if len(kept) > 1 else kept[0]


def stack(b: Builder, parts: Sequence[Operand], axis: int) -> Operand:
    return concat(b, [unsqueeze(b, x, axis) for x in parts], axis)


def tile(b: Builder, x: Operand, repeats: Sequence[Dim]) -> Operand:
    shape = [dim * times for dim, times in zip(x.shape, repeats, strict=True)]
    if 0 in shape:
        return empty(b, shape, x.dtype)
    if all(1 in pair for pair in zip(x.shape, repeats, strict=True)):
        return expand(b, x, shape)
    if all(isinstance(times, int) for times in repeats):
        return b.tile(x, repeats)
    return b.tileDynamic(x, b.vector(repeats), b.sizes.settled(shape))


def pad(
    b: Builder, x: Operand, widths: Sequence[Sequence[Dim]], value: float | Operand = 0
) -> Operand:
    """`widths` holds the padding before and after each axis."""
    before, after = zip(*widths, strict=True)
    shape = [dim + start + end for dim, start, end in zip(x.shape, before, after, strict=True)]
    filler = b.constant(value, x.dtype)
    if tuple(shape) == x.shape:
        return x
    if is_empty(x):
        return expand(b, filler, shape)
    if filler.constant is not None and can_measure(b, x, (*before, *after)):
        return b.pad(x, before, after, value=filler.constant.numpy().item())
    return b.padDynamic(x, b.vector([*before, *after]), filler, b.sizes.settled(shape))


def depth_to_space(b: Builder, x: Operand, block: int) -> Operand:
    batch, height, width, channels = x.shape
    blocks = reshape(b, x, (batch, height, width, block, block, channels // block**2))
    rows = transpose(b, blocks, (0, 1, 3, 2, 4, 5))
    return reshape(b, rows, (batch, height * block, width * block, channels // block**2))


def space_to_depth(b: Builder, x: Operand, block: int) -> Operand:
    batch, height, width, channels = x.shape
    cells = reshape(b, x, (batch, height // block, block, width // block, block * channels))
    shape = (batch, height // block, width // block, block**2 * channels)
    return reshape(b, transpose(b, cells, (0, 1, 3, 2, 4)), shape)
