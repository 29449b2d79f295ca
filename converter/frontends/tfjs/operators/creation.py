"""Tensors made from sizes, and sizes taken from tensors."""

import math

from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators._common import Table
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import FLOAT32, INT32
from nnconv.converter.graph.dims import Dim, product
from nnconv.converter.graph.graph import Operand


def fill(b: Builder, node: TfNode, shape: Operand, value: Operand) -> Operand:
    return shaping.expand(b, shaping.reshape(b, value, []), b.dims(shape))


def arange(b: Builder, node: TfNode, *bounds: Operand) -> Operand:
    start, stop, step = (shaping.reshape(b, x, []) for x in arithmetic.matched(b, *bounds))
    length: Dim = b.sizes.fresh()
    if all(x.constant is not None for x in (start, stop, step)):
        first, last, gap = (b.value(x, "a bound").item() for x in (start, stop, step))
        length = max(math.ceil((last - first) / gap), 0)
    elif start.dtype == INT32 and (b.dim(start), b.dim(step)) == (0, 1):
        return shaping.count_to(b, b.dim(stop))
    if length == 0:
        return shaping.empty(b, [0], start.dtype)
    return b.range(start, stop, step, b.sizes.settled([length]))


def linspace(b: Builder, node: TfNode, start: Operand, stop: Operand, count: Operand) -> Operand:
    gaps = arithmetic.floats(b, b.max(b.sub(count, 1), 1))
    steps = arithmetic.floats(b, shaping.count_to(b, b.dim(count)))
    return b.add(start, b.mul(steps, b.div(b.sub(stop, start), gaps)))


def one_hot(
    b: Builder, node: TfNode, indices: Operand, depth: Operand, on: Operand, off: Operand
) -> Operand:
    hot = indexing.one_hot(b, arithmetic.cast(b, indices, INT32), b.dim(depth))
    return shaping.move_axis(b, arithmetic.select(b, hot, on, off), -1, node.get("axis", -1))


def broadcast_args(b: Builder, node: TfNode, *shapes: Operand) -> Operand:
    rank = max(len(b.dims(shape)) for shape in shapes)
    first, second = (b.vector([1] * (rank - len(b.dims(x))) + b.dims(x)) for x in shapes)
    return b.where(b.equal(first, 1), second, first) if rank else first


OPERATORS: Table = {
    "BroadcastArgs": broadcast_args,
    "Fill": fill,
    "LinSpace": linspace,
    "OneHot": one_hot,
    "Ones": lambda b, node, shape: shaping.fill(b, b.dims(shape), 1, node.get("T", FLOAT32)),
    "OnesLike": lambda b, node, x: shaping.fill(b, x.shape, 1, x.dtype),
    "Range": arange,
    "Rank": lambda b, node, x: b.scalar(x.rank),
    "Shape": lambda b, node, x: b.shape_of(x),
    "ShapeN": lambda b, node, *tensors: [b.shape_of(x) for x in tensors],
    "Size": lambda b, node, x: b.scalar(product(x.shape)),
    "Zeros": lambda b, node, shape: shaping.fill(b, b.dims(shape), 0, node.get("T", FLOAT32)),
    "ZerosLike": lambda b, node, x: shaping.fill(b, x.shape, 0, x.dtype),
}
