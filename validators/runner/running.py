"""One source on one device, for samples of any size."""

from collections.abc import Mapping
from contextlib import ExitStack

from nnconv.converter.graph.datatypes import Array
from nnconv.plugins.backend import Session
from nnconv.validators.cases.data_set import shapes_of
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.runner.device_under_test import DeviceUnderTest, Loaded


class Running(ExitStack):
    """It is converted and loaded once or, where shapes must be static, once for each size."""

    def __init__(self, model: SourceModel, device: DeviceUnderTest) -> None:
        super().__init__()
        self._model, self._device = model, device
        self._current: tuple[object, Loaded] | None = None
        self.compile_ms: float | None = None
        """Of all loads together."""

    def loaded(self, inputs: Mapping[str, Array]) -> Loaded:
        sizes = shapes_of(inputs) if self._device.static_shapes else None
        if self._current is None or self._current[0] != sizes:
            self._current = None
            self.close()
            loading = self._device.load(self._model, inputs)
            self._current = sizes, (loaded := self.enter_context(loading))
            if loaded.compile_ms is not None:
                self.compile_ms = (self.compile_ms or 0) + loaded.compile_ms
        return self._current[1]

    def session(self, inputs: Mapping[str, Array]) -> Session:
        session = self.loaded(inputs).session
        assert session is not None
        return session

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self.session(inputs).run(inputs)
