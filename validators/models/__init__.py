"""One interface to a source model, `SourceModel`, for graphs and for ONNX models."""
