"""The interface that every backend implements, built in or not."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nnconv.converter.errors import UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.target import Target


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
    kind: Literal["hardware", "software", "simulation", "compiler"] = "hardware"
    processor: Literal["cpu", "gpu", "npu"] = "cpu"
    """The class of device. A software WebGPU adapter stands in for a GPU."""


class Session(ABC):
    """A model that is loaded, wholly, on one device."""

    @abstractmethod
    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The outputs by name, in the model's own types."""

    def timed_call(self, inputs: Mapping[str, Array]) -> Callable[[], object]:
        """The call that latency is measured on. It returns when the device has finished."""
        return lambda: self.run(inputs)


class Device(ABC):
    """An open device. A model that it refuses raises UnsupportedError, with the reason."""

    info: DeviceInfo
    probed: bool = False
    """Whether its driver has already run the probe that every device gets when it is opened."""

    @abstractmethod
    def load(self, model: bytes | Path, *, optimize: bool = True) -> Session:
        """Load an ONNX model. `optimize` is the runtime's own graph optimisation."""

    def compile(self, model: bytes | Path, output: Path | None) -> list[Path]:
        """Compile a model, and write what is deployed to `output`. Returns the files written."""
        if output is not None:
            raise UnsupportedError(f"{self.info.name} has no compiled form")
        self.load(model)
        return []

    def load_compiled(self, compiled: Path, model: bytes | Path) -> Session:
        """Load what `compile` wrote for `model`, which supplies only the names."""
        raise UnsupportedError(f"{self.info.name} has no compiled form")


class Backend(ABC):
    """A runtime. Nothing but `open` may import it."""

    name: str
    devices: Sequence[str]
    """The names that may follow the colon."""
    gpus: Sequence[str] = ()
    """Those of them that `--device gpu` may stand for, best first."""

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
    ) -> Device:
        """Open the device, or only its compiler. Raises MissingDeviceError, with what to try."""
