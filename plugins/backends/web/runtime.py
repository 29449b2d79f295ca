"""onnxruntime-web in a tab. It turns the library's errors into ours, and replaces a lost tab."""

import itertools
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import onnx_ir as ir

from nnconv.plugins.backend import UnsupportedError, without_weights
from nnconv.plugins.backends.web.tab import PageError, Tab

_MODEL_URL = "model.onnx"
_MEMORY_BYTES = 4 << 30
_MEMORY = "WebAssembly has 4 GiB of memory, for the weights and all that a run computes"
_SMALLER = "store the weights in fewer bits with --precision, or split the model with --outputs"
_OUT_OF_MEMORY = re.compile(
    r"bad_alloc|(failed to|can't|could not) allocate|allocation failed|out of memory", re.IGNORECASE
)
_NO_FLOAT16 = re.compile(r"requires f16|'f16'|shader-f16")
_REFUSAL = re.compile(
    r"ERROR_CODE: 9,|is not a registered function/op|is under development|fallback to CPU EP"
    r"|of operator \(Memcpy|unsupported (data )?type",
    re.IGNORECASE,
)
_STATUS_PREFIX = re.compile(r"^.*?ERROR_CODE: \d+, ERROR_MESSAGE: ")
_ASSERTION = re.compile(r"/\S+:\d+ .* was false\. (?=\S)")  # a place in the C++ source


class Runtime:
    def __init__(self, new_tab: Callable[[], Tab]) -> None:
        self._new_tab = new_tab
        self._tab: Tab | None = None
        self._ids = itertools.count()
        self._loaded: set[int] = set()
        self._released: list[int] = []

    @property
    def tab(self) -> Tab:
        if not (self._tab and self._tab.is_open):
            self._loaded.clear()
            self._tab = self._new_tab()
        return self._tab

    def close(self) -> None:
        if self._tab:
            self._tab.close()

    def call(self, function: str, **arguments: object) -> Any:
        tab = self.tab
        try:
            return tab.call("runtime.js", function, **arguments)
        except PageError as error:
            text = str(error)
        reason = _ASSERTION.sub("", _STATUS_PREFIX.sub("", text)).strip()
        is_out_of_memory, is_refusal = _OUT_OF_MEMORY.search(text), _REFUSAL.search(text)
        # After a trap, a bad shader or a lost GPU, the library's state cannot be trusted.
        if is_out_of_memory or not (is_refusal or _STATUS_PREFIX.match(text)):
            tab.close()
        if _NO_FLOAT16.search(text):
            cause = "this WebGPU adapter has no float16: it lacks the feature shader-f16"
            raise UnsupportedError(cause)
        if is_refusal:
            raise UnsupportedError(f"onnxruntime-web refused the model: {reason}")
        if is_out_of_memory:
            raise UnsupportedError(f"the model ran out of memory ({reason}): {_MEMORY}", _SMALLER)
        raise PageError(reason)

    def load(
        self, model: bytes | Path, provider: Mapping[str, object], options: Mapping[str, object]
    ) -> int:
        """The number of the new session. The page fetches a file, as an application would."""
        session, released, self._released = next(self._ids), self._released, []
        served: dict[str, Path] = {}
        if isinstance(model, Path):
            weights = _weight_files(model)
            urls = {name: f"weights-{index}" for index, name in enumerate(weights)}
            served = {_MODEL_URL: model} | {urls[name]: weights[name] for name in weights}
            options = {**options, "externalData": [{"path": x, "data": urls[x]} for x in urls]}
        source = _MODEL_URL if served else model
        with self.tab.serving(served):
            self.call(
                "load",
                id=session,
                model=source,
                provider=provider,
                options=options,
                released=released,
            )
        self._loaded.add(session)
        return session

    def has(self, session: int | None) -> bool:
        """A session is lost with its tab."""
        return session in self._loaded and self._tab is not None and self._tab.is_open

    def release(self, session: int | None) -> None:
        """It is freed before the next model loads, which saves a call."""
        if session in self._loaded:
            self._loaded.remove(session)
            self._released.append(session)


def _weight_files(model: Path) -> dict[str, Path]:
    """By the names that the model has for them."""
    graphs = ir.from_proto(without_weights(model)).graphs()
    tensors = (x.const_value for graph in graphs for x in graph.initializers.values())
    names = {str(x.location) for x in tensors if isinstance(x, ir.ExternalTensor)}
    files = {name: model.parent / name for name in sorted(names)}
    if (size := sum(file.stat().st_size for file in files.values())) >= _MEMORY_BYTES:
        raise UnsupportedError(f"the weights take {size / 2**30:.1f} GiB: {_MEMORY}", _SMALLER)
    return files
