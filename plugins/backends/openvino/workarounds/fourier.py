"""DFT as a product with a matrix, wherever the importer misreads it."""

import numpy as np
import onnx_ir as ir
from onnx_ir import Value

from nnconv.plugins import api
from nnconv.plugins.api import Context, attribute, dims, operands
from nnconv.plugins.backend import Faults
from nnconv.plugins.backends.openvino.workarounds.windows import REALS

_AXIS_IS_AN_OPERAND = 20
_LONGEST_SIGNAL = 2048

fault = Faults(seen_in="OpenVINO 2026.5.1")


@fault(
    "DFT",
    REALS,
    "a negative axis, the axis operand, dft_length and real inverses give other results",
)
def transform_as_given(context: Context, node: ir.Node) -> Value | None:
    op, x, sizes = context.op, operands(node)[0], dims(node.inputs[0]) or ()
    is_new, is_inverse = op.opset >= _AXIS_IS_AN_OPERAND, attribute(node, "inverse")
    axes = api.ints(node, "axis", 2, [-2]) if is_new else [attribute(node, "axis", 1)]
    is_axis_read = axes is not None and (axes[0] == 1 if is_new else axes[0] > 0)
    is_real_inverse = is_inverse and (sizes[-1:] != (2,) or attribute(node, "onesided"))
    if is_axis_read and not is_real_inverse and api.optional_operand(node, 1) is None:
        return None
    axis = axes[0] % len(sizes) if axes and sizes else 0
    size, parts = (sizes[axis], sizes[-1]) if axes and sizes else (None, None)
    lengths = api.ints(node, "dft_length", 1, [size]) if isinstance(size, int) else None
    if (
        not (lengths and isinstance(size, int) and isinstance(parts, int))
        or max(size, *lengths) > _LONGEST_SIGNAL
        or (is_inverse and attribute(node, "onesided"))
    ):
        raise api.UnsupportedError(
            f"has this DFT only along a constant axis of a fixed size up to {_LONGEST_SIGNAL}, "
            "and not as a one-sided inverse"
        )
    # Row i holds the transform of the i-th unit signal, and then of its imaginary twin.
    units = np.eye(size)[:, None] * np.array([1, 1j])[:parts, None]
    spectra = (np.fft.ifft if is_inverse else np.fft.fft)(units, lengths[0])
    if attribute(node, "onesided"):
        spectra = spectra[..., : lengths[0] // 2 + 1]
    matrix = np.stack([spectra.real, spectra.imag], -1).reshape(size * parts, -1)
    order = [*(i for i in range(len(sizes) - 1) if i != axis), axis, len(sizes) - 1]
    kept = [0] * (len(sizes) - 2)
    rows = op.Reshape(op.transpose(x, order), [*kept, size * parts])
    y = op.Reshape(op.MatMul(rows, op.const(matrix, x.dtype)), [*kept, spectra.shape[-1], 2])
    return op.transpose(y, np.argsort(order))
