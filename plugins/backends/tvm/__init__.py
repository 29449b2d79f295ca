"""Apache TVM, compiling through LLVM for this machine's CPU."""

from nnconv.plugins.backend import FolderBackend


class Tvm(FolderBackend):
    name = "tvm"
    devices = ("llvm",)
    installation = 'pip install "nnconv[tvm]"'


BACKENDS = [Tvm()]
