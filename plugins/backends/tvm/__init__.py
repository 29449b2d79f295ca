"""Apache TVM, compiling through LLVM for this machine's CPU."""

from nnconv.plugins.backends.base import LazyBackend


class Tvm(LazyBackend):
    name = "tvm"
    devices = ("llvm",)
    installation = 'pip install "nnconv[tvm]"'


BACKENDS = [Tvm()]
