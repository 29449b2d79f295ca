"""Runs one case on one device, in this process."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial

from nnconv.converter.errors import InputError, NnconvError, UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.graph import Graph
from nnconv.plugins.backend import Session
from nnconv.validators import latency
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.accuracy.simulation import ROUNDING
from nnconv.validators.accuracy.tally import Tally
from nnconv.validators.cases.case import (
    Case,
    CaseFailed,
    CaseSkipped,
    CriteriaError,
    DataCase,
    ScriptCase,
    stopping_the_run,
)
from nnconv.validators.cases.sampling import Samples
from nnconv.validators.cases.saved_outputs import save_sample
from nnconv.validators.models.kinds import source_model
from nnconv.validators.models.oracle import Run
from nnconv.validators.options import RunOptions
from nnconv.validators.results import UNTIMED_KINDS, Result
from nnconv.validators.runner.benchmark import Benchmark
from nnconv.validators.runner.case_context import CaseContext
from nnconv.validators.runner.device_under_test import DeviceUnderTest, Loaded
from nnconv.validators.runner.messages import Progress
from nnconv.validators.runner.running import Running


def run_case(
    case: Case,
    device: DeviceUnderTest,
    options: RunOptions,
    result: Result,
    context: CaseContext | None = None,
) -> None:
    """Fill in `result`. Whatever goes wrong becomes its status, except a CriteriaError."""
    result.options = {**result.options, **device.info.options}
    with _recording_errors(result):
        if isinstance(case, DataCase):
            _run_data(case, device, context or CaseContext(options), result)
        elif isinstance(case, ScriptCase):
            _Script(device, options, result).run(case)
        else:
            raise CaseSkipped(case.reason)


@contextmanager
def _recording_errors(result: Result) -> Iterator[None]:
    try:
        yield
    except CriteriaError:
        raise
    except CaseSkipped as reason:
        result.status, result.message = "skipped", str(reason)
    except CaseFailed as failure:
        result.status, result.message = "fail", str(failure)
    except UnsupportedError as error:
        result.status, result.message = "unsupported", str(error)
    except Exception as error:
        result.status, result.message = "error", error_text(error)
        result.bad_input = isinstance(error, InputError)


def error_text(error: Exception) -> str:
    if isinstance(error, NnconvError):
        return str(error)
    logging.getLogger(__name__).debug("an unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}".strip()


def _run_data(
    case: DataCase, device: DeviceUnderTest, context: CaseContext, result: Result
) -> None:
    options, criteria = context.options, case.criteria
    samples = context.samples(case, device.info.processor)
    model = samples.model
    result.operators = model.operators
    if options.compile_only:
        with device.load(model, samples.inputs()) as loaded:
            result.status, result.compile_ms = "compiled", loaded.compile_ms
        result.labels += loaded.labels
        return

    result.gated, result.requirements = criteria.gates, (*map(str, criteria.require),)
    result.against = None if criteria.against is None else str(criteria.against)
    with ExitStack() as stack:
        other = None
        if isinstance(criteria.against, str):
            other = stack.enter_context(context.other_device(criteria.against))
            samples.expected_from = stack.enter_context(Running(model, other)).run
        device = device.with_fallback() if criteria.allow_fallback else device
        running = stack.enter_context(Running(model, device))
        last = _run_samples(samples, running, device, context, result)
        if result.status == "fail" and device.info.name in ROUNDING:
            inputs = samples.inputs(result.worst_sample_index or 0)
            _name_float16_trouble(running.loaded(inputs), inputs, device, result)
        if device.info.kind in UNTIMED_KINDS:
            result.first_run_ms = None
        elif options.bench_seconds is None:
            _time_warm_runs(running.session(last.inputs), last.inputs, options, result)
        elif result.status != "fail" or options.bench_failures:
            stack.enter_context(Benchmark(samples, last, device, options)).run(
                running, other, result
            )


def _run_samples(
    samples: Samples,
    running: Running,
    device: DeviceUnderTest,
    context: CaseContext,
    result: Result,
) -> Sample:
    """Run and judge each. Returns the last."""
    criteria = samples.criteria
    tally = Tally(samples.model, criteria, device.info.precision == "float16")
    for done, sample in enumerate(samples, 1):
        result.add_labels(sample.labels)
        if criteria.gates:  # the oracle and the conversion each get the time limit
            context.report(Progress(result.case, done - 1, len(samples)))
        result.add_labels(running.loaded(sample.inputs).labels)
        session, result.compile_ms = running.session(sample.inputs), running.compile_ms
        with _naming(sample.name) if criteria.data else nullcontext():
            got, elapsed = latency.timed(partial(session.run, sample.inputs))
        result.first_run_ms = result.first_run_ms or elapsed
        result.options |= session.options
        tally.add(sample, got, session.fallback)
        if criteria.save_outputs:
            with stopping_the_run():
                save_sample(criteria.save_outputs, result, sample.name, {**got, **sample.inputs})
        del got  # a large output should not stay beside the next
        if criteria.gates:
            context.report(Progress(result.case, done, len(samples)))
    tally.fill(result, samples.order, strict=context.options.strict)
    return sample


@contextmanager
def _naming(sample: str) -> Iterator[None]:
    try:
        yield
    except NnconvError as error:
        raise error.at(sample) from None
    except Exception as error:
        raise NnconvError(error_text(error)).at(sample) from None


def _name_float16_trouble(
    loaded: Loaded, inputs: Mapping[str, Array], device: DeviceUnderTest, result: Result
) -> None:
    """Add to a failure in a simulation the place where it starts."""
    if loaded.model:
        from nnconv.validators.accuracy.float16_trouble import float16_trouble

        if trouble := float16_trouble(loaded.model, inputs, device.info.precision == "float16"):
            result.message = f"{result.message}\n{trouble.text}"


def _time_warm_runs(
    session: Session, inputs: Mapping[str, Array], options: RunOptions, result: Result
) -> None:
    if options.runs is None:
        timer = session.timer(inputs)
        result.latency_ms = latency.measure(timer, latency.DEFAULT_RUNS, latency.DEFAULT_SECONDS)
    elif options.runs:
        result.latency_ms = latency.measure(session.timer(inputs), options.runs)


class _OnlyCompiled(NnconvError):
    """Ends a script at the point where it needs results."""


class _Script:
    """Lends a device to a script, and keeps what the device raised, which a script may swallow."""

    def __init__(self, device: DeviceUnderTest, options: RunOptions, result: Result) -> None:
        self._device = device
        self._options = options
        self._result = result
        self._loaded = ExitStack()
        self._device_error: Exception | None = None
        self._has_compiled = self._has_run = False

    def run(self, case: ScriptCase) -> None:
        try:
            with self._loaded:
                case.run(self._load)
        except Exception:
            if self._device_error is None:
                raise
        if self._device_error and not isinstance(self._device_error, _OnlyCompiled):
            raise self._device_error
        only_compiled = self._has_compiled and "compile-only" in self._result.labels
        self._result.status = "compiled" if only_compiled else "pass"
        if not (only_compiled or self._has_run):
            self._result.labels += ("no-device",)

    def _load(self, graph: Graph) -> Run:
        result, model = self._result, source_model(graph)
        result.operators = tuple(dict.fromkeys((*result.operators, *model.operators)))
        with self._keeping_errors():
            loaded = self._loaded.enter_context(self._device.load(model, {}))
        self._has_compiled, result.compile_ms = True, loaded.compile_ms
        if "tuned" in loaded.labels and "tuned" not in result.labels:
            result.labels += ("tuned",)
        return partial(self._run, loaded.session)

    def _run(self, session: Session | None, inputs: Mapping[str, Array]) -> dict[str, Array]:
        with self._keeping_errors():
            if session is None:
                raise _OnlyCompiled("nothing runs under --compile-only")
            is_first, self._has_run = not self._has_run, True
            outputs, elapsed = latency.timed(partial(session.run, inputs))
            self._result.options |= session.options
            if is_first and self._device.info.kind not in UNTIMED_KINDS:
                self._result.first_run_ms = elapsed
                _time_warm_runs(session, inputs, self._options, self._result)
            return outputs

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._device_error = self._device_error or error
            raise
