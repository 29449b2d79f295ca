"""Chooses how to watch the device's layers, so that watching does not change what it computes.

Results are exposed either before conversion, or after. The first shows every operator of the
source, and faults of the conversion. The second leaves passes, such as the repairs for float16, to
do what they did. A view counts only if the outputs come out as wrong as they did unwatched.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import onnx_ir as ir

from nnconv.converter.errors import NnconvError, UnsupportedError
from nnconv.converter.source import Model
from nnconv.validators.accuracy.masking import Mask
from nnconv.validators.cases.other_model import OtherModel
from nnconv.validators.explain.experiment import Experiment
from nnconv.validators.explain.experiment_runner import ExperimentRunner
from nnconv.validators.explain.layer_errors import Measurement, Tap, View, lowest_snr, measure
from nnconv.validators.measurements import LayerError
from nnconv.validators.models.kinds import source_model
from nnconv.validators.models.origins import absorbed
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.models.tracing import Trace, Values
from nnconv.validators.results import metric_text

_ROUNDING_SNR = 90
"""Outputs that are closer than this many dB differ by float32's rounding alone."""
_SAME_SNR = 10
"""How many dB two runs may be apart, and show the same error."""


class Watched(NamedTuple):
    layers: list[LayerError]
    is_faithful: bool
    """Whether the device was as far from the expected values as when it was not watched."""
    notes: list[str]


class Watcher:
    """`outputs` are the device's, unwatched. `against` is a model, or a device's runner."""

    def __init__(
        self,
        runner: ExperimentRunner,
        whole: Experiment,
        outputs: Values,
        against: OtherModel | ExperimentRunner | None,
    ) -> None:
        self._runner, self._whole, self._against = runner, whole, against
        self._kept = partial(
            Mask(whole.sample.model, whole.sample.criteria.mask).kept, whole.inputs
        )
        self._source = _steps_of(whole.model, whole.inputs)
        self._snr = lowest_snr(outputs, whole.expected, self._kept)

    def watch(self, together: Collection[int] = ()) -> Watched:
        """Nothing is exposed between the steps that are `together`, so they can be fused."""
        before = partial(self._before_conversion, together)
        views: list[Callable[[], View]] = [before, self._after_conversion]
        if together or isinstance(self._against, ExperimentRunner):
            del views[1]
        elif self._whole.in_float16:
            views.reverse()
        fallback, failures = None, []
        for make in views:
            try:
                found = measure(make(), self._whole.expected, self._kept)
            except NnconvError as error:
                failures.append(f"the layers could not be exposed: {error.cause}")
                continue
            is_converted = make == self._after_conversion
            if is_converted and not self._has_sound_oracle(found):
                continue
            is_faithful = abs(_capped(found.device_snr) - _capped(self._snr)) <= _SAME_SNR
            watched = Watched(found.layers, is_faithful, [*self._notes(found, is_faithful)])
            if is_converted:
                watched.notes.append("layers are compared with the converted model on the oracle")
            if is_faithful:
                return watched
            fallback = fallback or watched
        return fallback or Watched([], False, failures[:1])

    def _has_sound_oracle(self, found: Measurement) -> bool:
        return found.oracle_snr >= _capped(_capped(self._snr) + _SAME_SNR)

    def _notes(self, found: Measurement, is_faithful: bool) -> Iterator[str]:
        if not is_faithful:
            exposed, plain = (_snr_text(x) for x in (found.device_snr, self._snr))
            yield f"with its layers exposed the device gives {exposed}, not {plain}: it fuses them"
        if not self._has_sound_oracle(found) and found.oracle_snr < _ROUNDING_SNR - _SAME_SNR:
            yield f"the oracle misses the expected values too, with {_snr_text(found.oracle_snr)}"
        if isinstance(self._against, OtherModel):
            yield f"{len(found.layers)} of {len(self._source.data_steps)} layers matched by name"

    def _before_conversion(self, together: Collection[int]) -> View:
        source, sample, against = self._source, self._whole.sample, self._against
        model, inputs = sample.model, sample.inputs
        if is_other := isinstance(against, OtherModel):
            model, inputs = against.model, against.inputs_from(inputs)
        truth = _steps_of(model.pinned(inputs), inputs)
        makers = {
            name: i
            for name, i in _observable(source).items()
            if name in truth.tensors
            if i not in together or not source.readers[name] <= {*together} or i == max(together)
        }

        def on_device(names: Sequence[str]) -> Values:
            return self._runner.outputs(source_model(source.exposing(names)), self._whole.inputs)

        def on_oracle(part: Model, given: Values) -> Values:
            if isinstance(against, ExperimentRunner):
                return against.outputs(source_model(part), given)
            return _oracle(part, given)

        return View(truth, inputs, self._taps(makers, fused=False), on_device, on_oracle, is_other)

    def _after_conversion(self) -> View:
        runner, inputs = self._runner, self._whole.inputs
        converted, origins = runner.convert_with_origins(self._whole.model, self._source)
        model = source_model(converted)
        trace = _steps_of(model, inputs)
        owners = [origins.get(step.layer.name) for step in trace.steps]
        makers = {
            name: owner
            for name, i in _observable(trace).items()
            if (owner := owners[i]) is not None
            if name in trace.results or any(owners[j] != owner for j in trace.readers[name])
        }

        def on_device(names: Sequence[str]) -> Values:
            exposed = trace.exposing(names)
            assert isinstance(exposed, ir.Model)
            return runner.run(runner.info.name, exposed, inputs, optimize=True)

        truth = _steps_of(model.pinned(inputs), inputs)
        return View(truth, inputs, self._taps(makers, fused=True), on_device, _oracle)

    def _taps(self, makers: Mapping[str, int], *, fused: bool) -> dict[str, Tap]:
        includes = absorbed(self._source, {*makers.values()}, fused=fused)
        return {name: Tap(self._source.steps[i].layer, includes[i]) for name, i in makers.items()}


def _steps_of(model: SourceModel, inputs: Values) -> Trace:
    return model.trace(inputs, _oracle)


def _observable(trace: Trace) -> dict[str, int]:
    """The values to expose, with their steps. Runtimes fuse what lies between quantizers."""
    operators = [step.layer.operator.lower() for step in trace.steps]

    def is_inside_quantization(name: str, maker: int) -> bool:
        readers = {operators[i] for i in trace.readers[name]}
        is_inside = operators[maker] == "dequantizelinear" or readers == {"quantizelinear"}
        return is_inside and name not in trace.results.values()

    return {
        name: i
        for i in trace.data_steps
        for name in trace.steps[i].outputs
        if name in trace.tensors and trace.tensors[name].dtype != ir.DataType.STRING
        if not is_inside_quantization(name, i)
    }


def _oracle(model: Model, inputs: Values) -> Values:
    refusals = []
    for oracle in source_model(model).oracles(inputs):
        try:
            return oracle.run(inputs)
        except UnsupportedError as error:
            refusals.append(error.cause)
    raise UnsupportedError("; ".join(refusals))


def _capped(snr: float) -> float:
    return max(0, min(snr, _ROUNDING_SNR))


def _snr_text(snr: float) -> str:
    return f"an snr of {metric_text('snr', snr)}"
