"""Transformer layers as PyTorch exports them, which runtimes fuse whole, and near misses."""

import math

import numpy as np

from nnconv.converter.graph.datatypes import INT64
from tests.differential.onnx_patterns import biased, pattern, written_out_norm
from tests.differential.onnx_recipes import BOOL


def usual_norm(d, x):
    if d.opset < 17:
        return written_out_norm(d, x)
    parameters = (d.weights(x.dtype, x.shape[-1:], 1) for _ in range(2))
    return d.LayerNormalization(x, *parameters, axis=d.mostly(-1, -2), **d.some(epsilon=0.1))


def embeddings(d, batch, length, width):
    def embedded(ids, constant=0, rows=6):
        table = d.weights(d.float_type, (rows, width), 1)
        return d.Gather(table, d.new(INT64, ids.shape, constant, ids))

    def words():
        return embedded(d.numbers.integers(d.pick(0, 0, -6), 6, (batch, length)))

    positions = d.mostly(np.arange(length), np.arange(length)[::-1])
    positions = np.tile(positions, (d.pick(1, batch), 1))
    y = d.Add(words(), embedded(positions, 1, d.pick(length, 6)))
    return d.Add(y, words()) if d.chance(0.6) else y


def masked(d, scores):
    batch, length = scores.shape[0], scores.shape[-1]
    if d.is_odd():
        return d.Where(d.const(np.tri(length), BOOL), scores, d.const(-1e3, scores.dtype))
    kept = np.arange(length) < d.numbers.integers(1, length + 1, (batch, 1))
    kept = d.new(INT64, kept.shape, 0, d.pick(kept, kept, kept[:, ::-1]))
    kept = d.Cast(d.Unsqueeze(d.Unsqueeze(kept, axes=[1]), axes=[2]), to=int(scores.dtype))
    return d.Add(scores, d.Mul(d.Sub(1.0, kept), d.pick(-1e4, -1e4, -2.0)))


@pattern
def encoder_layer(d):
    width = d.pick(4, 8)
    shape = d.between(1, 3), d.pick(2, 3, 5), width
    heads = d.divisor(width)
    if not d.pool and d.chance(0.6):  # with fixed sizes, a product becomes a Gemm first
        d.sizes = {f"n{size}": size for size in shape[:2]}

    def dense(y):
        return biased(d, d.MatMul(y, d.weights(y.dtype, (width, width), 1)))

    def split(order):
        return d.Transpose(d.Reshape(dense(x), [0, 0, heads, width // heads]), perm=order)

    x = embeddings(d, *shape) if d.chance(0.6) else d.like(d.float_type, shape, 0)
    x = usual_norm(d, x)
    scores = d.MatMul(split([0, 2, 1, 3]), split([0, 2, 3, 1]))
    scores = d.Div(scores, d.mostly(math.sqrt(width // heads), 3.0))
    scores = scores if d.is_odd() else masked(d, scores)
    mixed = d.MatMul(d.Softmax(scores, axis=d.mostly(3, 2, -1)), split([0, 2, 1, 3]))
    y = d.Reshape(d.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, width])
    return usual_norm(d, d.Add(dense(y), x))
