"""Writes ONNX: lowering, the emitter, shape inference and saving."""
