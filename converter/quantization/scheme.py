"""What a device says about its integer kernels, and the tool that writes models for them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

import onnx_ir as ir

type Ranges = Mapping[str, tuple[float, float]]
"""The lowest and highest value of each tensor, by name."""


@dataclass(frozen=True, kw_only=True)
class Int8Scheme:
    """The int8 models that a device runs well. Data is uint8, and weights are int8 per channel."""

    largest_weight: Literal[64, 127] = 127
    """x86 processors without VNNI add pairs of products in 16 bits, which saturate above 64."""
    dynamic: bool = False
    """Whether matrix products take the range of their data at run time. Else all is static QDQ."""
    float_products: bool = False
    """Whether a static matrix product can give floats, so that its result need not be rounded."""
    fits_first: bool = False
    """Whether to fit the float model, as a device needs whose fitting writes QDQ out in floats."""
    runs_anywhere: bool = False
    """Whether every machine has the device. If so it runs the checks, and the result is timed."""


class Quantizer(Protocol):
    """Writes the nodes that round data, and rounds each output channel's weights to the nearest
    steps, with the largest magnitude at `largest_weight`. The model that it is given stays.
    """

    def dynamic(self, model: ir.Model, scheme: Int8Scheme) -> ir.Model:
        """Every matrix product and table lookup in integers."""

    def static(
        self, model: ir.Model, scheme: Int8Scheme, nodes: Collection[str], ranges: Ranges
    ) -> ir.Model:
        """The named nodes between QuantizeLinear and DequantizeLinear."""
