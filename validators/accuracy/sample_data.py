"""Completes a case's data: seeded inputs and reference outputs stand in for what it lacks."""

import zlib
from collections.abc import Container, Mapping
from dataclasses import replace

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from nnconv.converter.errors import InputError, quoted
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Shape, Symbol, names_in, shape_text, substitute
from nnconv.converter.graph.extraction import pin
from nnconv.converter.graph.graph import Graph
from nnconv.converter.passes.framework import constant_of
from nnconv.converter.settings import Settings
from nnconv.converter.source import Example, Model
from nnconv.validators.accuracy.expected_outputs import with_oracle
from nnconv.validators.accuracy.sample import Sample

# For a dimension that neither the data nor --shape gives a size.
_BATCH_SIZE, _OTHER_SIZE = 1, 32


def complete(model: Model, example: Example, settings: Settings, seed: int = 0) -> Sample:
    """Call this before converting: the conversion rewrites an ONNX model in place."""
    if isinstance(model, Graph):
        example = replace(example, inputs={**model.defaults, **example.inputs})
    outputs = _output_types(model)
    expected = {
        name: _as_type(x, outputs[name]) for name, x in example.expected.items() if name in outputs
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
    source = pinned_to(model, inputs) if isinstance(model, Graph) else model.clone()
    sample = Sample(source, inputs, expected, tolerance, ("seeded",) if seeded else ())
    if missing := [name for name in outputs if name not in expected]:
        others = complete_inputs(model, example.inputs, seed + 1)
        return with_oracle(sample, missing, {name: others[name] for name in seeded})
    return sample


def refuse_stray_inputs(model: Model, given: Mapping[str, Array], settings: Settings) -> None:
    """Data under a wrong name would leave its input to noise."""
    names = _signature(model, given)
    # Before IR version 4 every weight was listed as an input, and may have data.
    weights = {} if isinstance(model, Graph) else model.graph.initializers
    strays = [
        name
        for name, data in given.items()
        if name not in names and not np.array_equal(constant_of(weights.get(name)), data)  # type: ignore[arg-type]
    ]
    # A cut drops inputs, and their data with them.
    is_cut = settings.inputs or settings.outputs
    if strays and (not is_cut or names.keys() - {*given, *settings.inputs}):
        hint = f"its inputs are: {', '.join(map(quoted, names))}"
        raise InputError(f"there is data for {quoted(strays[0])}, which is no input", hint)


def complete_inputs(model: Model, given: Mapping[str, Array], seed: int = 0) -> dict[str, Array]:
    """A contiguous array for each input: the given one, checked, or else seeded noise."""
    signature = _signature(model, given)
    given = {
        name: _as_type(x, signature[name][0]) for name, x in given.items() if name in signature
    }
    sizes = _sizes(signature, given)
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
            inputs[name] = random.integers(*_integer_range(model, name), size).astype(dtype.numpy())
    return inputs


def pinned_to(model: Graph, inputs: Mapping[str, Array]) -> Graph:
    """The graph, with the sizes that these inputs give to its named dimensions."""
    return pin(model, _sizes(_signature(model, inputs), inputs))


def with_static_shapes(model: Model, inputs: Mapping[str, Array]) -> Model:
    """The model, with the shapes of these inputs. An ONNX model is changed in place."""
    if isinstance(model, Graph):
        return pinned_to(model, inputs)
    dynamic = [x for x in model.graph.inputs if x.shape is None or not x.shape.is_static()]
    for x in dynamic:
        if (data := inputs.get(x.name or "")) is not None:
            x.shape = ir.Shape(data.shape)
    if dynamic:
        ShapeInferencePass(strict_mode=False)(model)
    return model


def _as_type(data: Array, dtype: ir.DataType | None) -> Array:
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


def _integer_range(model: Model, name: str) -> tuple[int, int]:
    """Small enough to be an index. Dividing an integer by 0 has no defined result."""
    if not isinstance(model, Graph):
        return 0, 2
    x = model.inputs[name]
    return int(any(n.operator.name == "div" and n.inputs[1] is x for n in model.nodes)), 8


def _output_types(model: Model) -> dict[str, ir.DataType | None]:
    if isinstance(model, Graph):
        return {name: x.dtype for name, x in model.outputs.items()}
    return {x.name or "": x.dtype for x in model.graph.outputs}


def _signature(model: Model, given: Container[str]) -> dict[str, tuple[ir.DataType, Shape | None]]:
    """An ONNX input that has a default counts only if it is given."""
    if isinstance(model, Graph):
        return {name: (x.dtype, x.shape) for name, x in model.inputs.items()}
    return {
        x.name or "": (x.dtype or ir.DataType.FLOAT, _shape_of(x))
        for x in model.graph.inputs
        if x.name in given or not x.is_initializer()
    }


def _shape_of(x: ir.Value) -> Shape | None:
    if x.shape is None:
        return None
    return tuple(
        dim if isinstance(dim, int) else Symbol.named(dim.value or f"{x.name}_{axis}")
        for axis, dim in enumerate(x.shape)
    )


def _sizes(
    signature: Mapping[str, tuple[ir.DataType, Shape | None]], given: Mapping[str, Array]
) -> dict[str, int]:
    """The sizes that data gives to named dimensions. Data that does not fit is refused."""
    sizes: dict[str, int] = {}
    for name, (dtype, shape) in signature.items():
        if name not in given:
            continue
        data = given[name]
        wanted = Desc(dtype, data.shape if shape is None else shape)
        same_type = data.dtype == dtype.numpy() or dtype == ir.DataType.STRING
        if not (wanted.bind(data.shape, sizes) and same_type):
            got = f"{data.dtype.name}{shape_text(data.shape)}"
            held = [f"{n} = {size}" for n, size in sizes.items() if n in names_in(wanted.shape)]
            hint = f"the data so far makes {', '.join(held)}" if held and same_type else None
            if not same_type and data.dtype in (np.float64, np.int64):
                hint = f"its values do not all fit in {dtype.numpy().name}"
            raise InputError(f"the input {quoted(name)} is {wanted}, but its data is {got}", hint)
    return sizes
