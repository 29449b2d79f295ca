"""Resizing, cropping and warping."""

from collections.abc import Callable

from nnconv.converter.frontends.tfjs.blocks import arithmetic, images, indexing, shaping
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators._common import Table
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import INT32
from nnconv.converter.graph.dims import Dim, product
from nnconv.converter.graph.graph import Operand


def resize(b: Builder, node: TfNode, x: Operand, size: Operand) -> Operand:
    return images.resize(
        b,
        x,
        b.dims(size),
        nearest=node.op == "ResizeNearestNeighbor",
        align_corners=node.get("align_corners", False),
        half_pixel=node.get("half_pixel_centers", False),
    )


def _real(b: Builder, dim: Dim) -> Operand:
    return arithmetic.floats(b, b.scalar(dim))


def _steps(b: Builder, count: Dim, axis: int) -> Operand:
    """0, 1, ... along one axis of [image, row, column]."""
    steps = arithmetic.floats(b, shaping.count_to(b, count))
    return shaping.reshape(b, steps, shaping.replaced((1, 1, 1), axis, *steps.shape))


def _clamped(b: Builder, at: Operand, size: Dim) -> Operand:
    return b.min(b.max(at, 0), _real(b, size - 1))


def _reader(b: Builder, x: Operand, which: Operand) -> Callable[[Operand, Operand], Operand]:
    """Reads the images numbered `which`. Outside an image it reads the nearest edge."""
    _, height, width, channels = x.shape
    pixels = shaping.reshape(b, arithmetic.floats(b, x), (product(x.shape[:3]), channels))
    top = b.mul(shaping.reshape(b, which, (*which.shape, 1, 1)), b.scalar(height))

    def read(rows: Operand, columns: Operand) -> Operand:
        row = b.add(top, arithmetic.cast(b, _clamped(b, rows, height), INT32))
        column = arithmetic.cast(b, _clamped(b, columns, width), INT32)
        return indexing.gather(b, pixels, b.add(b.mul(row, b.scalar(width)), column))

    return read


def _is_inside(b: Builder, x: Operand, rows: Operand, columns: Operand) -> Operand:
    row, column = (
        b.equal(at, _clamped(b, at, size))
        for at, size in ((rows, x.shape[1]), (columns, x.shape[2]))
    )
    return shaping.unsqueeze(b, b.logicalAnd(row, column), -1)


def crop_and_resize(
    b: Builder, node: TfNode, x: Operand, boxes: Operand, which: Operand, size: Operand
) -> Operand:
    edges = indexing.unstack(b, shaping.reshape(b, boxes, (boxes.shape[0], 1, 1, 4)), 3)
    coordinates = []
    for axis, count in enumerate(b.dims(size), 1):
        start, end = edges[axis - 1], edges[axis + 1]
        part = b.constant(0.5) if count == 1 else b.div(_steps(b, count, axis), _real(b, count - 1))
        # In this form the last sample is exactly on the box's edge, which may be the image's.
        at = b.add(b.mul(start, b.sub(1, part)), b.mul(end, part))
        coordinates.append(b.mul(at, _real(b, x.shape[axis] - 1)))
    rows, columns = coordinates
    nearest = node.get("method", "bilinear").lower() == "nearest"
    crops = images.sample(b, _reader(b, x, which), rows, columns, nearest)
    return b.where(_is_inside(b, x, rows, columns), crops, node.get("extrapolation_value", 0.0))


def _folded_in(b: Builder, at: Operand, size: Dim, mode: str) -> Operand:
    """A coordinate brought back into the image, by one of the fill modes."""
    length = _real(b, size)
    if mode == "reflect":
        period = b.mul(length, 2)
        outside = b.abs(at)
        turn = arithmetic.floor_mod(b, outside, period)
        ahead = b.where(b.lesser(turn, length), turn, b.sub(b.sub(period, turn), 1))
        behind = b.where(b.greater(turn, length), b.sub(period, turn), b.sub(turn, 1))
        at = b.where(b.lesser(at, 0), behind, ahead)
    elif mode == "wrap":
        last = _real(b, size - 1)
        turns = b.floor(b.div(b.abs(at), b.max(last, 1)))
        ahead = b.where(b.greater(at, last), b.sub(at, b.mul(length, turns)), at)
        at = b.where(b.lesser(at, 0), b.add(at, b.mul(length, b.add(turns, 1))), ahead)
    return at if mode == "constant" else _clamped(b, at, size)


def transform(
    b: Builder, node: TfNode, x: Operand, matrices: Operand, size: Operand, filler: Operand
) -> Operand:
    m = indexing.unstack(b, shaping.reshape(b, matrices, (matrices.shape[0], 1, 1, 8)), 3)
    down, across = (_steps(b, count, axis) for axis, count in enumerate(b.dims(size), 1))

    def affine(first: Operand, second: Operand, offset: Operand | int) -> Operand:
        return b.add(b.add(b.mul(first, across), b.mul(second, down)), offset)

    mode, depth = node.get("fill_mode", "constant").lower(), affine(m[6], m[7], 1)
    is_finite = b.notEqual(depth, 0)
    depth = b.where(is_finite, depth, 1)
    rows = _folded_in(b, b.div(affine(*m[3:6]), depth), x.shape[1], mode)
    columns = _folded_in(b, b.div(affine(*m[:3]), depth), x.shape[2], mode)
    read = _reader(b, x, shaping.count_to(b, x.shape[0]))

    def read_or_fill(row: Operand, column: Operand) -> Operand:
        return b.where(_is_inside(b, x, row, column), read(row, column), filler)

    nearest = node.get("interpolation").lower() == "nearest"
    warped = images.sample(b, read_or_fill, rows, columns, nearest)
    return b.where(shaping.unsqueeze(b, is_finite, -1), warped, filler)


OPERATORS: Table = {
    "CropAndResize": crop_and_resize,
    "ImageProjectiveTransformV3": transform,
    "ResizeBilinear": resize,
    "ResizeNearestNeighbor": resize,
}
