"""The float model that int8 starts from."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import partial

import onnx_ir as ir

from nnconv.converter.errors import InputError
from nnconv.converter.passes.framework import Context, Pass
from nnconv.converter.passes.opset_upgrade import upgrade
from nnconv.converter.passes.precision.probes import measure_peaks
from nnconv.converter.passes.precision.scaling import Scaling
from nnconv.converter.pipeline import Conversion
from nnconv.converter.quantization.scheme import Int8Scheme
from nnconv.validators.accuracy.simulation import load_literally
from nnconv.validators.precision.int8.calibration import Tensors
from nnconv.validators.precision.int8.checking import inputs_of
from nnconv.validators.precision.request import Request

_DYNAMIC_OPSET, _STATIC_OPSET = 11, 13


def prepare(request: Request, scheme: Int8Scheme, calibration: Sequence[int]) -> Conversion:
    """Optimised and repaired, but without the forms that suit only the device's float kernels."""

    def evaluate(model: ir.Model) -> Iterator[Tensors]:
        samples = inputs_of(request, "measuring ranges", calibration)
        return map(load_literally(model, threads=1).run, samples)

    def scale(context: Context) -> int:
        return len(Scaling(context.op, measure_peaks(context.op.model, evaluate)).run())

    (given,), target = inputs_of(request, "reading", calibration[:1]), request.target
    freeze = Pass("freeze defaults", partial(_freeze_defaults, given), "cleanup")
    fitting = [Pass("scale for float16", scale)] if target.precision == "float16" else []
    fitting += target.fitting if scheme.fits_first else ()
    optimizations = [freeze, *target.optimizations]
    variant = replace(target, optimizations=optimizations, fast_forms=(), fitting=fitting)
    conversion = request.convert(request.source, variant)

    model, own = conversion.model, conversion.model.opset_imports[""]
    is_static = not scheme.dynamic or any(node.op_type == "Conv" for node in model.graph)
    if own >= (needed := _STATIC_OPSET if is_static else _DYNAMIC_OPSET):
        return conversion
    if request.settings.opset is not None:
        raise InputError(f"in int8 it needs opset {needed}", "raise --opset, or leave it out")
    upgrade(model, needed)
    note = f"the opset rises from {own} to {needed}, for int8"
    return replace(conversion, notes=[*conversion.notes, note])


def _freeze_defaults(given: Container[str], context: Context) -> int:
    """Some exporters list every weight as an input. Rounded weights cannot be given at run time."""
    inputs = context.graph.inputs
    weights = [x for x in inputs if x.is_initializer() and (x.name or "") not in given]
    for x in weights:
        inputs.remove(x)
    if weights:
        context.note(f"{len(weights)} inputs that no sample gives are now constants")
    return len(weights)
