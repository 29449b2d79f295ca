"""Operations on images."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nnconv.converter.errors import quoted, require
from nnconv.converter.frontends.tfjs.blocks import arithmetic, images, indexing, shaping, windows
from nnconv.converter.frontends.tfjs.layers._common import Table, in_layout
from nnconv.converter.frontends.tfjs.layers.op_movement import sizes_of
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.graph import Operand


def _in_layout(
    b: Builder, x: Operand, data_format: str | None, change: Callable[[Operand], Operand]
) -> Operand:
    return in_layout(b, x, data_format in ("channels_first", "NCHW"), change)


def is_nearest(method: str) -> bool:
    require(method in ("nearest", "bilinear"), f"interpolation {quoted(method)} is not supported")
    return method == "nearest"


def resize(
    b: Builder,
    x: Operand,
    size: Any,
    interpolation: str = "bilinear",
    *,
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Operand:
    require(not antialias, "antialias is not supported")
    require(not pad_to_aspect_ratio, "pad_to_aspect_ratio is not supported")
    sizes, nearest = sizes_of(b, size), is_nearest(interpolation)

    def resized(y: Operand) -> Operand:
        if crop_to_aspect_ratio:
            height, width, rows, columns = (
                b.number(dim, "the size of a cropped image") for dim in (*y.shape[1:3], *sizes)
            )
            fits = (1, height, width * rows // columns), (2, width, height * columns // rows)
            for axis, old, wanted in fits:
                new = max(min(old, wanted), 1)
                y = indexing.window(b, y, axis, (old - new) // 2, new)
        return images.resize(b, y, sizes, nearest=nearest, half_pixel=True)

    if x.rank == 3:  # one image
        batch = _in_layout(b, shaping.unsqueeze(b, x, 0), data_format, resized)
        return shaping.squeeze(b, batch, [0])
    return _in_layout(b, x, data_format, resized)


def pool(
    name: str,
    b: Builder,
    x: Operand,
    pool_size: Any,
    strides: Any = None,
    padding: Any = "valid",
    data_format: str | None = None,
) -> Operand:
    rank = x.rank - 2
    taps, steps = (
        [n] * rank if isinstance(n, int) else n for n in (pool_size, strides or pool_size)
    )
    window = windows.Window(steps, [1] * rank, padding.lower())
    return _in_layout(b, x, data_format, lambda y: windows.pool(b, name, y, taps, window))


def pool_2d(
    name: str,
    b: Builder,
    x: Operand,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
) -> Operand:
    """TensorFlow takes sizes for one, two or all four axes."""
    spatial = slice(2, 4) if data_format == "NCHW" else slice(1, 3)
    given = [sizes_of(b, sizes) for sizes in (ksize, strides)]
    taps, steps = (n[spatial] if len(n) == 4 else n * (2 // len(n)) for n in given)
    return pool(name, b, x, taps, steps, padding, data_format)


def crop(
    b: Builder,
    x: Operand,
    offset_height: Any,
    offset_width: Any,
    target_height: Any,
    target_width: Any,
) -> Operand:
    top, left, rows, columns = sizes_of(
        b, [offset_height, offset_width, target_height, target_width]
    )
    return indexing.window(b, indexing.window(b, x, -3, top, rows), -2, left, columns)


def to_grayscale(b: Builder, x: Operand, data_format: str | None = None) -> Operand:
    def gray(y: Operand) -> Operand:
        luma = b.constant([[0.2989], [0.587], [0.114]])
        return y if y.shape[-1] == 1 else arithmetic.matmul(b, y, luma)

    return _in_layout(b, x, data_format, gray)


def in_blocks(
    change: Callable[..., Operand],
    b: Builder,
    x: Operand,
    block_size: int,
    data_format: str | None = None,
) -> Operand:
    return _in_layout(b, x, data_format, lambda y: change(b, y, block_size))


FUNCTIONS: Table = {
    "averagepool": partial(pool, "averagePool2d"),
    "depthtospace": partial(in_blocks, shaping.depth_to_space),
    "maxpool": partial(pool, "maxPool2d"),
    "resize": resize,
    "rgbtograyscale": to_grayscale,
    "spacetodepth": partial(in_blocks, shaping.space_to_depth),
}
OF_TENSORFLOW: Table = {
    "avg_pool2d": partial(pool_2d, "averagePool2d"),
    "image.crop_to_bounding_box": crop,
    "image.flip_left_right": lambda b, x: b.reverse(x, axes=[x.rank - 2]),
    "image.flip_up_down": lambda b, x: b.reverse(x, axes=[x.rank - 3]),
    "image.grayscale_to_rgb": lambda b, x: shaping.concat(b, [x] * 3, -1),
    "max_pool2d": partial(pool_2d, "maxPool2d"),
}
