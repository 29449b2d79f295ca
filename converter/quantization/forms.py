"""Writes one layer as a float32 model of its own, in a form that is ready to be rounded.

plain:      x -> MatMul(W) -> Add(b)
smoothed:   x -> Sub(m) -> Mul(1 / s) -> Div(r) -> MatMul(s W) -> Mul(r) -> Add(m W + b)

Both compute the same. In the second, `m` centres each channel, `s` moves half of its spread into
the weights (SmoothQuant), and `r` is each row's largest magnitude, so that neither an outlying
channel nor an outlying token sets the step for all the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32, Array
from nnconv.converter.passes.matching import constant_of
from nnconv.converter.quantization.layers import Layer, Product

type Form = Literal["plain", "smoothed"]

_AXES_ARE_OPERANDS = 18
# Smoothed data reaches 2**6, and no row is divided by less than 2**-12: both suit float16.
_LARGEST_SMOOTHED, _SMALLEST_ROW = 2.0**6, 2.0**-12


@dataclass(frozen=True)
class Channels:
    """What calibration saw along the last axis of a tensor."""

    mean: Array
    lowest: Array
    highest: Array


def layer_model(layer: Layer, host: ir.Model, channels: Channels | None = None) -> ir.Model:
    """The layer, smoothed if its input's `channels` are given. It keeps the host's names."""
    x = Value(name=layer.input.name, type=layer.input.type, shape=layer.input.shape)
    if layer.kind != "table":
        x.dtype = FLOAT32
    graph = ir.Graph([x], [], nodes=[], opset_imports={"": host.opset_imports[""]}, name="layer")
    op = Emitter(ir.Model(graph, ir_version=host.ir_version))
    op.origin = f"{layer.results[0]}/{'smoothed' if channels else 'int8'}"
    if channels:
        results = _smoothed(op, x, layer.products, channels)
    else:
        write = {"convolution": _convolution, "matrix": _matrix, "table": _table}[layer.kind]
        results = [write(op, x, product) for product in layer.products]
    for y, product in zip(results, layer.products, strict=True):
        y.name, y.shape = product.result.name, product.result.shape
        graph.outputs.append(y)
    return op.model


def _convolution(op: Emitter, x: Value, product: Product) -> Value:
    def again(node: ir.Node, data: Value) -> Value:
        constants = [c and op.const(ir.Tensor(np.asarray(constant_of(c)))) for c in node.inputs[1:]]
        return op.emit(node.op_type, data, *constants, **node.attributes)

    y, last = again(product.node, x), product.result.producer()
    return y if last is None or last is product.node else again(last, y)


def _matrix(op: Emitter, x: Value, product: Product) -> Value:
    weights, bias = _own(op, product.weights()), constant_of(product.bias)
    if bias is None:
        return op.MatMul(x, weights)
    if x.shape is not None and len(x.shape) == 2:  # a static Gemm adds its bias before rounding
        return op.Gemm(x, weights, _own(op, bias.ravel()))
    return op.Add(op.MatMul(x, weights), _own(op, bias.ravel()))


def _table(op: Emitter, indices: Value, product: Product) -> Value:
    """Quantizers give a table one scale. Each row gets its own here."""
    table = product.weights()
    largest = np.abs(table).max(axis=1, keepdims=True)
    rows = op.Gather(_own(op, table / np.where(largest > 0, largest, 1)), indices)
    return op.Mul(rows, op.Gather(_own(op, largest), indices))


def _smoothed(op: Emitter, x: Value, products: Sequence[Product], seen: Channels) -> list[Value]:
    matrices = [product.weights() for product in products]
    spread = _floored(np.maximum(seen.highest - seen.mean, seen.mean - seen.lowest))
    weight = _floored(np.max([np.abs(matrix).max(axis=1) for matrix in matrices], axis=0))
    factors = np.sqrt(spread / weight)
    factors *= (spread / factors).max() / _LARGEST_SMOOTHED
    x = op.Mul(op.Sub(x, _own(op, seen.mean)), _own(op, 1 / factors))
    if op.opset < _AXES_ARE_OPERANDS:
        largest = op.ReduceMax(op.Abs(x), axes=[-1])
    else:
        largest = op.ReduceMax(op.Abs(x), [-1])
    largest = op.Add(largest, _SMALLEST_ROW)
    x, results = op.Div(x, largest), []
    for product, matrix in zip(products, matrices, strict=True):
        bias = np.einsum("k,kn->n", seen.mean, matrix)  # BLAS would round by its thread count
        if (own := constant_of(product.bias)) is not None:
            bias += own.ravel()
        y = op.MatMul(x, _own(op, matrix * factors.astype(np.float32)[:, None]))
        results.append(op.Add(op.Mul(y, largest), _own(op, bias)))
    return results


def _floored(magnitudes: Array) -> Array:
    """A channel that was nearly still in calibration may not be so later."""
    return np.maximum(magnitudes, np.median(magnitudes) / 4 or magnitudes.max() / 4 or 1)


def _own(op: Emitter, data: Array) -> Value:
    """A constant that no other node reads, since a quantizer changes it for all its readers."""
    return op.const(ir.Tensor(data.astype(np.float32, copy=False)))
