"""Installs the tools that nnconv is compared with, each in an environment of its own.

They go in .cache/peers, or in the folder that NNCONV_PEERS names. Python peers need `uv`, and
JavaScript peers `npm`.
"""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

HOME = Path(os.environ.get("NNCONV_PEERS") or Path(__file__).parents[1] / ".cache" / "peers")


def python_peer(name: str, version: str, *requirements: str) -> Path:
    """The interpreter of an environment that has these requirements."""
    folder = HOME / name
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    def install() -> None:
        environment = os.environ | {"PYENV_VERSION": version}
        for command in (
            ["venv", "--clear", "--python", version, folder],
            ["pip", "install", "--compile-bytecode", "--python", python, *requirements],
        ):
            subprocess.run(["uv", "--quiet", *map(str, command)], check=True, env=environment)

    _install_once(folder, " ".join([version, *requirements]), install)
    return python


def node_peer(name: str, *packages: str) -> Path:
    """A node_modules folder that has these packages, for NODE_PATH."""
    folder = HOME / name
    command = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", str(folder), *packages]
    _install_once(folder, " ".join(packages), lambda: subprocess.run(command, check=True))
    return folder / "node_modules"


def tf2onnx() -> Path:
    """tf2onnx reads TensorFlow.js models only with these versions of its dependencies."""
    pins = "tf2onnx==1.17.0 tensorflow-cpu==2.9.0 numpy==1.23.5 protobuf==3.20.3 onnx==1.17.0"
    return python_peer("tf2onnx", "3.10", *pins.split())


def pywebnn() -> Path:
    pins = "pywebnn==0.5.12 onnx onnxruntime openvino ml_dtypes==0.6.0"
    return python_peer("pywebnn", "3.12", *pins.split())


def onnxconverter_common() -> Path:
    return python_peer("onnxconverter-common", "3.13", "onnxconverter-common==1.16.0")


def _install_once(folder: Path, wanted: str, install: Callable[[], object]) -> None:
    receipt = folder / "installed.txt"
    with FileLock(f"{folder}.lock"):
        if not receipt.exists() or receipt.read_text() != wanted:
            folder.mkdir(parents=True, exist_ok=True)
            install()
            receipt.write_text(wanted)
