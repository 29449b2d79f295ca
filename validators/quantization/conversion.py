"""`--precision int8`: from a source and its samples to a model that meets the rules."""

import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import onnx_ir as ir

from nnconv.converter.errors import InputError
from nnconv.converter.passes.opset_upgrade import upgrade
from nnconv.converter.pipeline import Conversion, convert_graph, passes_for
from nnconv.converter.quantization.assembly import Assembler
from nnconv.converter.quantization.layers import find_layers
from nnconv.converter.quantization.scheme import Int8Scheme
from nnconv.converter.quantization.scheme import Int8Scheme
from nnconv.converter.settings import Settings
from nnconv.converter.target import Target
from nnconv.plugins.backend import Device
from nnconv.plugins.backends.ort import Ort
from nnconv.validators.accuracy.meter import Meter
from nnconv.validators.accuracy.simulation import load_rounded
from nnconv.validators.cases.data_set import DataSet
from nnconv.validators.models.oracle import Run, runner
from nnconv.validators.models.source_model import SourceModel
from nnconv.validators.options import Criteria
from nnconv.validators.quantization import report
from nnconv.validators.quantization.calibration import Tensors, calibrate
from nnconv.validators.quantization.checking import Checker, Progress, split
from nnconv.validators.quantization.running import load_on
from nnconv.validators.quantization.search import Search

_DYNAMIC_OPSET, _STATIC_OPSET = 11, 13
_TURNS, _TURN_SECONDS = 4, 0.05


def quantize(
    source: SourceModel,
    target: Target,
    settings: Settings,
    data: DataSet,
    criteria: Criteria,
    *,
    device: Callable[[], Device],
    progress: Progress,
) -> tuple[Conversion, report.Int8Report]:
    """`device` opens the target with one thread. It is called only if that runs anywhere."""
    scheme = target.int8
    assert scheme is not None
    new_meter = partial(Meter, source, criteria)
    new_meter()  # it refuses a rule for no output
    calibration, held_out = split(data, progress)
    floats = convert_graph(source.for_lowering(), target, settings).model
    before, after = (target.fitting, ()) if scheme.fits_first else ((), target.fitting)
    prepared = _prepared(source, replace(target, fitting=before), settings, scheme)
    finishing = replace(target, fitting=after, precision="float32")
    layers = find_layers(prepared.model.graph, tables=scheme.dynamic)
    if not layers:
        raise InputError(
            "it has no layer that can be computed in int8",
            "those are convolutions and matrix products with constant float32 weights, "
            "outside loops and branches",
        )

    def load(model: ir.Model) -> Run:
        if scheme.runs_anywhere:
            return runner(lambda: load_on(device(), model))
        return runner(lambda: load_rounded(model, target.precision == "float16", threads=1))

    def inputs() -> Iterator[Tensors]:
        return (sample.inputs for sample in calibration.read("calibrating"))

    oracle = _oracle(source, settings)
    ruled = {rule.output for rule in criteria.require}
    with tempfile.TemporaryDirectory(prefix="nnconv-") as scratch:
        search = Search(
            assembler=Assembler(
                prepared.model,
                layers,
                scheme,
                Ort().quantizer(),
                lambda model, probes: calibrate(inputs(), criteria.mask, model, probes),
            ),
            checker=Checker(oracle, new_meter, Path(scratch)),
            calibration=calibration,
            held_out=held_out,
            outputs=[name for name in source.output_types if ruled & {None, name}],
            finish=lambda model: convert_graph(model, finishing, replace(settings, optimize=False)),
            load=load,
        )
        found = search.run()
    if found.meter.problems():
        raise report.refusal(search, found)
    speedup = None
    if scheme.runs_anywhere:
        (sample,) = held_out.first(1).read("timing")
        baseline = oracle if target.name == "ort:cpu" else load(floats)
        speedup = _speedup(baseline, found.run, sample.inputs)
    conversion = replace(
        found.conversion,
        changes=[*prepared.changes, ("int8", len(found.plan)), *found.conversion.changes],
        notes=[*dict.fromkeys([*prepared.notes, *found.conversion.notes])],
    )
    return conversion, report.describe(search, found, floats, speedup)


def _prepared(source: SourceModel, target: Target, settings: Settings, scheme: Int8Scheme) -> Conversion:
    """Optimised and repaired, but without the forms that suit only the device's float kernels."""
    plain = replace(target, fast_forms=())
    passes = passes_for(plain, replace(settings, opset=None))
    relaxed = replace(settings, fast_math=True)
    conversion = convert_graph(source.for_lowering(), plain, relaxed, passes=passes)
    model, own = conversion.model, conversion.model.opset_imports[""]
    is_static = not scheme.dynamic or any(node.op_type == "Conv" for node in model.graph)
    if own >= (needed := _STATIC_OPSET if is_static else _DYNAMIC_OPSET):
        return conversion
    upgrade(model, needed)
    note = f"the opset rises from {own} to {needed}, for int8"
    return replace(conversion, notes=[*conversion.notes, note])


def _oracle(source: SourceModel, settings: Settings) -> Run:
    runtime = Ort()
    model = convert_graph(source.for_lowering(), runtime.target("cpu"), settings).model
    return runner(lambda: load_on(runtime.open("cpu", threads=1), model))


def _speedup(floats: Run, integers: Run, inputs: Tensors) -> float:
    """By processor time and in turns, so that a busy machine gives the same answer."""
    turns = [[_seconds(run, inputs) for run in (floats, integers)] for _ in range(_TURNS)]
    before, after = map(min, zip(*turns, strict=True))
    return before / after


def _seconds(run: Run, inputs: Tensors) -> float:
    start, runs = time.process_time(), 0
    while (spent := time.process_time() - start) < _TURN_SECONDS:
        run(inputs)
        runs += 1
    return spent / runs
