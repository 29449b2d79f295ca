"""Tells a device that works from one that is only listed, such as an NPU with half a driver."""

from typing import TYPE_CHECKING

import numpy as np
import onnx

from nnconv.converter.errors import UnsupportedError

if TYPE_CHECKING:
    from nnconv.plugins.backend import Device

# Each takes a kernel to compute. The later ones are for a device that lacks the first.
_PROBES = (
    ("Add(x, x)", "float", (4,)),
    ("Relu(x)", "float", (4,)),
    ("MatMul(x, x)", "float", (2, 2)),
    ("Conv(x, x)", "float", (1, 1, 1, 1)),
    ("Add(x, x)", "float16", (4,)),
)


def probe(device: Device, *, compile_only: bool = False) -> Exception | None:
    """Why the device can run no model at all, or None if it runs one. Values are not judged."""
    refusals = []
    for node, element, shape in _PROBES:
        model = _model(node, f"{element}{[*shape]}")
        try:
            if compile_only:
                device.compile(model, None)
            else:
                x = np.ones(shape, np.float16 if element == "float16" else np.float32)
                device.load(model).run({"x": x})
        except UnsupportedError as refusal:
            refusals.append(refusal)
        except Exception as error:  # Runtimes' exceptions share no narrower base.
            return error
        else:
            return None
    return refusals[0]


def _model(node: str, tensor: str) -> bytes:
    """In the oldest opset that nnconv writes."""
    text = f'<ir_version: 7, opset_import: ["": 13]> probe ({tensor} x) => ({tensor} y)'
    data: bytes = onnx.parser.parse_model(f"{text} {{ y = {node} }}").SerializeToString()
    return data
