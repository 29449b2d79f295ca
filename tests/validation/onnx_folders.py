"""Small ONNX models with their data beside them."""

import numpy as np
import onnx


def onnx_folder(folder, signature, body, inputs=None, expected=None):
    text = (
        f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> m {signature} {{ {body} }}'
    )
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    for name, arrays in (("inputs", inputs), ("expected", expected)):
        if arrays:
            np.savez(folder / name, **arrays)
    return folder / "model.onnx"
