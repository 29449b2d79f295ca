"""Watches a float model's tensors, one sample at a time.

ONNX Runtime's calibrators know neither masks, nor means, nor channels along the last axis.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.quantization.assembly import Probe
from nnconv.converter.quantization.forms import Channels
from nnconv.validators.precision.int8.running import load_fitted, side_by_side

type Tensors = Mapping[str, Array]


def calibrate(
    model: ir.Model, probes: Sequence[Probe], samples: Iterable[Tensors], mask: str | None
) -> dict[Probe, Channels]:
    """Masked positions are left out, and values that are not finite count as 0."""
    run = load_fitted(exposing(model, (name for name, _ in probes)))

    def summaries(sample: Tensors) -> list[tuple[Channels, int]]:
        tensors, kept = run(sample), sample[mask] if mask else None
        arrays = (_channels_last(tensors[name], axis, kept) for name, axis in probes)
        return [(_summary(data), math.prod(data.shape[:-1])) for data in arrays]

    seen, counts = dict[Probe, Channels](), Counter[Probe]()
    for found in side_by_side(summaries, samples):
        for probe, (new, count) in zip(probes, found, strict=True):
            if not counts[probe]:
                seen[probe] = new
            elif count:
                seen[probe] = _merged(seen[probe], new, count / (counts[probe] + count))
            counts[probe] += count
    return seen


def _channels_last(tensor: Array, axis: int | None, mask: Array | None) -> Array:
    data = tensor if axis is None else np.moveaxis(tensor, axis, -1)
    data = data if mask is None else _unmasked(data, mask, channels_last=axis is not None)
    return data.reshape(-1, 1) if axis is None else data


def _summary(data: Array) -> Channels:
    data = data if data.size else np.zeros(data.shape[-1], data.dtype)
    axes = tuple(range(data.ndim - 1))
    lowest, highest = data.min(axes), data.max(axes)
    if not np.isfinite([lowest, highest]).all():
        return _summary(np.nan_to_num(data, posinf=0, neginf=0))
    return Channels(data.mean(axes, np.float64), lowest, highest)


def _merged(old: Channels, new: Channels, share: float) -> Channels:
    mean = old.mean + (new.mean - old.mean) * share
    return Channels(mean, np.minimum(old.lowest, new.lowest), np.maximum(old.highest, new.highest))


def exposing(model: ir.Model, names: Iterable[str]) -> ir.Model:
    """A copy of the model, whose outputs are the named tensors."""
    model = model.clone()
    values = ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)
    model.graph.outputs.clear()
    model.graph.outputs.extend(values[name] for name in dict.fromkeys(names))
    return model


def _unmasked(tensor: Array, mask: Array, *, channels_last: bool = False) -> Array:
    """What the mask keeps of a tensor that has its axes: first, merged, or around the channels."""
    if tensor.ndim > mask.ndim and tensor.shape[: mask.ndim] == mask.shape:
        return np.asarray(tensor[mask != 0])
    if tensor.shape[:-1] == (mask.size,):
        return np.asarray(tensor[mask.ravel() != 0])
    if not channels_last and tensor.ndim > 2 and (tensor.shape[0], *tensor.shape[2:]) == mask.shape:
        return np.asarray(np.moveaxis(tensor, 1, -1)[mask != 0])
    return tensor
