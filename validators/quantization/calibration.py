"""Watches a float model's tensors, one sample at a time.

ONNX Runtime's calibrators know neither masks, nor means, nor channels along the last axis.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import Array
from nnconv.converter.quantization.forms import Channels
from nnconv.converter.quantization.scheme import Ranges

type Sample = Mapping[str, Array]
type Run = Callable[[Sample], dict[str, Array]]
type Load = Callable[[ir.Model], Run]


@dataclass(frozen=True)
class Calibration:
    """Masked positions, and values that are not finite, count for nothing."""

    load: Load
    samples: Callable[[], Iterable[Sample]]
    mask: str | None

    def ranges(self, model: ir.Model, names: Sequence[str]) -> Ranges:
        ranges = dict.fromkeys(names, (0.0, 0.0))
        for name, tensor in self._tensors(model, names):
            low, high = ranges[name]
            ranges[name] = float(tensor.min(initial=low)), float(tensor.max(initial=high))
        return ranges

    def channels(self, model: ir.Model, names: Sequence[str]) -> dict[str, Channels]:
        seen, counts = dict[str, Channels](), Counter[str]()
        for name, tensor in self._tensors(model, names):
            rows = tensor.reshape(-1, tensor.shape[-1])
            if not counts[name]:
                first = rows[0].copy() if len(rows) else np.zeros(rows.shape[1], rows.dtype)
                seen[name] = Channels(first, first, first)
            if len(rows):
                counts[name] += len(rows)
                old = seen[name]
                seen[name] = Channels(
                    old.mean + (rows.mean(axis=0) - old.mean) * (len(rows) / counts[name]),
                    np.minimum(old.lowest, rows.min(axis=0)),
                    np.maximum(old.highest, rows.max(axis=0)),
                )
        return seen

    def _tensors(self, model: ir.Model, names: Sequence[str]) -> Iterator[tuple[str, Array]]:
        run = self.load(exposing(model, names))
        for sample in self.samples():
            for name, tensor in run(sample).items():
                kept = unmasked(tensor, sample[self.mask]) if self.mask else tensor
                is_finite = np.isfinite(kept)
                yield name, kept if is_finite.all() else np.where(is_finite, kept, 0)


def exposing(model: ir.Model, names: Iterable[str]) -> ir.Model:
    """A copy of the model, whose outputs are the named tensors."""
    model = model.clone()
    values = ir.convenience.create_value_mapping(model.graph, include_subgraphs=False)
    model.graph.outputs.clear()
    model.graph.outputs.extend(values[name] for name in dict.fromkeys(names))
    return model


def unmasked(tensor: Array, mask: Array) -> Array:
    """What the mask keeps of a tensor that has its axes: first, merged, or around the channels."""
    if tensor.ndim > mask.ndim and tensor.shape[: mask.ndim] == mask.shape:
        return np.asarray(tensor[mask != 0])
    if tensor.shape[:-1] == (mask.size,):
        return np.asarray(tensor[mask.ravel() != 0])
    if tensor.ndim > 2 and (tensor.shape[0], *tensor.shape[2:]) == mask.shape:
        return np.asarray(np.moveaxis(tensor, 1, -1)[mask != 0])
    return tensor
