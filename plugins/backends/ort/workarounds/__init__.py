"""Ways around the faults of ONNX Runtime."""
