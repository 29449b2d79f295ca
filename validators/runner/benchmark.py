"""What `nnconv bench` does with a case once its outputs have been checked."""

from contextlib import ExitStack
from copy import copy

from nnconv.converter.errors import NnconvError, UnsupportedError, require
from nnconv.plugins.backend import Timer
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.accuracy.tally import Tally
from nnconv.validators.cases.case import stopping_the_run
from nnconv.validators.cases.sampling import Samples
from nnconv.validators.latency import measure_in_turn
from nnconv.validators.options import RunOptions
from nnconv.validators.results import UNTIMED_KINDS, LiteralModel, Result
from nnconv.validators.runner.device_under_test import DeviceUnderTest
from nnconv.validators.runner.running import Running


class Benchmark(ExitStack):
    """Times one sample. It holds the second model that takes turns with the tested one."""

    def __init__(
        self, samples: Samples, sample: Sample, device: DeviceUnderTest, options: RunOptions
    ) -> None:
        super().__init__()
        self._samples, self._sample, self._device, self._options = samples, sample, device, options

    def run(self, tested: Running, other_device: DeviceUnderTest | None, result: Result) -> None:
        seconds, inputs = self._options.bench_seconds, self._sample.inputs
        assert seconds
        timers, literal = [tested.session(inputs).timer(inputs)], None
        if result.against:
            with stopping_the_run():
                timers.append(self._against(other_device))
        elif self._options.settings.optimize:
            literal, timer = self._literal(result)
            timers += [timer] if timer else []
        own, *others = measure_in_turn(timers, seconds)
        result.latency_ms, other_ms = own.latency(), others[0].latency() if others else None
        result.speed_up = own.speed_up_over(others[0]) if others else None
        if literal:
            result.literal = LiteralModel(literal.status, literal.message, other_ms)
        else:
            result.against_latency_ms = other_ms
        del timers
        self.close()
        if self._options.bench_layers:
            tested.close()  # the profiler loads the model again
            try:
                result.layer_times = self._device.profile(self._samples.model, inputs, seconds)
            except UnsupportedError as error:
                result.message = "\n".join(filter(None, [result.message, f"--layers: {error}"]))

    def _against(self, other_device: DeviceUnderTest | None) -> Timer:
        """Another model is converted for the same device, and another device runs this model."""
        inputs, other = self._sample.inputs, self._samples.against
        model, device = other.model if other else self._samples.model, other_device or self._device
        try:
            what = UNTIMED_KINDS.get(device.info.kind)
            require(not what, f"it is {what}, and has no speed to measure")
            inputs = other.inputs_from(inputs) if other else inputs
            return self.enter_context(Running(model, device)).session(inputs).timer(inputs)
        except NnconvError as error:
            raise error.at(f"--against {self._samples.criteria.against}") from None

    def _literal(self, own: Result) -> tuple[Result, Timer | None]:
        """What became of the --no-optimize model, and its timer unless it is not to be timed."""
        sample, literal = self._sample, copy(own)
        tally = Tally(sample.model, sample.criteria, self._device.info.precision == "float16")
        try:
            loading = self._device.load(self._samples.model, sample.inputs, literal=True)
            session = self.enter_context(loading).session
            assert session is not None
            tally.add(sample, session.run(sample.inputs))
        except Exception as error:
            literal.status = "unsupported" if isinstance(error, UnsupportedError) else "error"
            literal.message = str(error)
            return literal, None
        tally.fill(literal)
        is_timed = literal.status != "fail" or self._options.bench_failures
        return literal, session.timer(sample.inputs) if is_timed else None
