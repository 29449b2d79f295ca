"""A plugin: ONNX Runtime behind a device that misbehaves as the name of a case's input says."""

import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnconv.converter.errors import MissingDeviceError, UnsupportedError
from nnconv.converter.target import Target
from nnconv.plugins.backend import Backend, Device, Session
from nnconv.plugins.backends.ort import Ort
from nnconv.plugins.driver_tools import interface, without_weights


class FaultySession(Session):
    def __init__(self, device, session):
        self.device, self.session = device, session

    def run(self, inputs):
        if self.device.lost:
            raise RuntimeError("the device is still lost")
        if "segfault" in inputs:
            os.write(2, b"kernel: giving up\n")
            signal.raise_signal(signal.SIGSEGV)
        if "hang" in inputs:
            Path(os.environ.get("FAULTY_HANG_MARK", os.devnull)).write_text(str(os.getpid()))
            time.sleep(600)
        if "lose" in inputs:
            self.device.lost = True
            raise RuntimeError("the device is lost")
        if "slow" in inputs:
            time.sleep(float(os.environ.get("FAULTY_DELAY", "0.25")))
        outputs = self.session.run(inputs)
        if self.device.info.precision == "float16":
            return {name: x.astype(np.float16).astype(x.dtype) for name, x in outputs.items()}
        return outputs


class FaultyDevice(Device):
    def __init__(self, name):
        self.real, self.name, self.lost = Ort().open("cpu", threads=1), name, False
        precision = "float16" if name == "npu" else "float32"
        self.info = replace(
            self.real.info, name=f"faulty:{name}", processor=name, precision=precision
        )
        if name == "gpu":
            self.info = replace(self.info, kind="software")

    def load(self, model, *, optimize=True):
        proto = without_weights(model)
        if "refuse" in interface(proto)[0]:
            raise UnsupportedError("it has no such kernel")
        dims = [dim for x in proto.graph.input for dim in x.type.tensor_type.shape.dim]
        if self.name == "npu" and any(dim.dim_param for dim in dims):
            raise UnsupportedError("it needs static shapes")
        return FaultySession(self, self.real.load(model))


class Faulty(Backend):
    name = "faulty"
    devices = ("cpu", "gpu", "npu", "absent", "fatal")

    def target(self, device):
        return Target(f"faulty:{device}", static_shapes=device == "npu")

    def open(self, device, **_):
        if device == "absent":
            raise MissingDeviceError("faulty:absent is not plugged in", "plug it in")
        if device == "fatal":
            os._exit(7)
        return FaultyDevice(device)


BACKENDS = [Faulty()]
