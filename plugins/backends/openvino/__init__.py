"""OpenVINO: Intel's NPUs and GPUs, and the CPU."""

from nnconv.plugins.backend import FolderBackend

NPU_PLATFORMS = {
    "3720": "Meteor Lake, Arrow Lake",
    "4000": "Lunar Lake",
    "5010": "Panther Lake",
    "5020": "Wildcat Lake",
    "6010": "Nova Lake",
}
_PLATFORMS = {"npu": NPU_PLATFORMS}


class OpenVino(FolderBackend):
    name = "openvino"
    devices = ("cpu", "gpu", "npu")
    npus = ("npu",)
    platforms = _PLATFORMS
    installation = "pip install openvino (it has wheels for Linux, x64 Windows and Apple silicon)"


BACKENDS = [OpenVino()]
