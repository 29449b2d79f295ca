"""A plugin: ONNX Runtime behind devices that use the whole device interface, and log it."""

import os
from dataclasses import replace
from pathlib import Path

from nnconv.plugins.backend import Backend, Device, Session
from nnconv.plugins.discovery import load_plugins


def log(event):
    with Path(os.environ["REMOTE_LOG"]).open("a") as file:
        print(event, file=file)


class RemoteSession(Session):
    def __init__(self, session):
        self.session, self.options = session, {"fallback": "none"}
        log("load")

    def run(self, inputs):
        return self.session.run(inputs)

    def timer(self, inputs):
        """Its own side's clock says 7 ms."""
        return lambda runs, seconds: [0.007] * min(runs, 5)

    def close(self):
        log("unload")


class RemoteDevice(Device):
    def __init__(self, name):
        self.real = load_plugins().backends["ort"].open("cpu", threads=1)
        kind = "emulator" if name == "emulator" else "hardware"
        self.info = replace(self.real.info, name=f"remote:{name}", kind=kind, options={})
        self.memory_limit, self.probed = 1 if name == "leaky" else None, True

    def load(self, model, *, optimize=True):
        return RemoteSession(self.real.load(model))

    def compile(self, model, output):
        output.write_bytes(model)
        return [output]

    def load_compiled(self, compiled, model):
        return self.load(model)

    def close(self):
        log("close")


class Remote(Backend):
    name = "remote"
    devices = ("chip", "leaky", "emulator")
    platforms = {"chip": {"v1": "the first chip"}}  # noqa: RUF012

    def target(self, device):
        return replace(load_plugins().backends["ort"].target("cpu"), name=f"remote:{device}")

    def open(self, device, *, platform=None, options=None, **_):
        log(f"open {platform} {dict(options or {})}")
        return RemoteDevice(device)


BACKENDS = [Remote()]
