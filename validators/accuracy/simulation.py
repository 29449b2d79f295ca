"""Devices that are simulated: the NumPy reference, and ONNX Runtime made to round to float16."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from nnconv.converter.emit.saving import loadable
from nnconv.converter.graph.weights import StoredTensor
from nnconv.converter.passes.opset_upgrade import emitter_for, upgrade
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.settings import Settings
from nnconv.converter.target import Target
from nnconv.plugins.backend import Device, DeviceInfo, RuntimeOptions, Session, check_options
from nnconv.plugins.backends.ort import Ort
from nnconv.plugins.devices import DEFAULT_NPU
from nnconv.plugins.discovery import Plugins

FLOAT16, DECLARED, REFERENCE = "sim:fp16", "sim:declared", "sim:reference"
SIMULATIONS = {
    FLOAT16: DeviceInfo(FLOAT16, "onnxruntime", "no device", "float16", "simulation"),
    DECLARED: DeviceInfo(DECLARED, "onnxruntime", "no device", "float32", "simulation"),
    REFERENCE: DeviceInfo(
        REFERENCE, f"numpy {np.__version__}", "no device", "float32", "simulation"
    ),
}
ROUNDING = {FLOAT16: DEFAULT_NPU, DECLARED: "ort:cpu"}
"""The simulations that run a converted model, each with the device that it is for by default."""

_CASTS_BY_NUMBER_OPSET = 6


def target_of(name: str, plugins: Plugins, options: RuntimeOptions) -> Target:
    """What models are converted with, for a device or a simulation."""
    if name not in SIMULATIONS:
        return plugins.target(name)
    if name not in ROUNDING:
        return Target(name)
    target = plugins.target(options.get("target", ROUNDING[name]))
    # A simulation is about arithmetic. Whether the device takes a model is for it to say.
    return target.past_refusals(lambda error, context: None)


class RoundingDevice(Device):
    """`sim:fp16` rounds every float to float16, and `sim:declared` those that are declared so."""

    def __init__(self, name: str, threads: int | None, options: RuntimeOptions) -> None:
        check_options(name, options, ["target"])
        self._threads = threads
        hardware = f"no device (the model for {options.get('target', ROUNDING[name])})"
        with closing(Ort().open("cpu", threads=1)) as cpu:
            self.info = replace(SIMULATIONS[name], runtime=cpu.info.runtime, hardware=hardware)

    def load(self, model: bytes | Path, *, optimize: bool = True) -> Session:
        if isinstance(model, Path):
            parsed = ir.load(model)
            for x in parsed.graph.initializers.values():
                if isinstance(x.const_value, ir.ExternalTensor):
                    x.const_value = _unmapped(x.const_value)
        else:
            parsed = ir.from_proto(onnx.load_from_string(model))
        return load_rounded(parsed, self.info.precision == "float16", self._threads)


def _unmapped(tensor: ir.ExternalTensor) -> ir.LazyTensor:
    """A mapped tensor stays in memory once it has been read, beside the runtime's copy."""
    stored = StoredTensor(Path(tensor.path), tensor.offset or 0, tensor.dtype, tensor.shape.numpy())
    # As a StoredTensor, `sharing_weights` would take it for a source's, and keep it.
    return ir.LazyTensor(lambda: stored, tensor.dtype, tensor.shape)


def load_rounded(model: ir.Model, everything: bool, threads: int | None = None) -> Session:
    """A simulation of `model`. It rounds every float, or only those that are declared float16."""
    from nnconv.converter.passes.precision.rounding import simulate

    model = model.clone()
    upgrade(model, _CASTS_BY_NUMBER_OPSET)
    simulate(emitter_for(model), everything=everything)
    return load_literally(model, threads)


def load_literally(model: ir.Model, threads: int | None = None) -> Session:
    """On ONNX Runtime's CPU provider, node by node, whichever device the model is for."""
    with loadable(fitted_for_cpu(model.clone())) as stored:
        return Ort().open("cpu", threads=threads).load(stored, optimize=False)


def fitted_for_cpu(model: ir.Model) -> ir.Model:
    """With the CPU provider's workarounds, which an oracle goes without. `model` is used up."""
    return convert_graph(model, Ort().target("cpu"), Settings(optimize=False)).model
