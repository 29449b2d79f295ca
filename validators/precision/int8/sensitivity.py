"""Measures the noise that each layer alone brings to the model's outputs when it is int8.

A layer runs as a small int8 model on the float model's tensors. Its error is then added to its
result in the float model, through an input made for that, so the whole model loads only once.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import FLOAT32, Array
from nnconv.converter.quantization.forms import Form
from nnconv.converter.quantization.layers import Layer
from nnconv.converter.quantization.ranking import Noise
from nnconv.validators.accuracy.masking import Mask
from nnconv.validators.models.oracle import Run
from nnconv.validators.precision.int8.calibration import Tensors, exposing
from nnconv.validators.precision.int8.running import load_fitted

RUINED = 1e6
"""The noise of NaN, and the most that is counted."""


def watch_layers(model: ir.Model, layers: Iterable[Layer]) -> Run:
    """Runs the model for what each layer reads and gives."""
    names = [name for layer in layers for name in (layer.input.name or "", *layer.results)]
    return load_fitted(exposing(model, names))


def measure_noise(
    model: ir.Model,
    parts: Mapping[tuple[Layer, Form], Run],
    samples: Iterable[Tensors],
    mask: Mask,
    outputs: Sequence[str],
) -> Noise:
    """For each part, the power of its noise over that of the signal, summed over `outputs`."""
    layers = [*dict.fromkeys(layer for layer, _ in parts)]
    results = [name for layer in layers for name in layer.results]
    watched, disturbed = watch_layers(model, layers), load_fitted(_with_errors(model, results))
    no_errors = {_error_of(name): np.zeros((), np.float32) for name in results}
    signal, noise = Counter[str](), {part: Counter[str]() for part in parts}
    for sample in samples:
        exact, inputs = watched(sample), {**sample, **no_errors}
        expected = disturbed(inputs)
        numbers = [y for y in outputs if y in expected and expected[y].dtype.kind in "biuf"]
        kept = {y: mask.kept(sample, y, expected[y]) for y in numbers}
        signal.update({y: _power(expected[y], None, kept[y]) for y in numbers})
        for (layer, form), run in parts.items():
            x = layer.input.name or ""
            errors = {_error_of(y): _error(exact[y], z) for y, z in run({x: exact[x]}).items()}
            got = disturbed(inputs | errors)
            noise[layer, form].update({y: _power(expected[y], got[y], kept[y]) for y in numbers})
    found: dict[Layer, dict[Form, float]] = {layer: {} for layer in layers}
    for (layer, form), powers in noise.items():
        total = sum(power / (signal[y] or 1) for y, power in powers.items())
        found[layer][form] = float(np.fmin(total, RUINED))
    return found


def _error(expected: Array, got: Array | int) -> Array:
    with np.errstate(all="ignore"):
        return np.where(np.isfinite(expected), np.subtract(got, expected, dtype=np.float32), 0)


def _power(expected: Array, got: Array | None, kept: Array | None) -> float:
    """Of the error. Without `got`, or with one of another shape, the whole signal is lost."""
    errors = _error(expected, got if got is not None and got.shape == expected.shape else 0)
    return float(np.square(errors if kept is None else errors[kept], dtype=np.float64).sum())


def _error_of(name: str) -> str:
    return f"{name}/error"


def _with_errors(model: ir.Model, names: Iterable[str]) -> ir.Model:
    model = model.clone()
    values = ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)
    for name in names:
        y, error = values[name], ir.Value(name=_error_of(name), type=ir.TensorType(FLOAT32))
        y.name = f"{name}/exact"
        disturbed = ir.Value(name=name, type=y.type, shape=y.shape)
        y.replace_all_uses_with(disturbed, replace_graph_outputs=True)
        model.graph.inputs.append(error)
        model.graph.append(ir.node("Add", [y, error], outputs=[disturbed]))
    model.graph.sort()
    return model
