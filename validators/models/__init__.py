"""The interface to a source model, whether it is a graph or an ONNX model."""
