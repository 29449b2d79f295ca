"""Computes constants from constants without holding a model's weights in memory.

A small result is computed at once. A large one is a recipe, run when the model is saved.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.passes.matching import SMALL, is_constant

LARGEST_BYTES = 64 << 20
"""A recipe holds its operands and its result at once. Anything larger is left to the runtime."""

# A recipe runs its operands' recipes, so this bounds both its depth and its time.
_MOST_STEPS = 24


class Recipe(ir.LazyTensor):
    """A tensor that is computed each time that it is read."""

    def __init__(
        self,
        function: Callable[..., Array],
        operands: Sequence[ir.TensorProtocol],
        dtype: ir.DataType,
        shape: Sequence[int],
    ) -> None:
        def run() -> ir.TensorProtocol:
            return ir.Tensor(_compute(function, operands, dtype))

        super().__init__(run, dtype, ir.Shape(shape, frozen=True))
        self.steps = 1 + sum(map(_steps, operands))


def can_derive(*values: ir.Value | None) -> bool:
    """Whether these are all constants that `derive` may be given."""
    tensors = [x.const_value for x in values if x and x.const_value is not None and is_constant(x)]
    return (
        len(tensors) == len(values)
        and sum(tensor.nbytes for tensor in tensors) <= LARGEST_BYTES
        and sum(map(_steps, tensors)) < _MOST_STEPS
    )


def derive(
    op: Emitter,
    function: Callable[..., Array],
    values: Sequence[ir.Value],
    shape: Sequence[int] | None = None,
    dtype: ir.DataType | None = None,
) -> ir.Value:
    """The constant `function(*arrays)`. By default, its shape and type are the first operand's.

    `function` may run much later, so it must not fail or depend on anything that changes.
    """
    tensors = [x.const_value for x in values if x.const_value is not None]
    shape = tensors[0].shape.numpy() if shape is None else shape
    dtype = dtype or tensors[0].dtype
    if max(math.prod(shape), *(tensor.size for tensor in tensors)) <= SMALL:
        return op.const(_compute(function, tensors, dtype))
    return op.const(Recipe(function, tensors, dtype, shape))


def _compute(
    function: Callable[..., Array], operands: Sequence[ir.TensorProtocol], dtype: ir.DataType
) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(function(*(tensor.numpy() for tensor in operands)), dtype.numpy())


def _steps(tensor: ir.TensorProtocol) -> int:
    return tensor.steps if isinstance(tensor, Recipe) else 0
