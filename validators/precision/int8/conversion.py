"""`--precision int8`: from a source and its samples to a model that meets the rules."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock

import onnx_ir as ir

from nnconv.converter.errors import InputError, UnsupportedError
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.pipeline import convert_graph
from nnconv.converter.quantization.assembly import Assembler, Probe
from nnconv.converter.quantization.forms import Channels
from nnconv.converter.quantization.layers import find_layers
from nnconv.converter.quantization.scheme import Int8Scheme
from nnconv.plugins.backends.ort import Ort
from nnconv.plugins.devices import open_device
from nnconv.plugins.discovery import load_plugins
from nnconv.validators.accuracy.simulation import load_rounded
from nnconv.validators.models.oracle import Run
from nnconv.validators.precision.int8 import report
from nnconv.validators.precision.int8.calibration import Tensors, calibrate
from nnconv.validators.precision.int8.checking import Checker, inputs_of, split
from nnconv.validators.precision.int8.preparation import prepare
from nnconv.validators.precision.int8.running import load_as_it_is, unchecked
from nnconv.validators.precision.int8.search import Search
from nnconv.validators.precision.request import Checked, Request

_ORACLE = "ort:cpu"
_TURNS, _TURN_SECONDS = 4, 0.05


def in_int8(request: Request) -> Checked:
    target, scheme = request.target, request.target.int8
    if scheme is None:
        hint = "convert for cpu or npu, or use --precision float16"
        raise UnsupportedError(f"nnconv writes no int8 models for {target.name}", hint)
    calibration, held_out = split(request)
    floats = request.convert(request.source, target).model
    prepared = prepare(request, scheme, calibration)
    layers = find_layers(prepared.model.graph, tables=scheme.dynamic)
    if not layers:
        raise InputError(
            "it has no layer that can be computed in int8",
            "those are convolutions and matrix products with constant float32 weights, "
            "outside loops and branches",
        )

    def calibrated(model: ir.Model, probes: Sequence[Probe]) -> Mapping[Probe, Channels]:
        samples = inputs_of(request, "calibrating", calibration)
        return calibrate(model, probes, samples, request.criteria.mask)

    fitting = () if scheme.fits_first else target.fitting
    finish = partial(
        convert_graph,
        target=replace(target, fitting=fitting, precision="float32"),
        settings=replace(request.settings, optimize=False),
    )
    with ExitStack() as resources:
        scratch = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="nnconv-")))
        load, oracle = _loader(request, scheme, resources), _oracle(request)
        search = Search(
            request=request,
            assembler=Assembler(prepared.model, layers, scheme, Ort().quantizer(), calibrated),
            checker=Checker(request, oracle, scratch),
            calibration=calibration,
            held_out=held_out,
            finish=finish,
            load=load,
        )
        found = search.run()
        if found.meter.problems():
            raise report.refusal(search, found)
        speedup = None
        if scheme.runs_anywhere:
            (inputs,) = inputs_of(request, "timing", held_out[:1])
            baseline = oracle if target.name == _ORACLE else load(floats)
            speedup = _speedup(baseline, found.run, inputs)
    summary = "\n".join(report.summary(search, found, floats, speedup))
    conversion = replace(
        found.conversion,
        changes=[*prepared.changes, ("int8", len(found.plan)), *found.conversion.changes],
        notes=[*prepared.notes, *found.conversion.notes, summary],
    )
    return Checked(conversion, found.meter)


def _loader(
    request: Request, scheme: Int8Scheme, resources: ExitStack
) -> Callable[[ir.Model], Run]:
    """A device that only some machines have is simulated on all, so that all write one model."""
    if not scheme.runs_anywhere:
        in_float16 = request.target.precision == "float16"
        return lambda model: load_rounded(model, in_float16, threads=1).run
    if request.target.name == _ORACLE:
        return load_as_it_is
    backends = load_plugins(request.settings.plugins).backends
    device = resources.enter_context(closing(open_device(request.target.name, backends, threads=1)))

    def load(model: ir.Model) -> Run:
        with unchecked(model) as stored:
            session, busy = device.load(stored), Lock()

        def run(inputs: Tensors) -> dict[str, Array]:
            with busy:  # only ONNX Runtime's sessions are known to take several runs at once
                return session.run(inputs)

        return run

    return load


def _oracle(request: Request) -> Run:
    """The model that a plain `convert` writes."""
    conversion = convert_graph(request.source.for_lowering(), Ort().target("cpu"), request.settings)
    return load_as_it_is(conversion.model)


def _speedup(floats: Run, integers: Run, inputs: Tensors) -> float:
    """By processor time and in turns, so that a busy machine gives the same answer."""
    turns = [[_seconds(run, inputs) for run in (floats, integers)] for _ in range(_TURNS)]
    return min(before for before, _ in turns) / min(after for _, after in turns)


def _seconds(run: Run, inputs: Tensors) -> float:
    start, runs = time.process_time(), 0
    while (spent := time.process_time() - start) < _TURN_SECONDS:
        run(inputs)
        runs += 1
    return spent / runs
