"""Resizing and sampling of NHWC images."""

from collections.abc import Callable, Sequence

import numpy as np

from nnconv.converter.frontends.tfjs.blocks import arithmetic, shaping
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import Dim
from nnconv.converter.graph.graph import Operand

_LARGEST_TABLE = 1 << 16


def resize(
    b: Builder,
    x: Operand,
    sizes: Sequence[Dim],
    *,
    nearest: bool,
    align_corners: bool = False,
    half_pixel: bool = False,
) -> Operand:
    batch, *old, channels = x.shape
    if list(sizes) == old:
        return x if nearest else arithmetic.floats(b, x)
    factors = [new // size for new, size in zip(sizes, old, strict=True)]
    is_whole = all(
        isinstance(factor, int) and factor * size == new
        for factor, size, new in zip(factors, old, sizes, strict=True)
    )
    fixed = [dim for dim in (*old, *sizes) if isinstance(dim, int)]
    fits_table = len(fixed) == 4 and max(fixed) <= _LARGEST_TABLE
    if nearest and (align_corners or not is_whole) and fits_table:
        # A runtime's float32 coordinates would pick the other pixel at some ties.
        for axis in (1, 2):
            pixels = _nearest_pixels(b, fixed[axis - 1], fixed[axis + 1], align_corners, half_pixel)
            x = b.gather(x, pixels, axis=axis)
        return x
    coordinates = "half_pixel" if half_pixel else "asymmetric"
    y = b.resize(
        arithmetic.floats(b, x),
        b.sizes.settled((batch, *sizes, channels)),
        sizes=None if is_whole else b.vector(sizes),
        scales=factors if is_whole else None,
        mode="nearest" if nearest else "linear",
        coordinates="align_corners" if align_corners else coordinates,
    )
    return arithmetic.cast(b, y, x.dtype) if nearest else y


def _nearest_pixels(b: Builder, old: int, new: int, corners: bool, half_pixel: bool) -> Operand:
    inset = corners and new > 1
    at = (old - inset) / (new - inset) * (np.arange(new) + half_pixel / 2)
    return b.constant(np.minimum(np.floor(at + corners / 2), old - 1).astype(np.int32))


def sample(
    b: Builder, read: Callable[[Operand, Operand], Operand], y: Operand, x: Operand, nearest: bool
) -> Operand:
    """An image's values at real coordinates. `read` gives them at whole ones."""
    if nearest:
        return read(b.floor(b.add(y, 0.5)), b.floor(b.add(x, 0.5)))

    def blend(at: Operand, value: Callable[[Operand], Operand]) -> Operand:
        low = b.floor(at)
        first, second = value(low), value(b.add(low, 1))
        return b.add(first, b.mul(b.sub(second, first), shaping.unsqueeze(b, b.sub(at, low), -1)))

    return blend(y, lambda row: blend(x, lambda column: read(row, column)))
