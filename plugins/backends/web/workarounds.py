"""Ways around faults that onnxruntime-web has, and the newer ONNX Runtime of `ort:cpu` has not."""

import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, attribute, operands, padding
from nnconv.plugins.backend import Faults, quantization
from nnconv.plugins.backends.ort.workarounds.barriers import behind_barrier, source_of

fault = Faults(seen_in="onnxruntime-web 1.31.1")


@fault(
    "AveragePool MaxPool",
    api.NUMBERS,
    "the optimiser turns the zeros of a Pad in front into padding, which is not the same",
)
def pool_apart_from_pad(context: Context, node: ir.Node) -> list[ir.Value] | None:
    pad = source_of(node.inputs[0], "Pad")
    if pad is None or not padding.pads_with_zeros(pad):
        return None
    is_plain = not (attribute(node, "ceil_mode") or any(attribute(node, "pads", ())))
    if node.op_type == "AveragePool" and is_plain and (zeros := padding.zero_padding(pad)):
        pairs = zip(zeros[2:], attribute(node, "kernel_shape"), strict=False)
        if all(max(counts) < size for counts, size in pairs):
            return None
    return behind_barrier(context, node)


@fault("QuantizeLinear", api.FLOATS, "a scale of another type raises an error")
def quantize_mixed_types(context: Context, node: ir.Node) -> ir.Value | None:
    x, scale = operands(node)[:2]
    return quantization.quantize(context, node) if x.dtype != scale.dtype else None
