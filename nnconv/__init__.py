"""Convert WebNN and TensorFlow.js graphs to ONNX, and check them on CPUs, GPUs and NPUs.

Names are imported on first use, so `import nnconv` loads neither onnx nor a runtime.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from nnconv.converter import __version__ as __version__
from nnconv.converter.errors import CheckFailed as CheckFailed
from nnconv.converter.errors import InputError as InputError
from nnconv.converter.errors import MissingDeviceError as MissingDeviceError
from nnconv.converter.errors import NnconvError as NnconvError
from nnconv.converter.errors import OutputError as OutputError
from nnconv.converter.errors import PluginError as PluginError
from nnconv.converter.errors import PluginWarning as PluginWarning
from nnconv.converter.errors import SeveralErrors as SeveralErrors
from nnconv.converter.errors import UnsupportedError as UnsupportedError

if TYPE_CHECKING:
    from nnconv.api.benchmark import bench as bench
    from nnconv.api.catalogue import OperatorInfo as OperatorInfo
    from nnconv.api.catalogue import operators as operators
    from nnconv.api.compilation import Compiled as Compiled
    from nnconv.api.compilation import compile as compile
    from nnconv.api.conversion import Converted as Converted
    from nnconv.api.conversion import convert as convert
    from nnconv.api.conversion import to_onnx as to_onnx
    from nnconv.api.explanation import explain as explain
    from nnconv.api.inspection import Inspection as Inspection
    from nnconv.api.inspection import inspect as inspect
    from nnconv.api.inventory import DeviceStatus as DeviceStatus
    from nnconv.api.inventory import devices as devices
    from nnconv.api.recording import record as record
    from nnconv.api.scaffolding import new_plugin as new_plugin
    from nnconv.api.validation import Interrupted as Interrupted
    from nnconv.api.validation import validate as validate
    from nnconv.converter.settings import Settings as Settings
    from nnconv.validators.explain.findings import Explanation as Explanation
    from nnconv.validators.results import Report as Report
    from nnconv.validators.results import Result as Result

# Both runtimes report to their makers from the moment that they are imported. A user opts in
# by setting the variable to 0.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")

_HOMES = {
    "bench": "api.benchmark",
    "OperatorInfo": "api.catalogue",
    "operators": "api.catalogue",
    "Compiled": "api.compilation",
    "compile": "api.compilation",
    "Converted": "api.conversion",
    "convert": "api.conversion",
    "to_onnx": "api.conversion",
    "explain": "api.explanation",
    "Inspection": "api.inspection",
    "inspect": "api.inspection",
    "DeviceStatus": "api.inventory",
    "devices": "api.inventory",
    "record": "api.recording",
    "new_plugin": "api.scaffolding",
    "Interrupted": "api.validation",
    "validate": "api.validation",
    "Settings": "converter.settings",
    "Explanation": "validators.explain.findings",
    "Report": "validators.results",
    "Result": "validators.results",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'nnconv' has no attribute {name!r}")
    return getattr(import_module(f"nnconv.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
