"""Writes the dense layers of a large model as 1x1 convolutions.

MatMul(x[B, L, K], w) + b   =>   x as [1, K, B * L, 1] -> Conv(w, b) -> back to [B, L, N]

Weights that do not fit the cache come from memory on every run. The blocked convolution reads them
in small pieces between its sums, where MatMul waits for a whole panel. It also adds the bias, and
a feed-forward block stays in its layout throughout.
"""

import math
from typing import NamedTuple

import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, Emitter, attribute, dims, operand, traits
from nnconv.plugins.backends.ort.forms.blocks import BLOCK

_FIRST_OPSET = 11
_FEWEST_WEIGHTS = 1 << 16
# Fewer stay in the cache. More take too long to transpose, and too much memory to load.
_WEIGHTS_IN_ALL = range(1 << 22, 1 << 27)
# With more, the wait for the weights no longer counts, and the two forms are level.
_MOST_ROWS = 128
_LONGEST_ACTIVATION = 8
_ACTIVATING = traits.UNARY | traits.ARITHMETIC


class _Layer(NamedTuple):
    product: ir.Node
    outputs: int
    inputs: int
    bias: Value | None
    last: ir.Node
    """The product, or the Add of its bias."""


class _Image(NamedTuple):
    value: Value
    rows_of: Value
    """The tensor that its rows were taken from."""


def convolve_dense_layers(context: Context) -> int:
    op = context.op
    layers = [layer for node in api.walk(op, "Gemm", "MatMul") if (layer := _layer(node))]
    total = sum(layer.inputs * layer.outputs for layer in layers)
    if op.opset < _FIRST_OPSET or total not in _WEIGHTS_IN_ALL:
        return 0
    if context.choose("dense_layers", ["product", "convolution"]) == "product":
        return 0
    writer = _Writer(op)
    for layer in layers:
        writer.write(layer)
    return len(layers)


def _layer(node: ir.Node) -> _Layer | None:
    x, weights, bias = operand(node, 0), operand(node, 1), api.optional_operand(node, 2)
    is_plain = attribute(node, "alpha", 1) == attribute(node, "beta", 1) == 1
    if not is_plain or attribute(node, "transA") or x.dtype != api.FLOAT32:
        return None
    # Shared weights would be stored twice.
    if api.rank(weights) != 2 or not (api.can_derive(weights) and api.sole_user(weights)):
        return None
    outputs, inputs = api.sizes_of(weights)[:: 1 if attribute(node, "transB") else -1]
    if inputs % BLOCK or outputs < 4 * BLOCK or inputs * outputs < _FEWEST_WEIGHTS:
        return None
    if api.rank(x) not in (2, 3) or not 0 < _known_rows(x) <= _MOST_ROWS:
        return None

    def is_bias(y: Value) -> bool:
        return api.is_constant(y) and dims(y) == (outputs,)

    if bias is not None:
        return _Layer(node, outputs, inputs, bias, node) if is_bias(bias) else None
    if addition := api.sole_user(node.outputs[0], "Add"):
        for bias in filter(is_bias, api.operands(addition)):
            return _Layer(node, outputs, inputs, bias, addition)
    return _Layer(node, outputs, inputs, None, node)


def _filter(op: Emitter, layer: _Layer) -> Value:
    order = (0, 1) if attribute(layer.product, "transB") else (1, 0)
    weights, shape = operand(layer.product, 1), (layer.outputs, layer.inputs, 1, 1)
    return api.derive(op, lambda data: data.transpose(order).reshape(shape), [weights], shape)


def _known_rows(x: Value) -> int:
    return math.prod(size for size in _leading(x) if isinstance(size, int))


def _is_number(x: Value) -> bool:
    return api.is_constant(x) and dims(x) in ((), (1,))


def _leading(x: Value) -> api.Sizes:
    return (dims(x) or ())[:-1]


class _Writer:
    def __init__(self, op: Emitter) -> None:
        self._op = op
        self._inputs: dict[Value, _Image] = {}
        self._results: dict[Value, _Image | None] = {}
        self._measured: dict[Value, tuple[Value, Value]] = {}

    def write(self, layer: _Layer) -> None:
        op, x = self._op, operand(layer.product, 0)
        api.emit_before(op, layer.product)
        image = self._activated(x, _LONGEST_ACTIVATION) or self._image(x, layer.inputs)
        convolved = op.Conv(image.value, _filter(op, layer), layer.bias, kernel_shape=[1, 1])
        # Measuring `x` itself would keep it computed beside its image.
        measured = image.rows_of if _leading(x) == _leading(image.rows_of) else x
        shape = op.Concat(self._sizes(measured)[0], [layer.outputs], axis=0)
        allowzero = 1 if op.opset >= 14 else None
        result = op.Reshape(op.Transpose(convolved, perm=[0, 2, 3, 1]), shape, allowzero=allowzero)
        self._results[result] = _Image(convolved, image.rows_of)
        api.replace(op, layer.last, [result])

    def _image(self, x: Value, channels: int) -> _Image:
        op = self._op
        if x not in self._inputs:
            rows = op.Reshape(x, op.Concat([-1], self._sizes(x)[1], [1, channels], axis=0))
            rows.shape = ir.Shape([None, None, 1, channels])
            self._inputs[x] = _Image(op.transpose(rows, api.CHANNELS_FIRST), x)
        return self._inputs[x]

    def _sizes(self, x: Value) -> tuple[Value, Value]:
        """The sizes before the last, for a Reshape, and the height of the image.

        A convolution takes an empty batch but no empty image, so the height is at least 1.
        """
        op, sizes = self._op, _leading(x)
        if all(isinstance(size, int) for size in sizes):
            return op.const(sizes, api.INT64), op.const([_known_rows(x)], api.INT64)
        if x not in self._measured:
            leading = op.Slice(op.Shape(x), [0], [-1])
            rows = op.Concat(op.ReduceProd(leading), [1], axis=0)
            if op.opset < 14 and len(sizes) == 2:  # a 0 would mean "as in the image"
                leading = op.Where(op.Equal(leading, 0), op.const([0, -1], api.INT64), leading)
            self._measured[x] = leading, op.ReduceMax(rows)
        return self._measured[x]

    def _activated(self, x: Value, depth: int) -> _Image | None:
        """The image of `x`, if it is an element-wise function of earlier layers' results."""
        node = api.producer(x, "Reshape", *_ACTIVATING)
        if x in self._results or node is None or not depth:
            return self._results.get(x)
        if node.op_type == "Reshape":
            before, after = api.static_shape(node.inputs[0]), api.static_shape(x)
            keeps_rows = before and after and before[-1] == after[-1]
            return self._activated(operand(node, 0), depth - 1) if keeps_rows else None
        varying = [y for y in node.inputs if y and not _is_number(y)]
        images = {
            y: image
            for y in varying
            if dims(y) == dims(varying[0]) and (image := self._activated(y, depth - 1))
        }
        origins = {image.rows_of for image in images.values()}
        self._results[x] = None
        if len(images) == len(set(varying)) and len(origins) == 1:
            operands = (images[y].value if y in images else y for y in node.inputs)
            self._results[x] = _Image(api.again(self._op, node, *operands)[0], origins.pop())
        return self._results[x]
