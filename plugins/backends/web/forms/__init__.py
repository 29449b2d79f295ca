"""The forms that onnxruntime-web's WebAssembly kernels run fastest."""
