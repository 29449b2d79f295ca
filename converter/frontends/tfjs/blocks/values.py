"""What flows along an edge besides a tensor: complex tensors, and lists of tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import onnx_ir as ir

from nnconv.converter.errors import InputError
from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import Dim, Shape
from nnconv.converter.graph.graph import Operand


class Complex(NamedTuple):
    real: Operand
    imag: Operand


@dataclass(frozen=True, eq=False)
class TensorList:
    """A TensorArray or a TensorList. Writing to one gives another.

    While all indices are numbers, the list exists only here, as `items`. Once one is computed at
    run time, its elements become the rows of the tensor `rows`.
    """

    dtype: ir.DataType
    size: Dim
    grows: bool = False
    element: Shape | None = None
    """The declared shape of an element, which is used only if none has been written."""
    items: Mapping[int, Operand] = field(default_factory=dict)
    rows: Operand | None = None

    @classmethod
    def of(cls, rows: Operand, grows: bool = False) -> TensorList:
        return cls(rows.dtype, rows.shape[0], grows, rows=rows)

    @property
    def element_shape(self) -> Shape | None:
        if self.rows is not None:
            return self.rows.shape[1:]
        return next((x.shape for x in self.items.values()), self.element)

    def stacked(self, b: Builder, element: Shape | None = None) -> Operand:
        """The elements as one tensor. Those that were never written are zeros."""
        if self.rows is not None:
            return self.rows
        shape = self.element_shape if self.items or element is None else element
        if shape is None:
            raise InputError("a list is read before anything is written to it")
        if not self.items:
            return shaping.fill(b, (self.size, *shape), 0, self.dtype)
        count = max(self.items) + 1
        rows = shaping.stack(b, [self._item(b, index, shape) for index in range(count)], 0)
        return _lengthened(b, rows, self.size - count)

    def joined(self, b: Builder) -> Operand:
        """The elements end to end, along their own first axis."""
        if self.items and len(self.items) == self.size:
            return shaping.concat(b, [self.items[index] for index in sorted(self.items)], 0)
        count, length, *rest = (rows := self.stacked(b)).shape
        if length in b.sizes.varying:
            hint = "pin the input with --shape, so that the loop is unrolled"
            raise InputError("tensors of different lengths from a loop cannot be joined", hint)
        return shaping.reshape(b, rows, (count * length, *rest))

    def read(self, b: Builder, index: Dim) -> Operand:
        if isinstance(index, int) and index in self.items:
            return self.items[index]
        return indexing.take(b, self.stacked(b), 0, index)

    def written(self, b: Builder, index: Dim, x: Operand) -> TensorList:
        fits = isinstance(self.size, int) or not self.grows
        if isinstance(index, int) and self.rows is None and fits:
            size = max(self.size, index + 1) if isinstance(self.size, int) else self.size
            return replace(self, dtype=x.dtype, size=size, items={**self.items, index: x})
        return self.scattered(b, b.vector([index]), shaping.unsqueeze(b, x, 0))

    def scattered(self, b: Builder, indices: Operand, values: Operand) -> TensorList:
        if self.rows is None and not self.items and counts_to(b, indices, self.size):
            return TensorList.of(values, self.grows)
        rows = replace(self, dtype=values.dtype).stacked(b, values.shape[1:])
        if self.grows:
            end = b.add(arithmetic.reduce(b, "reduceMax", indices, [0]), 1)
            rows = _lengthened(b, rows, b.dim(b.max(b.sub(end, b.scalar(self.size)), 0)))
        # A loop starts with size 1 on those axes of an element that only its body knows.
        rows = shaping.expand(b, rows, (rows.shape[0], *values.shape[1:]))
        return TensorList.of(
            indexing.by_coordinates(b, "scatterND", rows, shaping.unsqueeze(b, indices, 1), values),
            self.grows,
        )

    def appended(self, b: Builder, x: Operand) -> TensorList:
        if self.rows is None and isinstance(self.size, int):
            return self.written(b, self.size, x)
        rows = shaping.expand(b, self.stacked(b, x.shape), (self.size, *x.shape))
        return TensorList.of(shaping.concat(b, [rows, shaping.unsqueeze(b, x, 0)], 0), self.grows)

    def resized(self, b: Builder, size: Dim) -> TensorList:
        if self.rows is None and (isinstance(size, int) or not self.items):
            kept = {at: x for at, x in self.items.items() if isinstance(size, int) and at < size}
            return replace(self, size=size, items=kept, element=self.element_shape)
        extra = b.dim(b.max(b.scalar(size - self.size), 0))
        rows = indexing.window(b, _lengthened(b, self.stacked(b), extra), 0, 0, size)
        return TensorList.of(rows, self.grows)

    def _item(self, b: Builder, index: int, shape: Shape) -> Operand:
        return self.items.get(index) or shaping.fill(b, shape, 0, self.dtype)


type Value = Operand | Complex | TensorList


def counts_to(b: Builder, indices: Operand, size: Dim) -> bool:
    """Whether `indices` is known to be 0, 1, ..., size - 1."""
    if indices.constant is not None:
        return indices.shape == (size,) and b.dims(indices) == list(range(indices.constant.size))
    return b.sizes.counters.get(indices) == size


def list_of(items: Sequence[Operand]) -> TensorList:
    return TensorList(items[0].dtype, len(items), items=dict(enumerate(items)))


def _lengthened(b: Builder, rows: Operand, extra: Dim) -> Operand:
    return shaping.pad(b, rows, [(0, extra), *[(0, 0)] * (rows.rank - 1)])
