"""Matrix products and normalisations."""

from functools import partial

from nnconv.converter.frontends.tfjs.blocks import arithmetic, shaping
from nnconv.converter.frontends.tfjs.blocks.einsum import einsum
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators._common import Table, is_channels_first
from nnconv.converter.frontends.tfjs.operators.convolution import fused
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import product
from nnconv.converter.graph.graph import Operand


def matmul(b: Builder, node: TfNode, x: Operand, y: Operand, *extras: Operand) -> Operand:
    transposed = (
        node.get("transpose_a", False) or node.get("adj_x", False),
        node.get("transpose_b", False) or node.get("adj_y", False),
    )
    return fused(b, node, extras, partial(arithmetic.matmul, b, x, y, transposed=transposed))


def band_part(b: Builder, node: TfNode, x: Operand, lower: Operand, upper: Operand) -> Operand:
    rows, columns = (shaping.count_to(b, size) for size in x.shape[-2:])
    below = b.sub(shaping.unsqueeze(b, rows, 1), columns)
    within = [
        b.logicalOr(b.lesser(limit, 0), b.lesserOrEqual(distance, limit))
        for distance, limit in ((below, lower), (b.neg(below), upper))
    ]
    return b.where(b.logicalAnd(*within), x, b.constant(0, x.dtype))


def batch_norm(
    b: Builder,
    node: TfNode,
    x: Operand,
    scale: Operand,
    offset: Operand,
    mean: Operand,
    variance: Operand,
) -> Operand:
    axis = 1 if is_channels_first(node) else x.rank - 1
    epsilon = node.get("epsilon", 0.001)
    if shaping.is_empty(mean):
        # is_training, which is how TensorFlow writes instance and layer normalisation.
        others = [at for at in range(x.rank) if at != axis]
        centre = arithmetic.reduce(b, "reduceMean", x, others, keep=True)
        deviation = b.sub(x, centre)
        variance = arithmetic.reduce(b, "reduceMean", b.mul(deviation, deviation), others)
        mean = shaping.squeeze(b, centre, others)
    return b.batchNormalization(
        x, mean, variance, scale=scale, bias=offset, axis=axis, epsilon=epsilon
    )


def local_response_norm(b: Builder, node: TfNode, x: Operand) -> Operand:
    radius = node.get("depth_radius", 5)
    squares = shaping.reshape(b, b.mul(x, x), (x.shape[0], 1, product(x.shape[1:-1]), x.shape[-1]))
    padded = shaping.pad(b, squares, [(0, 0), (0, 0), (0, 0), (radius, radius)])
    means = shaping.reshape(
        b, b.averagePool2d(padded, windowDimensions=[1, 2 * radius + 1]), x.shape
    )
    base = b.add(b.mul(means, node.get("alpha", 1.0) * (2 * radius + 1)), node.get("bias", 1.0))
    return b.mul(x, b.pow(base, -node.get("beta", 0.5)))


OPERATORS: Table = {
    **dict.fromkeys(
        ("MatMul", "_FusedMatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), matmul
    ),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"), batch_norm),
    **dict.fromkeys(
        ("LogSoftmax", "Softmax"), lambda b, node, x: arithmetic.activate(b, node.op, x)
    ),
    "Einsum": lambda b, node, *operands: einsum(b, node.get("equation"), operands),
    "LRN": local_response_norm,
    "MatrixBandPart": band_part,
}
