"""The classes that a backend implements, and all that it needs besides `api.py`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from time import perf_counter
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from nnconv.converter.errors import MissingDeviceError, OutputError, UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes import opset_forms
from nnconv.converter.passes.fitting import (
    decompositions,
    empty,
    half,
    integers,
    movement,
    quantization,
    ranks,
    recurrent,
    recurrent_cells,
    resampling,
    retyping,
    windows,
)
from nnconv.converter.passes.fitting.driver import fit
from nnconv.converter.passes.fitting.places import place_of
from nnconv.converter.passes.fitting.profile import (
    PROFILED,
    Faults,
    Profile,
    Workaround,
    by_operator,
    workarounds_in,
)
from nnconv.converter.passes.permutations.site import PermutationSite
from nnconv.converter.passes.tails import exact_tails
from nnconv.converter.quantization.scheme import Int8Scheme, Quantizer, Ranges
from nnconv.converter.target import Target
from nnconv.plugins.driver_tools import (
    check_options,
    interface,
    named_axes,
    packed,
    processor_name,
    unpacked,
    without_weights,
)
from nnconv.plugins.probe import probe

__all__ = [  # noqa: RUF022
    # Drivers
    "Backend", "FolderBackend", "Device", "DeviceInfo", "Session", "RuntimeOptions", "Timer",
    "MissingDeviceError", "OutputError", "UnsupportedError", "Array", "check_options", "interface",
    "packed", "processor_name", "unpacked", "without_weights", "probe", "place_of", "KernelTime",
    "Fallback", "FOR_THE_CPU", "named_axes",
    # Profiles
    "Target", "PROFILED", "Faults", "Profile", "Workaround", "by_operator", "workarounds_in",
    "PermutationSite", "exact_tails", "fit", "Int8Scheme", "Quantizer", "Ranges",
    # Rules that write an operator with others, for any profile
    "decompositions", "empty", "half", "integers", "movement", "quantization", "ranks", "recurrent",
    "recurrent_cells", "resampling", "retyping", "windows", "opset_forms",
]  # fmt: skip

type RuntimeOptions = Mapping[str, str]
"""A runtime's options, as `--option KEY=VALUE` gives them."""

FOR_THE_CPU = ("layer_ann", "nnconv-fallback")
"""The key and value, in a node's metadata, by which `load_with_fallback` knows that the device's
profile has refused it. The key is that of ONNX Runtime's layering annotations."""

type Timer = Callable[[int, float], list[float]]
"""Given `runs` and `seconds`, the seconds that each run took: as many as fit, but at least one."""


@dataclass(frozen=True)
class DeviceInfo:
    """What really computes the results."""

    name: str
    """The full name, `BACKEND:DEVICE`."""
    runtime: str
    """The runtime and its version."""
    hardware: str
    precision: Literal["float32", "float16"] = "float32"
    """What float32 operators are computed in."""
    kind: Literal["hardware", "software", "emulator", "simulation", "compiler", "mixed"] = (
        "hardware"
    )
    """An emulator is a vendor's own numerics without its chip. It has to be asked for by name.
    A mixed device may move work to the CPU without saying so."""
    processor: Literal["cpu", "gpu", "npu"] = "cpu"
    """The class of device. A software WebGPU adapter stands in for a GPU."""
    options: RuntimeOptions = field(default_factory=dict, hash=False)
    """The runtime's options that a deployment has to repeat: the driver's own, and the user's."""


class KernelTime(NamedTuple):
    """One kernel in a runtime's profile."""

    kind: str
    """The runtime's word for it, such as FusedConv."""
    names: Sequence[str]
    """Of the model's nodes that it computes, or of their results. Other names are ignored."""
    seconds: float
    """In one warm run."""


class Fallback(NamedTuple):
    """How a runtime has shared a model between a device and the CPU."""

    nodes: Sequence[tuple[str, str]]
    """The name and the operator of each node on the CPU."""
    taken: int
    """How many nodes are on the device."""


class Session(ABC):
    """A model that is loaded on one device: wholly, unless it has a `fallback`."""

    options: RuntimeOptions = MappingProxyType({})
    """Options that this model needed on top of the device's."""
    fallback: Fallback | None = None
    """Set by `Device.load_with_fallback`, if any node is left to the CPU."""

    @abstractmethod
    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs by name, in the model's own types."""

    def timed_call(self, inputs: Mapping[str, Array]) -> Callable[[], object]:
        """The call that latency is measured on. It returns when the device has finished."""
        return lambda: self.run(inputs)

    def timer(self, inputs: Mapping[str, Array]) -> Timer:
        """A session in another process overrides this, to read the clock on its own side."""
        return partial(time_calls, self.timed_call(inputs))

    def close(self) -> None:  # noqa: B027
        """Release what garbage collection would not. The session is not used again."""


class Device(ABC):
    """An open device. A model that it refuses raises UnsupportedError, with the reason."""

    info: DeviceInfo
    probed: bool = False
    """Whether its driver has already run the probe that every device gets when it is opened."""
    memory_limit: int | None = None
    """For a runtime that leaks: a worker that has used more bytes is replaced after its case."""
    can_fall_back: bool = False
    """Whether it has its own `load_with_fallback`."""

    @abstractmethod
    def load(self, model: bytes | Path, *, optimize: bool = True) -> Session:
        """Load an ONNX model. `optimize` is the runtime's own graph optimisation."""

    def load_with_fallback(self, model: bytes | Path) -> Session:
        """For --allow-fallback: `load`, but the CPU may run the nodes that the device lacks."""
        return self.load(model)

    def compile(self, model: bytes | Path, output: Path | None) -> list[Path]:
        """Compile a model, and write what is deployed to `output`. Returns the files written."""
        if output is not None:
            raise UnsupportedError(f"{self.info.name} has no compiled form")
        self.load(model)
        return []

    def load_compiled(self, compiled: Path, model: bytes | Path) -> Session:
        """Load what `compile` wrote for `model`, which supplies only the names."""
        raise UnsupportedError(f"{self.info.name} has no compiled form")

    def profile(
        self, model: bytes | Path, inputs: Mapping[str, Array], seconds: float
    ) -> list[KernelTime]:
        """Load a model as `load` does, and run it in the runtime's profiler for about `seconds`."""
        raise UnsupportedError(f"{self.info.name} has no profiler")

    def close(self) -> None:  # noqa: B027
        """Release the device, such as by ending its browser. Its sessions are not used again."""


class Backend(ABC):
    """A runtime. Nothing but `open` may import it."""

    name: str
    devices: Sequence[str]
    """The names that may follow the colon."""
    gpus: Sequence[str] = ()
    """Those of them that `--device gpu` may stand for, best first."""
    npus: Sequence[str] = ()
    """Likewise for `--device npu`. Each is opened to find out: list none that cannot be here."""
    platforms: Mapping[str, Mapping[str, str]] = {}
    """For each device that takes `--platform`: the names, and the chips that they stand for."""
    checks_options: bool = False
    """Whether `open` finds every bad option itself, so that none is blamed for a missing device."""

    def target(self, device: str) -> Target:
        """The profile that models for this device are converted with."""
        return Target(f"{self.name}:{device}")

    @abstractmethod
    def open(
        self,
        device: str,
        *,
        threads: int | None = None,
        compile_only: bool = False,
        platform: str | None = None,
        options: RuntimeOptions | None = None,
    ) -> Device:
        """Open the device, or only its compiler. Raises MissingDeviceError, with what to try.

        `options` is passed only to an `open` that names it. An unknown one is an InputError.
        """


class FolderBackend(Backend):
    """A package with `TARGET` in `profiles/DEVICE.py` and `open_device` in `driver.py`.

    Each is imported when it is needed, so the driver may import its runtime at the top.
    `open_device` takes the device, the options, and `open`'s other keywords.
    """

    installation: str
    """How to get the runtime."""

    def target(self, device: str) -> Target:
        target: Target = import_module(f"{self.__module__}.profiles.{device}").TARGET
        return target

    def open(self, device: str, *, options: RuntimeOptions | None = None, **others: Any) -> Device:
        try:
            driver = import_module(f"{self.__module__}.driver")
        except (ImportError, OSError) as error:
            cause = f"{self.name}:{device} is not available: its runtime does not import ({error})"
            raise MissingDeviceError(cause, self.installation) from None
        opened: Device = driver.open_device(device, options or {}, **others)
        return opened


def time_calls(call: Callable[[], object], runs: int, seconds: float) -> list[float]:
    """A Timer, by this process's clock."""
    times: list[float] = []
    deadline = perf_counter() + seconds
    for _ in range(runs):
        start = perf_counter()
        call()
        end = perf_counter()
        times.append(end - start)
        if end + times[-1] > deadline:
            break
    return times
