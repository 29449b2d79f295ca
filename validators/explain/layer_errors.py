"""Measures each layer's error, accumulated and its own.

The device runs the whole model once, with its layers' results as further outputs. The oracle runs
twice: as the model stands, and with each layer reading what the device gave. A model whose results
would not fit in memory is taken in windows of layers, with a run of the device for each.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import shape_text
from nnconv.converter.source import Model
from nnconv.validators.accuracy.comparison import is_inexact
from nnconv.validators.accuracy.metrics import OutputMetrics, SampleName
from nnconv.validators.measurements import Deviation, Layer, LayerError
from nnconv.validators.models.tracing import Trace, Values, forced
from nnconv.validators.results import EXACT_SNR

WINDOW_BYTES = 256 << 20
"""Of results. Three such sets are held at once."""


type Kept = Callable[[str, Array], Array | None]
"""The positions of a named tensor that --mask keeps, or None for all."""


class Tap(NamedTuple):
    """Whose result a value is."""

    layer: Layer
    includes: tuple[Layer, ...]


@dataclass(frozen=True)
class View:
    """A way to watch the device's layers."""

    trace: Trace
    """The model that the oracle runs."""
    inputs: Values
    """That model's."""
    taps: Mapping[str, Tap]
    on_device: Callable[[Sequence[str]], Values]
    """The model's outputs, and these values."""
    on_oracle: Callable[[Model, Values], Values]
    is_other_model: bool = False
    """Whether values are matched only by their names."""


@dataclass
class Measurement:
    layers: list[LayerError] = field(default_factory=list)
    device_snr: float = EXACT_SNR
    """Of the outputs against the expected ones, when the layers were exposed."""
    oracle_snr: float = EXACT_SNR


def measure(view: View, expected: Values, kept: Kept) -> Measurement:
    trace, found = view.trace, Measurement()
    true, seen = dict(view.inputs), dict(view.inputs)
    errors: dict[Tap, list[tuple[Deviation, Deviation]]] = {}
    for window in _windows(trace):
        reads, leaves = trace.boundary(window)
        names = [x for i in window for x in trace.steps[i].outputs if x in view.taps]
        outputs = [*dict.fromkeys([*names, *leaves])]
        got = view.on_device(names)
        found.device_snr = min(found.device_snr, lowest_snr(got, expected, kept))

        given = {name: true[name] for name in reads}
        true |= view.on_oracle(trace.rewired(window, given, outputs), given)
        shown = {x: _like(got[x], true[x]) for x in names if _is_comparable(got[x], true[x])}
        given = {name: seen[name] for name in reads}
        given |= {forced(x): shown[x] for x in shown if not trace.readers[x].isdisjoint(window)}
        seen |= view.on_oracle(trace.rewired(window, given, outputs), given)

        for name in shown if view.is_other_model else names:
            mask = kept(name, got[name])
            pair = deviation(got[name], true[name], mask), deviation(got[name], seen[name], mask)
            errors.setdefault(view.taps[name], []).append(pair)
        seen |= shown
        needed = {x for step in trace.steps[window.stop :] for x in step.inputs}
        # Copies, as one array keeps all the memory of the session that made it.
        true = {x: true[x].copy() for x in true.keys() & {*needed, *trace.results.values()}}
        seen = {x: seen[x].copy() for x in seen.keys() & needed}
        del got, shown, given

    results = {output: true[name] for output, name in trace.results.items() if name in true}
    found.oracle_snr = lowest_snr(results, expected, kept)
    for (layer, includes), pairs in sorted(errors.items(), key=lambda x: x[0].layer.index):
        accumulated, own = (min(each, key=lambda x: x.snr) for each in zip(*pairs, strict=True))
        if not layer.is_random:  # its readers were given the device's numbers
            found.layers.append(LayerError(layer, accumulated, own, includes))
    return found


def lowest_snr(got: Values, expected: Values, kept: Kept) -> float:
    errors = (deviation(got[x], expected[x], kept(x, got[x])) for x in got.keys() & expected.keys())
    return min((error.snr for error in errors), default=EXACT_SNR)


def deviation(got: Array, expected: Array, mask: Array | None) -> Deviation:
    if got.shape != expected.shape:
        shapes = f"shape {shape_text(got.shape)}, not {shape_text(expected.shape)}"
        return Deviation(-EXACT_SNR, problem=shapes)
    if np.array_equal(got, expected):
        return Deviation(EXACT_SNR, 0.0)
    if mask is not None:
        got, expected = got[mask], expected[mask]
    metrics = OutputMetrics()
    metrics.add(SampleName(0, ""), got.reshape(-1), expected.reshape(-1), None, None)
    values = metrics.values()
    if (snr := values.get("snr", EXACT_SNR)) is None:
        return Deviation(-EXACT_SNR, problem=_not_finite(got, expected))
    return Deviation(round(snr, 2), values.get("max_abs", 0.0))


def _not_finite(got: Array, expected: Array) -> str:
    if (np.isnan(got) & ~np.isnan(expected)).any():
        return "NaN"
    if not (lost := np.isinf(got) & np.isfinite(expected)).any():
        return "finite where the oracle is not"
    return f"inf in place of {np.abs(expected[lost]).max():.6g}"


def _is_comparable(got: Array, true: Array) -> bool:
    same_kind = got.dtype == true.dtype or (is_inexact(got) and is_inexact(true))
    return same_kind and got.shape == true.shape


def _like(got: Array, true: Array) -> Array:
    with np.errstate(over="ignore"):
        return got.astype(true.dtype, copy=False)


def _windows(trace: Trace) -> Iterator[range]:
    """Runs of steps. One ends only where every value that is still needed can be an output."""
    sizes: dict[str, int] = {}
    start = held = uncuttable_until = 0
    for i, step in enumerate(trace.steps):
        for name in step.outputs:
            if (tensor := trace.tensors.get(name)) is None:
                uncuttable_until = max(uncuttable_until, max(trace.readers[name], default=0))
            guess = max((sizes.get(x, 0) for x in step.inputs), default=0)
            sizes[name] = guess if tensor is None or tensor.nbytes is None else tensor.nbytes
            held += sizes[name]
        if i == len(trace.steps) - 1 or (held >= WINDOW_BYTES and i >= uncuttable_until):
            yield range(start, i + 1)
            start, held = i + 1, 0
