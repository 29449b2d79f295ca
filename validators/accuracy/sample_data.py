"""Completes a case's data: seeded inputs and reference outputs stand in for what it lacks."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import Symbol, substitute
from nnconv.converter.settings import Settings
from nnconv.converter.source import Example
from nnconv.validators.accuracy.expected_outputs import with_oracle
from nnconv.validators.accuracy.sample import Sample
from nnconv.validators.models.oracle import Oracle
from nnconv.validators.models.signature import bind_sizes
from nnconv.validators.models.source_model import SourceModel

# For a dimension that neither the data nor --shape gives a size.
_BATCH_SIZE, _OTHER_SIZE = 1, 32


def complete(
    model: SourceModel,
    example: Example,
    settings: Settings,
    seed: int = 0,
    *,
    oracles: Iterable[Oracle] | None = None,
) -> Sample:
    example = replace(example, inputs={**model.defaults, **example.inputs})
    outputs = model.output_types
    expected = {
        name: as_type(x, outputs[name]) for name, x in example.expected.items() if name in outputs
    }
    if not settings.outputs and (strays := example.expected.keys() - expected.keys()):
        hint = f"its outputs are: {', '.join(map(quoted, outputs))}"
        raise InputError(f"the model has no output {quoted(min(strays))} to compare", hint)

    refuse_stray_inputs(model, example.inputs, settings)
    inputs = complete_inputs(model, example.inputs, seed)
    tolerance = example.tolerance
    if seeded := [name for name in inputs if name not in example.inputs]:
        if expected and not settings.inputs:
            cause = f"there are expected outputs, but no data for the input {quoted(seeded[0])}"
            raise InputError(cause, "give it data, or remove the expected outputs")
        if expected:  # they, and their tolerance, belong to other inputs
            expected, tolerance = {}, None
    source = model.for_judging(inputs)
    sample = Sample(source, inputs, expected, tolerance, ("seeded",) if seeded else ())
    if missing := [name for name in outputs if name not in expected]:
        others = complete_inputs(model, example.inputs, seed + 1) if seeded else {}
        return with_oracle(sample, missing, {name: others[name] for name in seeded}, oracles)
    return sample


def refuse_stray_inputs(model: SourceModel, given: Mapping[str, Array], settings: Settings) -> None:
    """Data under a wrong name would leave its input to noise."""
    names = model.signature(given)
    strays = [x for x, data in given.items() if x not in names and not model.has_weight(x, data)]
    # A cut drops inputs, and their data with them.
    is_cut = settings.inputs or settings.outputs
    if strays and (not is_cut or names.keys() - {*given, *settings.inputs}):
        hint = f"its inputs are: {', '.join(map(quoted, names))}"
        raise InputError(f"there is data for {quoted(strays[0])}, which is no input", hint)


def complete_inputs(
    model: SourceModel, given: Mapping[str, Array], seed: int = 0
) -> dict[str, Array]:
    """A contiguous array for each input: the given one, checked, or else seeded noise."""
    signature = model.signature(given)
    given = {name: as_type(x, signature[name][0]) for name, x in given.items() if name in signature}
    sizes = bind_sizes(signature, given)
    inputs = {}
    for name, (dtype, shape) in signature.items():
        if name in given:
            inputs[name] = np.asarray(given[name], order="C")
            continue
        if shape is None:
            raise InputError(f"the input {quoted(name)} has no data, and its rank is unknown")
        for axis, dim in enumerate(shape):
            for unknown in dim.names() if isinstance(dim, Symbol) else ():
                sizes.setdefault(unknown, _OTHER_SIZE if axis else _BATCH_SIZE)
        random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        size = [int(str(substitute(dim, sizes))) for dim in shape]
        if dtype.is_floating_point():
            inputs[name] = np.asarray(random.random(size, np.float32) * 2 - 1, dtype.numpy())
        else:
            inputs[name] = random.integers(*model.integer_range(name), size).astype(dtype.numpy())
    return inputs


def as_type(data: Array, dtype: ir.DataType | None) -> Array:
    """NumPy's default types become the model's, if the values fit. Floats are rounded."""
    if dtype is None or dtype == ir.DataType.STRING or data.dtype == dtype.numpy():
        return data
    is_float = data.dtype == np.float64 and dtype.is_floating_point()
    if not is_float and data.dtype != np.int64:
        return data
    with np.errstate(all="ignore"):
        cast = data.astype(dtype.numpy())
        kept = np.isfinite(cast) == np.isfinite(data) if is_float else cast == data
    return cast if kept.all() else data
