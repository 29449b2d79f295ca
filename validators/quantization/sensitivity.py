"""Measures the noise that each layer alone brings to the model's outputs when it is int8.

A layer runs as a small int8 model on the float model's tensors. Its error is then added to its
result in the float model, through an input made for that, so the whole model loads only once.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import FLOAT32, Array
from nnconv.converter.quantization.forms import Form
from nnconv.converter.quantization.layers import Layer
from nnconv.validators.quantization.calibration import Load, Sample, exposing, unmasked

type Choice = tuple[Layer, Form]

# Stands for NaN, or a change of shape: far worse than noise as loud as the signal.
_RUINED = 1e6


def tensors_of(layers: Iterable[Layer]) -> list[str]:
    return [name for layer in layers for name in (layer.input.name or "", *layer.results)]


def measure_noise(
    model: ir.Model,
    parts: Iterable[tuple[Choice, ir.Model]],
    *,
    load: Load,
    samples: Iterable[Sample],
    mask: str | None,
    outputs: Sequence[str],
    advance: Callable[[], None],
) -> dict[Layer, dict[Form, float]]:
    """For each choice, the power of its noise over that of the signal, summed over `outputs`."""
    alone = {choice: load(part) for choice, part in parts}
    layers = [*dict.fromkeys(layer for layer, _ in alone)]
    watched = load(exposing(model, tensors_of(layers)))
    disturbed = load(_with_error_inputs(model, layers))
    no_errors = {_error_of(y): np.zeros((), np.float32) for x in layers for y in x.results}
    signal = np.zeros(len(outputs))
    noise = {choice: np.zeros(len(outputs)) for choice in alone}
    for sample in samples:
        kept = sample[mask] if mask else None
        exact, inputs = watched(sample), {**sample, **no_errors}
        expected = disturbed(inputs)
        signal += [_power(expected[name], 0, kept) for name in outputs]
        for (layer, form), run in alone.items():
            x = layer.input.name or ""
            errors = dict(_errors(run({x: exact[x]}), exact))
            got = disturbed(inputs | errors)
            noise[layer, form] += [_noise(expected[y], got[y], kept) for y in outputs]
            advance()
    found: dict[Layer, dict[Form, float]] = {layer: {} for layer in layers}
    for (layer, form), powers in noise.items():
        found[layer][form] = min(float((powers / np.where(signal, signal, 1)).sum()), _RUINED)
    return found


def _errors(got: Sample, exact: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
    for name, y in got.items():
        yield (
            _error_of(name),
            np.subtract(y, exact[name], np.zeros_like(y), where=np.isfinite(exact[name])),
        )


def _noise(expected: Array, got: Array, mask: Array | None) -> float:
    if got.shape != expected.shape:
        return _power(expected, 0, mask)
    return _power(expected, got, mask)


def _power(expected: Array, got: Array | int, mask: Array | None) -> float:
    if expected.dtype.kind not in "biuf":
        return 0
    with np.errstate(all="ignore"):
        errors = np.where(np.isfinite(expected), np.subtract(expected, got, dtype=np.float32), 0)
        errors = errors if mask is None else unmasked(errors, mask)
        return float(
            np.nan_to_num(np.square(errors).sum(dtype=np.float64), nan=np.inf, posinf=np.inf)
        )


def _error_of(name: str) -> str:
    return f"{name}/error"


def _with_error_inputs(model: ir.Model, layers: Iterable[Layer]) -> ir.Model:
    model = model.clone()
    values = ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)
    for name in (name for layer in layers for name in layer.results):
        y, error = values[name], ir.Value(name=_error_of(name), type=ir.TensorType(FLOAT32))
        add = ir.node(
            "Add", [None, error], outputs=[ir.Value(name=name, type=y.type, shape=y.shape)]
        )
        y.name = f"{name}/exact"
        y.replace_all_uses_with(add.outputs[0], replace_graph_outputs=True)
        add.replace_input_with(0, y)
        model.graph.inputs.append(error)
        model.graph.append(add)
    model.graph.sort()
    return model
