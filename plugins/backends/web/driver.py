"""Opens the browser's devices. Unless fallback is asked for, each takes a whole model or none."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from nnconv.plugins import backend
from nnconv.plugins.api import require
from nnconv.plugins.backend import (
    Device,
    DeviceInfo,
    MissingDeviceError,
    RuntimeOptions,
    Session,
    UnsupportedError,
)
from nnconv.plugins.backends.web.browser import Gpu
from nnconv.plugins.backends.web.installed import PACKAGE, find_browser, find_library
from nnconv.plugins.backends.web.runtime import Runtime
from nnconv.plugins.backends.web.session import Inputs, Placed, Sizes, WebSession
from nnconv.plugins.backends.web.tab import BrowserError, PageError, Tab

type _Model = bytes | Path

_PATHS = ("browser", "library")
_POWER = ("low-power", "high-performance")
_VERBOSE, _FATAL_ONLY = 0, 4
_WOULD_FALL_BACK = "fallback to CPU EP"
_SOFTWARE = re.compile("swiftshader|llvmpipe|basic render", re.IGNORECASE)
_PLACEMENT = re.compile(r"[Nn]ode\(?s\)? placed on \[(\w+)\]")
_PLACED_NODE = re.compile(r"VerifyEachNodeIsAssignedToAnEp\] +(\w+) \((.*)\)")


class Wasm(Device):
    provider: ClassVar[str] = "wasm"
    script: ClassVar[str] = "ort.wasm.min.mjs"
    choices: ClassVar[Mapping[str, Sequence[str]]] = {}
    """What `--option` may set besides the paths, and to what."""
    _gpus: Sequence[Gpu] = (None,)

    def __init__(self, threads: int | None, options: RuntimeOptions) -> None:
        self.name = f"web:{self.provider}"
        backend.check_options(self.name, options, [*_PATHS, *self.choices])
        self._given = {key: value for key, value in options.items() if key not in _PATHS}
        for key, value in self._given.items():
            hint = f"use one of: {', '.join(self.choices[key])}"
            require(value in self.choices[key], f"--option: {key} cannot be {value}", hint)
        self._threads, self.runtime = threads or 0, Runtime(self._new_tab)
        try:
            self._library = find_library(options.get("library"), self.script)
            self._program = find_browser(options.get("browser"))
            self.info = self._describe()
        except MissingDeviceError as error:
            self.close()
            cause = f"{self.name} is not available: {error.cause}"
            raise MissingDeviceError(cause, error.hint) from None

    def close(self) -> None:
        self.runtime.close()

    def load(self, model: _Model, *, optimize: bool = True) -> Session:
        return self._session(model, {} if optimize else {"graphOptimizationLevel": "disabled"})

    def profile(self, model: _Model, inputs: Inputs, seconds: float) -> list[backend.KernelTime]:
        from nnconv.plugins.backends.ort.profiler import kernel_times, run_for_profile

        with closing(self._session(model, {"enableProfiling": True})) as session:
            run_for_profile(session.timer(inputs), seconds)
            return kernel_times(json.loads(session.call("endProfiling", inputs)), {})

    def _new_tab(self) -> Tab:
        for gpu in self._gpus:
            try:
                tab = Tab(self._program, self._library.files, gpu=gpu)
            except BrowserError as error:
                raise MissingDeviceError(str(error), "try --option browser=PATH") from None
            call, self._browser = partial(tab.call, "runtime.js"), str(self._program)
            try:
                self._browser = call("start", script=self.script, threads=self._threads)
                self._require_device(call)
            except (BrowserError, PageError) as error:
                tab.close()
                cause = f"{self._browser}: {error}"
            else:
                self._gpus = [gpu]  # a new tab must not change the adapter under the results
                return tab
        hint = "update the browser and its graphics driver, or try --option browser=PATH"
        raise MissingDeviceError(cause, hint)

    def _require_device(self, call: partial[Any]) -> None:
        """Raises PageError if the browser lacks it."""

    def _describe(self) -> DeviceInfo:
        assert self.runtime.tab.is_open
        runtime = f"{PACKAGE} {self._library.version}, {self._browser}"
        return DeviceInfo(self.name, runtime, backend.processor_name(), options=self._given)

    def _session(self, model: _Model, options: Mapping[str, object]) -> WebSession:
        return WebSession(self.runtime, lambda _: Placed(self._create(model, options, {}), {}))

    def _create(
        self, model: _Model, options: Mapping[str, object], settings: RuntimeOptions
    ) -> int:
        provider = {"name": self.provider, **settings}
        return self.runtime.load(model, provider, {"logSeverityLevel": _FATAL_ONLY, **options})


class Accelerator(Wasm):
    """A provider that would leave to wasm the nodes that it lacks."""

    script = "ort.webgpu.min.mjs"
    can_fall_back = True
    _gpus = ("hardware", "software")
    entries: ClassVar[RuntimeOptions] = {}
    """Session entries, which are the library's `extra`."""
    attempts: ClassVar[Sequence[RuntimeOptions]] = ({},)
    """The provider's options. Each set is tried in turn, until it takes the whole model."""

    def load_with_fallback(self, model: _Model) -> Session:
        return self._session(model, {}, may_fall_back=True)

    def profile(self, model: _Model, inputs: Inputs, seconds: float) -> list[backend.KernelTime]:
        """The library's profile has only the time to queue each kernel."""
        return Device.profile(self, model, inputs, seconds)

    def _session(
        self, model: _Model, options: Mapping[str, object], may_fall_back: bool = False
    ) -> WebSession:
        """The runtime leaves arithmetic on shapes to wasm, unless it knows the sizes."""
        axes = backend.named_axes(model)
        load = partial(self._place, model, options)
        try:
            return WebSession(self.runtime, partial(load, may_fall_back and not axes))
        except UnsupportedError:
            if not axes:
                raise
        return WebSession(self.runtime, partial(load, may_fall_back), axes)

    def _place(
        self, model: _Model, options: Mapping[str, object], may_fall_back: bool, sizes: Sizes
    ) -> Placed:
        options = {**options, "freeDimensionOverrides": sizes, "extra": self.entries}
        whole = {**options, "extra": {**self.entries, "session.disable_cpu_ep_fallback": "1"}}
        for attempt in self.attempts:
            settings = {**attempt, **self._given}
            try:
                return Placed(self._create(model, whole, settings), settings)
            except UnsupportedError as refusal:
                if _WOULD_FALL_BACK not in refusal.cause:
                    raise
        # The refusal names no node. The log of a session that may fall back does.
        session = self._create(model, {**options, "logSeverityLevel": _VERBOSE}, settings)
        fallback = _read_placement(self.runtime.call("readLog"))
        self.runtime.release(session)
        if not (fallback.nodes or fallback.taken):  # it lists none if all are on the CPU
            nodes = backend.without_weights(model).graph.node
            fallback = backend.Fallback([(node.name, node.op_type) for node in nodes], 0)
        if may_fall_back and fallback.nodes:
            return Placed(self._create(model, options, settings), settings, fallback)
        lines = dict.fromkeys(
            f"{backend.place_of(name)}: {self.name} leaves {operator} to the CPU"
            for name, operator in fallback.nodes
        )
        raise UnsupportedError("\n".join(lines) or f"{self.name} leaves some nodes to the CPU")


def _read_placement(log: Sequence[str]) -> backend.Fallback:
    on_cpu: list[tuple[str, str]] = []
    nodes = on_device = list[tuple[str, str]]()
    for line in log:
        if heading := _PLACEMENT.search(line):
            nodes = on_cpu if heading[1] == "CPUExecutionProvider" else on_device
        elif (node := _PLACED_NODE.search(line)) and not node[1].startswith("Memcpy"):
            nodes.append((node[2], node[1]))
    return backend.Fallback(on_cpu, len(on_device))


class WebGpu(Accelerator):
    provider = "webgpu"
    choices: ClassVar = {"powerPreference": _POWER, "preferredLayout": ("NCHW", "NHWC")}
    entries: ClassVar = {"ep.webgpuexecutionprovider.enableInt64": "1"}
    # Changing to its own layout, NHWC, can add a Transpose of booleans, which it has no kernel for.
    attempts = ({}, {"preferredLayout": "NCHW"})

    def _require_device(self, call: partial[Any]) -> None:
        call("requireAdapter", powerPreference=self._given.get("powerPreference"))

    def _describe(self) -> DeviceInfo:
        info = super()._describe()
        if error := backend.probe(self):  # the library opens the adapter for its first model
            cause = f"its provider did not start in {self._browser}: {error}"
            raise MissingDeviceError(cause, "update the browser and its graphics driver")
        self.probed, adapter = True, self.runtime.call("describeAdapter")
        name = adapter["name"] or "not named by the browser"
        info = replace(
            info, hardware=name, processor="gpu", options={**self.entries, **self._given}
        )
        if adapter.get("isFallbackAdapter") or _SOFTWARE.search(name):
            return replace(info, hardware=f"software adapter ({name})", kind="software")
        return info


class WebNN(Accelerator):
    provider = "webnn"
    choices: ClassVar = {"powerPreference": _POWER, "deviceType": ("cpu", "gpu", "npu")}

    def __init__(self, threads: int | None, options: RuntimeOptions) -> None:
        super().__init__(threads, {"deviceType": "cpu", **options})

    def _require_device(self, call: partial[Any]) -> None:
        call("requireContext", **self._given)

    def _describe(self) -> DeviceInfo:
        asked: Any = self._given["deviceType"]
        hardware = f"WebNN, asked for the {asked.upper()}; the browser does not say where nodes run"
        return replace(super()._describe(), hardware=hardware, kind="mixed", processor=asked)


def open_device(
    device: str, options: RuntimeOptions, threads: int | None = None, **others: object
) -> Device:
    return {x.provider: x for x in (Wasm, WebGpu, WebNN)}[device](threads, options)
