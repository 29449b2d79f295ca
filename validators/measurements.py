"""What `explain --layers` and `bench` add to a result."""

from collections.abc import Iterable

import msgspec


class Deviation(msgspec.Struct, frozen=True):
    """How far a tensor is from the oracle's."""

    snr: float
    """In dB, as the metric of that name. It is at its lowest if there is a `problem`."""
    max_abs: float | None = None
    problem: str | None = None
    """Why there is no distance: a NaN or an infinity that the oracle lacks, or another shape."""


class Layer(msgspec.Struct, frozen=True):
    """An operator of the source."""

    index: int
    operator: str
    name: str
    """The name of an ONNX or TensorFlow.js node or of a Keras layer, or a WebNN label."""

    @property
    def is_random(self) -> bool:
        return self.operator.startswith(("Random", "Bernoulli", "Multinomial"))

    @property
    def is_product(self) -> bool:
        """Runtimes fuse other operators into these."""
        return any(x in self.operator.lower() for x in ("conv", "gemm", "matmul"))


class LayerError(msgspec.Struct, frozen=True):
    """The error in one layer's results."""

    layer: Layer
    accumulated: Deviation
    """Against the oracle's run of the whole model."""
    own: Deviation
    """Against the oracle's run of this layer on the operands that the device had."""
    includes: tuple[Layer, ...] = ()
    """Operators whose results could not be read apart, and whose error is in `own`."""


class LayerTime(msgspec.Struct, frozen=True):
    """What the runtime's profiler gives one layer."""

    layer: Layer | None
    """Null for a kernel that the runtime added, such as a change of layout."""
    kernels: tuple[str, ...]
    """The runtime's names for the kinds of kernel that it ran."""
    ms: float
    includes: tuple[Layer, ...] = ()
    """Operators that were fused into it, or removed."""


class Ratio(msgspec.Struct, frozen=True):
    """The other model's time over this one's, with a 95% confidence interval."""

    value: float
    low: float
    high: float


def by_own_error(layers: Iterable[LayerError]) -> list[LayerError]:
    """The worst first. Of equals, the earliest."""
    return sorted(layers, key=lambda x: x.own.snr)
