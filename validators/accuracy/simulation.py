"""Devices that are only the NumPy reference: as it is, and rounding as a float16 NPU does."""

from collections.abc import Mapping

import numpy as np

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.plugins.backend import DeviceInfo
from nnconv.validators.accuracy.budgets import FLOAT16_MODEL_TOLERANCE
from nnconv.validators.accuracy.comparison import worst_element
from nnconv.validators.models.precision import is_wide
from nnconv.validators.models.source_model import SourceModel

_FLOAT16_MAX = 65504
_LOST = Tolerance("MODEL", 0, FLOAT16_MODEL_TOLERANCE.relative)
_LOST_SHARE = 0.1
"""Sums cancel in a few elements of any large result. That alone loses no answer."""

_RUNTIME = f"numpy {np.__version__}"
SIMULATIONS = {
    "sim:fp16": DeviceInfo("sim:fp16", _RUNTIME, "no device", "float16", "simulation"),
    "sim:reference": DeviceInfo("sim:reference", _RUNTIME, "no device", "float32", "simulation"),
}


def float16_trouble(model: SourceModel, inputs: Mapping[str, Array]) -> str | None:
    """Name the first operator that overflows in float16 or loses the answer, else the worst."""
    worst_error, worst_place = 0.0, None
    for place, true, rounded, given in model.rounded_results(inputs):
        if rounded.shape != true.shape:
            return f"{place} loses the answer in float16: its result changes shape"
        difference = worst_element("", rounded, true, _LOST)
        if difference and (
            difference.distance is None or difference.outside > _LOST_SHARE * true.size
        ):
            for what, values in [*(("an operand", x) for x in given), ("its result", true)]:
                if (largest := _largest(values)) > _FLOAT16_MAX:
                    return f"{place} overflows float16: {what} reaches {largest:.6g}, past 65504"
            values_text = f"{difference.got} in place of {difference.expected}"
            return f"{place} loses the answer in float16: it gives {values_text}"
        if (
            difference
            and (error := (difference.distance or 0) / (difference.budget or 1)) > worst_error
        ):
            worst_error, worst_place = error, place
    return worst_place and f"nothing overflows float16; the rounding is largest at {worst_place}"


def _largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0)) if is_wide(values) else 0
