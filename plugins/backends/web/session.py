"""A model in the page. Tensors go there and back, and the clock is read there."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from nnconv.plugins.api import UnsupportedError
from nnconv.plugins.backend import (
    PROFILED,
    Array,
    Fallback,
    RuntimeOptions,
    Session,
    Timer,
    packed,
    unpacked,
)
from nnconv.plugins.backends.web.runtime import Runtime

_OTHER_TYPES = (ir.DataType.DOUBLE, ir.DataType.INT16, ir.DataType.UINT16)
_TYPES = {dtype.numpy().name: dtype for dtype in (*PROFILED, *_OTHER_TYPES)}

type Inputs = Mapping[str, Array]
type Sizes = Mapping[str, int]


class Placed(NamedTuple):
    """One of the library's sessions."""

    id: int
    options: RuntimeOptions
    fallback: Fallback | None = None


class WebSession(Session):
    """Loads its model again if the tab was lost, or if the size of one of `axes` has changed."""

    def __init__(
        self,
        runtime: Runtime,
        load: Callable[[Sizes], Placed],
        axes: Mapping[str, tuple[str, int]] | None = None,
    ) -> None:
        self._runtime, self._load, self._axes = runtime, load, axes or {}
        self._id: int | None = None
        self._sizes: Sizes = {}
        self._sent: Inputs | None = None
        if not axes:
            self._prepare({})

    def run(self, inputs: Inputs) -> dict[str, Array]:
        self._sent = None  # a caller may have changed the arrays in place
        return {x["name"]: _from_page(x) for x in self.call("run", inputs)}

    def timer(self, inputs: Inputs) -> Timer:
        return partial(self._time, inputs)

    def close(self) -> None:
        self._runtime.release(self._id)

    def call(self, function: str, inputs: Inputs, **arguments: object) -> Any:
        """Call one of the page's functions on this session."""
        self._prepare({dim: inputs[x].shape[axis] for dim, (x, axis) in self._axes.items()})
        if inputs is not self._sent:
            arguments["inputs"] = [to_page(*x) for x in inputs.items()]
        result = self._runtime.call(function, id=self._id, **arguments)
        self._sent = inputs
        return result

    def _time(self, inputs: Inputs, runs: int, seconds: float) -> list[float]:
        limit = None if seconds == math.inf else seconds
        return [*map(float, self.call("time", inputs, runs=runs, seconds=limit))]

    def _prepare(self, sizes: Sizes) -> None:
        if sizes != self._sizes or not self._runtime.has(self._id):
            self.close()
            self._id, self.options, self.fallback = self._load(sizes)
            self._sizes, self._sent = sizes, None


def to_page(name: str, array: Array) -> dict[str, object]:
    if array.dtype.kind in "OSUT":
        texts = [x.decode() if isinstance(x, bytes) else x for x in array.ravel().tolist()]
        return {"name": name, "type": "string", "dims": array.shape, "data": texts}
    if array.dtype.name not in _TYPES:
        raise UnsupportedError(f"onnxruntime-web takes no input of type {array.dtype.name}")
    return {"name": name, "type": array.dtype.name, "dims": array.shape, "data": packed(array)}


def _from_page(tensor: Mapping[str, Any]) -> Array:
    if tensor["type"] == "string":
        return np.array(tensor["data"], object).reshape(tensor["dims"])
    return unpacked(tensor["data"], _TYPES[tensor["type"]], tensor["dims"])
