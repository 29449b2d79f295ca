"""onnxruntime-web, in a browser that is installed on this machine."""

from nnconv.plugins.backend import FolderBackend


class Web(FolderBackend):
    name = "web"
    devices = ("wasm", "webgpu", "webnn")
    installation = "pip install websockets"
    checks_options = True


BACKENDS = [Web()]
