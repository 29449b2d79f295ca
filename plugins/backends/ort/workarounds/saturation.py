"""Stores int8 weights as uint8, so that ONNX Runtime's integer kernels are right without VNNI.

There its uint8 by int8 kernels add pairs of products in 16 bits, which saturate unless the weights
stay within 64. Its uint8 by uint8 kernels are exact. Seen in 1.32; the runtime does the same if a
session sets `session.x64quantprecision`, which a model cannot ask for.
Upstream: https://github.com/microsoft/onnxruntime/issues/6004
"""

from functools import cache, partial

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, attribute, dims, operand, producer
from nnconv.plugins.backends.ort.workarounds.quantized import dequantizer_of

_LARGEST_SAFE_WEIGHT = 64
_OFFSET = 128
_WEIGHTS_AND_ZERO_POINT = {
    ("", "MatMulInteger"): (1, 3),
    ("", "QLinearConv"): (3, 5),
    ("", "QLinearMatMul"): (3, 5),
    ("com.microsoft", "DynamicQuantizeMatMul"): (1, 3),
    ("com.microsoft", "MatMulIntegerToFloat"): (1, 5),
    ("com.microsoft", "QAttention"): (1, 7),
    ("com.microsoft", "QGemm"): (3, 5),
}
_FLOAT_PRODUCTS = ("Conv", "Gemm", "MatMul")
_PRODUCTS = ("ConvInteger", *_FLOAT_PRODUCTS, *(name for _, name in _WEIGHTS_AND_ZERO_POINT))


def _make_weights_unsigned(context: Context) -> int:
    op, main, changes = context.op, context.graph, 0
    if not (products := op.nodes(*_PRODUCTS, nested=True)):
        return 0
    shifted = cache(partial(api.derive, op, _shift, dtype=api.UINT8))  # weights may be shared
    for product in products:
        if product.graph is None or (found := _holder_of_weights(product)) is None:
            continue
        node, at, zero_at = found
        zero_point = api.optional_operand(node, zero_at)
        if node.graph is None or not _may_saturate(product, operand(node, at), zero_point):
            continue
        op.graph = node.graph
        api.emit_before(op, node)
        zero_point = zero_point or _zero_point_of(op, node)
        for index, x in ((at, operand(node, at)), (zero_at, zero_point)):
            is_shared = api.is_constant(x) and node.graph is main
            api.set_operand(node, index, shifted((x,)) if is_shared else _unsigned(op, x))
        changes += 1
    op.graph, op.anchor = main, None
    if changes:
        api.remove_unused_constants(main)
        context.note(
            "int8 weights are stored as uint8, or sums would saturate on processors without VNNI; "
            "weights of 7 bits (reduce_range) would keep ONNX Runtime's faster kernels"
        )
    return changes


UNSIGNED_WEIGHTS = api.Pass("unsigned-weights", _make_weights_unsigned)


def _holder_of_weights(product: ir.Node) -> tuple[ir.Node, int, int] | None:
    """The node that reads a product's integer weights, and where it has them and their zero."""
    if producer(product.outputs[0], "ConvInteger"):  # its kernel has the operands the other way
        return (product, 0, 2) if operand(product, 1).dtype == api.UINT8 else None
    if places := _WEIGHTS_AND_ZERO_POINT.get((product.domain, product.op_type)):
        # Signed data has kernels of its own, and none for unsigned weights.
        return None if operand(product, 0).dtype == api.INT8 else (product, *places)
    if product.domain or product.op_type not in _FLOAT_PRODUCTS:
        return None
    of_x, of_weights = map(dequantizer_of, product.inputs[:2])
    is_fused = of_x and of_weights and api.static_shape(of_weights.inputs[1]) is not None
    return (of_weights, 0, 2) if of_weights and is_fused else None


def _may_saturate(product: ir.Node, weights: Value, zero_point: Value | None) -> bool:
    group, zeros = attribute(product, "group", 1), api.constant_of(zero_point)
    is_depthwise = group > 1 and (dims(weights) or ())[:2] == (group, 1)
    # The depthwise kernel is exact, but takes only one zero point.
    has_one_zero = zero_point is None or (zeros is not None and np.unique(zeros).size == 1)
    if weights.dtype != api.INT8 or (is_depthwise and has_one_zero):
        return False
    data = api.constant_of(weights)
    return (
        data is None or max(-int(data.min(initial=0)), data.max(initial=0)) > _LARGEST_SAFE_WEIGHT
    )


def _zero_point_of(op: api.Emitter, node: ir.Node) -> Value:
    """The zero point that a node has when it names none."""
    has_scale = node.op_type in ("DequantizeLinear", "QuantizeLinear")
    return op.const(
        np.zeros((api.static_shape(node.inputs[1]) or ()) if has_scale else (), np.int8)
    )


def _unsigned(op: api.Emitter, x: Value) -> Value:
    if api.is_constant(x):
        return api.derive(op, _shift, [x], dtype=api.UINT8)
    quantizer = producer(x, "QuantizeLinear")
    if quantizer and (zero_point := api.optional_operand(quantizer, 2)):
        attributes = {k: v for k, v in quantizer.attributes.items() if k != "output_dtype"}
        return op.QuantizeLinear(*quantizer.inputs[:2], _unsigned(op, zero_point), **attributes)
    return op.Cast(op.Add(op.Cast(x, to=api.INT32), _OFFSET), to=api.UINT8)


def _shift(levels: api.Array) -> api.Array:
    return levels.view(np.uint8) ^ np.uint8(_OFFSET)
