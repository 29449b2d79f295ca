"""Writes one layer as a float32 model of its own, in a form that is ready to be rounded.

    plain:      x -> MatMul(W) -> Add(b)
    smoothed:   x -> Sub(m) -> Mul(1 / s) -> Div(r) -> MatMul(s W) -> Mul(r) -> Add(m W + b)

Both compute the same. In the second, `m` centres each channel, `s` moves half of its spread into
the weights (SmoothQuant), and `r` is each row's largest magnitude, so that neither an outlying
channel nor an outlying token sets the step for all the others.

A convolution is always plain. Its bias makes up for the mean error that rounded weights will have.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import FLOAT32, Array
from nnconv.converter.passes.matching import attribute, constant_of
from nnconv.converter.quantization.layers import Layer, Product

type Form = Literal["plain", "smoothed"]

_AXES_ARE_OPERANDS = 18
# Smoothed data reaches 2**6, and no row is divided by less than 2**-12: both suit float16.
_LARGEST_SMOOTHED, _SMALLEST_ROW = 2.0**6, 2.0**-12


@dataclass(frozen=True)
class Channels:
    """What calibration saw in each channel of a tensor."""

    mean: Array
    lowest: Array
    highest: Array


def plain(layer: Layer, host: ir.Model) -> ir.Model:
    """The layer as it is. Like every form, it keeps the host's names for its input and results."""
    op, x = _start(layer, host, "int8")
    write = {"convolution": _convolution, "matrix": _matrix, "table": _table}[layer.kind]
    return _finish(op, layer, [write(op, x, product) for product in layer.products])


def smoothed(layer: Layer, host: ir.Model, seen: Channels) -> ir.Model:
    op, x = _start(layer, host, "smoothed")
    return _finish(op, layer, _smoothed(op, x, layer.products, seen))


def with_corrected_bias(layer: Layer, host: ir.Model, seen: Channels, largest: int) -> ir.Model:
    """A plain convolution whose weights are going to be rounded to `largest` steps each way."""
    op, x = _start(layer, host, "int8")
    (product,) = layer.products
    weights, groups = product.weights(), attribute(product.node, "group", 1)
    kernels = weights.reshape(*weights.shape[:2], -1)
    steps = np.abs(kernels).max(axis=(1, 2), keepdims=True) / largest
    errors = (np.round(kernels / np.where(steps, steps, 1)) * steps - kernels).sum(axis=2)
    means = seen.mean.reshape(groups, 1, -1)
    shift = (errors.reshape(groups, -1, means.shape[2]) * means).sum(axis=2).ravel()
    return _finish(op, layer, [_convolution(op, x, product, shift)])


def _start(layer: Layer, host: ir.Model, label: str) -> tuple[Emitter, Value]:
    dtype = layer.input.type if layer.kind == "table" else ir.TensorType(FLOAT32)
    x = Value(name=layer.input.name, type=dtype, shape=layer.input.shape)
    graph = ir.Graph([x], [], nodes=[], opset_imports={"": host.opset_imports[""]}, name="layer")
    op = Emitter(ir.Model(graph, ir_version=host.ir_version))
    op.origin = f"{layer.results[0]}/{label}"
    return op, x


def _finish(op: Emitter, layer: Layer, results: Sequence[Value]) -> ir.Model:
    for y, product in zip(results, layer.products, strict=True):
        y.name, y.shape = product.result.name, product.result.shape
        op.graph.outputs.append(y)
    return op.model


def _convolution(op: Emitter, x: Value, product: Product, shift: Array | int = 0) -> Value:
    bias = constant_of(product.bias)
    bias = (np.zeros(product.shape[0]) if bias is None else bias) - shift
    y = op.Conv(x, _own(op, product.weights()), _own(op, bias), **product.node.attributes)
    if (last := product.result.producer()) is None or last is product.node:
        return y
    return op.emit(last.op_type, y, *(op.const(constant_of(bound)) for bound in last.inputs[1:]))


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
    mean = seen.mean.astype(np.float32)
    spread = _floored(np.maximum(seen.highest - mean, mean - seen.lowest))
    weight = _floored(np.max([np.abs(matrix).max(axis=1) for matrix in matrices], axis=0))
    factors = np.sqrt(spread / weight)
    factors *= (spread / factors).max() / _LARGEST_SMOOTHED
    x = op.Mul(op.Sub(x, _own(op, mean)), _own(op, 1 / factors))
    if op.opset < _AXES_ARE_OPERANDS:
        largest = op.ReduceMax(op.Abs(x), axes=[-1])
    else:
        largest = op.ReduceMax(op.Abs(x), [-1])
    largest = op.Add(largest, _SMALLEST_ROW)
    x, results = op.Div(x, largest), []
    for product, matrix in zip(products, matrices, strict=True):
        bias = np.einsum("k,kn->n", mean, matrix)  # BLAS would round by its thread count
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
