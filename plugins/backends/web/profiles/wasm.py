"""onnxruntime-web's WebAssembly provider: ONNX Runtime's CPU provider, with other kernels."""

from dataclasses import replace

from nnconv.plugins.backends.ort.profiles import cpu

PROFILE = cpu.PROFILE
TARGET = replace(cpu.TARGET, name="web:wasm", forms={}, fast_forms=())
