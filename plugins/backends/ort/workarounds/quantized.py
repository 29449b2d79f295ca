"""Keeps ONNX Runtime from fusing QDQ groups into kernels that compute otherwise."""

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, again, attribute, dims, operand, operands, producer, rank
from nnconv.plugins.backend import Faults, quantization
from nnconv.plugins.backends.ort.workarounds.barriers import barrier, behind_barrier, source_of

_ONE_SCALE = "the optimiser gives data with several scales to kernels that take one"

fault = Faults(seen_in="ONNX Runtime 1.32")


def dequantizer_of(x: Value | None) -> ir.Node | None:
    """The DequantizeLinear that gives `x`, or that the optimiser will repeat in front of it."""
    return source_of(x, "DequantizeLinear", quantization.PASS_QUANTIZATION_ON)


@fault(
    " ".join(sorted(api.traits.PRODUCTS)),
    api.FLOATS,
    "beside a quantized operand, the optimiser quantizes a float one, "
    "and overlooks a bias's scale and the axis of the weights' scales",
)
def _product_in_floats(context: Context, node: ir.Node) -> list[Value] | None:
    x, weights, *bias = operands(node)
    of_x, of_weights = dequantizer_of(x), dequantizer_of(weights)
    if of_x and of_weights and _suits_integer_kernel(node, of_x, of_weights):
        return None
    # Left as they are, these would go to MatMulNBits, which rounds the other operand to 8 bits.
    if node.op_type in ("Gemm", "MatMul") and (stored := _stored_bytes(weights)):
        weights = quantization.dequantize(context, stored) or weights
    if not of_x and weights is node.inputs[1]:
        return None
    return again(context.op, node, barrier(context.op, x) if of_x else x, weights, *bias)


def _stored_bytes(weights: Value) -> ir.Node | None:
    node = producer(weights, "DequantizeLinear")
    if node is None or rank(weights) != 2 or operand(node, 0).dtype not in (api.INT8, api.UINT8):
        return None
    return node if _is_of_weights(node) else None


def _suits_integer_kernel(node: ir.Node, of_x: ir.Node, of_weights: ir.Node) -> bool:
    """It takes 8-bit data with one scale, a scale for each channel, and a bias in their units."""
    if operand(of_x, 0).dtype not in (api.INT8, api.UINT8):
        return False
    x_scale, scale = (api.constant_of(y.inputs[1]) for y in (of_x, of_weights))
    if x_scale is None or scale is None or attribute(of_weights, "block_size"):
        return True
    is_moved = node.inputs[1] is not of_weights.outputs[0]
    if x_scale.size > 1 or not (scale.size == 1 or is_moved or _is_per_output(node, of_weights)):
        return False
    bias = api.optional_operand(node, 2)
    return bias is None or _suits_sums(bias, x_scale.item() * scale.ravel())


def _is_per_output(node: ir.Node, of_weights: ir.Node) -> bool:
    own = rank(of_weights.inputs[0])
    if not own or (node.op_type == "MatMul" and own != 2):
        return False
    is_first = node.op_type == "Conv" or attribute(node, "transB")
    return bool(attribute(of_weights, "axis", 1) % own == (0 if is_first else 1))


def _suits_sums(bias: Value, scale: api.Array) -> bool:
    """Whether a bias is in the units of the kernel's int32 sums, or can be rounded to them."""
    if (floats := api.constant_of(bias)) is not None:
        return bool(np.abs(floats).max(initial=0) < 2.0**30 * np.abs(scale).max())
    if (node := dequantizer_of(bias)) is None or (own := api.constant_of(node.inputs[1])) is None:
        return True
    zero_point = api.constant_of(api.optional_operand(node, 2))
    if (zero_point is not None and zero_point.any()) or len({own.size, scale.size} - {1}) > 1:
        return False
    return np.allclose(own.ravel(), scale, rtol=1e-5, atol=0)


@fault("Softmax", api.FLOATS, "the integer kernel rounds 1 / scale down, so 255 levels become 254")
def _in_floats(context: Context, node: ir.Node) -> list[Value] | None:
    return behind_barrier(context, node) if dequantizer_of(node.inputs[0]) else None


@fault(
    "AveragePool",
    api.FLOATS,
    "the integer kernel counts what a ceil_mode window has past the padding",
)
def _overhanging_pool_in_floats(context: Context, node: ir.Node) -> list[Value] | None:
    is_miscounted = attribute(node, "ceil_mode") and attribute(node, "count_include_pad")
    is_fused = is_miscounted and dequantizer_of(node.inputs[0])
    return behind_barrier(context, node) if is_fused else None


@fault(
    "QuantizeLinear",
    api.FLOATS,
    "the optimiser merges two roundings into one, with a third scale",
    upstream="https://github.com/microsoft/onnxruntime/issues/25259",
)
def _requantize_apart(context: Context, node: ir.Node) -> list[Value] | None:
    earlier = source_of(node.inputs[0], "DequantizeLinear")
    if earlier is None or not producer(earlier.inputs[0], "QuantizeLinear"):
        return None
    own, other = ([api.optional_operand(y, i) for i in (1, 2)] for y in (node, earlier))
    return None if all(map(_are_equal, own, other, strict=True)) else behind_barrier(context, node)


@fault(
    "QuantizeLinear",
    api.FLOATS,
    "the optimiser rounds before a MaxPool too, which changes its indices",
)
def _quantize_apart_from_indices(context: Context, node: ir.Node) -> list[Value] | None:
    pool = source_of(node.inputs[0], "MaxPool", ("Squeeze", "Unsqueeze"))
    return behind_barrier(context, node) if pool and len(pool.outputs) > 1 else None


@fault("QuantizeLinear", api.FLOATS, _ONE_SCALE)
def _quantize_per_axis_apart(context: Context, node: ir.Node) -> list[Value] | None:
    is_fused = operand(node, 0).producer() and _has_several_scales(node)
    return behind_barrier(context, node) if is_fused else None


@fault("DequantizeLinear", (api.INT8, api.UINT8), _ONE_SCALE)
def _dequantize_per_axis_apart(context: Context, node: ir.Node) -> Value | None:
    if _is_of_weights(node) or not _has_several_scales(node):
        return None
    return barrier(context.op, *again(context.op, node, *node.inputs))


def _has_several_scales(node: ir.Node) -> bool:
    return dims(node.inputs[1]) not in ((), (1,), None)


def _is_of_weights(dequantizer: ir.Node) -> bool:
    quantizer = producer(dequantizer.inputs[0], "QuantizeLinear")
    return api.is_constant((quantizer or dequantizer).inputs[0])


def _are_equal(a: Value | None, b: Value | None) -> bool:
    first, second = api.constant_of(a), api.constant_of(b)
    return a is b or (first is not None and second is not None and np.array_equal(first, second))


@fault("Cast", [api.INT32], "the optimiser fuses MatMulInteger with scales and a bias of any shape")
def _sums_apart(context: Context, node: ir.Node) -> Value | None:
    """Hides the Cast of a MatMulInteger from scales or a bias that are not one for each column."""
    product, sums = producer(node.inputs[0], "MatMulInteger"), node.outputs[0]
    if product is None or (scaling := api.sole_user(sums, "Mul")) is None:
        return None
    sizes = dims(product.inputs[1]) or ()
    scales = next((producer(y, "Mul") for x, y in api.either_way(scaling) if x is sums), None)
    scaled = scaling.outputs[0]
    biases = [
        y
        for x, y in api.either_way(api.sole_user(scaled, "Add"))
        if x is scaled and api.is_constant(y)
    ]
    if scales is None or (
        len(sizes) == 2
        and all(dims(y) in ((), (1,), sizes[1:], None) for y in scales.inputs)
        and all(dims(y) == sizes[1:] for y in biases)
    ):
        return None
    return barrier(context.op, *again(context.op, node, *node.inputs))


@api.for_each(*api.traits.PRODUCTS)
def _float_bias_apart(context: Context, node: ir.Node) -> list[Value] | None:
    bias = api.optional_operand(node, 2)
    is_mixed = bias and dequantizer_of(node.inputs[0]) and not dequantizer_of(bias)
    return behind_barrier(context, node) if is_mixed and context.op.opset < 11 else None


@api.for_each("DequantizeLinear", "QuantizeLinear")
def _with_scalar_scale(context: Context, node: ir.Node) -> list[Value] | None:
    x, *parameters = operands(node)
    if dims(parameters[0]) != (1,) or attribute(node, "block_size") or _is_of_weights(node):
        return None
    known = [data.reshape(()) for y in parameters if (data := api.constant_of(y)) is not None]
    is_known = len(known) == len(parameters)
    return again(context.op, node, x, *map(context.op.const, known)) if is_known else None


SCALAR_SCALES = api.Pass("scalar-scales", _with_scalar_scale)
"""The optimiser gives a scale of shape [1] to kernels that refuse it, such as a pool's."""

BIAS_BEFORE_ROUND = api.Pass("bias-before-round", _float_bias_apart)
"""The optimiser quantizes a float bias with Round, even at opset 10, which has none."""
