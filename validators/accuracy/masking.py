"""`--mask`: leaves padding out of a comparison."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nnconv.converter.graph.datatypes import Array
from nnconv.validators.accuracy.comparison import is_inexact
from nnconv.validators.models.source_model import SourceModel


class Mask(NamedTuple):
    model: SourceModel
    input: str | None
    """None keeps everything."""

    def kept(self, inputs: Mapping[str, Array], name: str, values: Array) -> Array | None:
        """Where the mask is not 0, or None if this tensor does not start with its axes."""
        if self.input is None or self.input not in inputs:
            return None
        mask = inputs[self.input]
        if values.shape[: mask.ndim] != mask.shape:
            return None
        # A sentence of 384 tokens is no mask for an embedding of 384 features.
        of_mask, own = self.model.signature()[self.input][1], self.model.output_shapes().get(name)
        if of_mask and own and len(of_mask) == len(own) > 1:
            is_fixed = [isinstance(shape[-1], int) for shape in (of_mask, own)]
            if is_fixed == [False, True]:
                return None
        return np.asarray(mask != 0)

    def comparable(
        self, inputs: Mapping[str, Array], got: Mapping[str, Array], expected: Mapping[str, Array]
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Both, to be compared by element: 0 where masked, and in the model's own float type."""
        got, expected = dict(got), dict(expected)
        for name in got.keys() & expected.keys():
            a, b = np.asarray(got[name]), expected[name]
            if a.dtype != b.dtype and is_inexact(a) and is_inexact(b) and self._declares(name, a):
                with np.errstate(over="ignore"):
                    b = b.astype(a.dtype)
            if a.shape == b.shape and (kept := self.kept(inputs, name, b)) is not None:
                a, b = a.copy(), b.copy()
                a[~kept] = b[~kept] = 0
            got[name], expected[name] = a, b
        return got, expected

    def _declares(self, name: str, values: Array) -> bool:
        declared = self.model.output_types.get(name)
        return declared is not None and declared.numpy() == values.dtype
