"""Reads graphs, lowers them to ONNX, rewrites them for a target and saves them."""

__version__ = "0.2.0"
