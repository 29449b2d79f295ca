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
from nnconv.validators.precision.int8.running import load_fitted, side_by_side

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

    def powers(sample: Tensors) -> list[dict[str, float]]:
        """Of each output's signal, and then of each part's noise in it."""
        exact, inputs = watched(sample), {**sample, **no_errors}
        expected = disturbed(inputs)
        numbers = [y for y in outputs if y in expected and expected[y].dtype.kind in "biuf"]
        kept = {y: mask.kept(sample, y, expected[y]) for y in numbers}

        def noise_of(part: tuple[Layer, Form]) -> dict[str, float]:
            x = part[0].input.name or ""
            errors = {
                _error_of(y): _error(exact[y], z) for y, z in parts[part]({x: exact[x]}).items()
            }
            got = disturbed(inputs | errors)
            return {y: _power(expected[y], got[y], kept[y]) for y in numbers}

        return [
            {y: _power(expected[y], None, kept[y]) for y in numbers},
            *side_by_side(noise_of, parts),
        ]

    signal, noise = Counter[str](), {part: Counter[str]() for part in parts}
    for sample in samples:
        for total, new in zip([signal, *noise.values()], powers(sample), strict=True):
            total.update(new)
    found: dict[Layer, dict[Form, float]] = {layer: {} for layer in layers}
    for (layer, form), total in noise.items():
        share = sum(power / (signal[y] or 1) for y, power in total.items())
        found[layer][form] = float(np.fmin(share, RUINED))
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
