"""onnxruntime-web's WebGPU provider, which is ONNX Runtime's, compiled to WebAssembly."""

from dataclasses import replace

from nnconv.plugins.backends.ort.profiles import webgpu

PROFILE = webgpu.PROFILE
TARGET = replace(webgpu.TARGET, name="web:webgpu")
