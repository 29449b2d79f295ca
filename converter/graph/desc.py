"""What is known about a tensor before it has values."""

import math
from collections.abc import Iterable, Mapping

import msgspec
from onnx_ir import DataType

from nnconv.converter.errors import InputError
from nnconv.converter.graph.datatypes import type_name
from nnconv.converter.graph.dims import Dim, Shape, Symbol, shape_text, shapes_differ, substitute
from nnconv.converter.limits import MAX_ELEMENTS, MAX_RANK


class Desc(msgspec.Struct, frozen=True):
    """A tensor's type and shape."""

    dtype: DataType
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def with_shape(self, shape: Iterable[Dim]) -> Desc:
        return Desc(self.dtype, tuple(shape))

    def with_dtype(self, dtype: DataType) -> Desc:
        return Desc(dtype, self.shape)

    def pinned(self, sizes: Mapping[str, int]) -> Desc:
        return self.with_shape(substitute(dim, sizes) for dim in self.shape)

    def bind(self, shape: tuple[int, ...], sizes: dict[str, int]) -> bool:
        """Add the sizes that a tensor's shape gives to names. Returns whether that shape fits."""
        for dim, size in zip(self.shape, shape, strict=False):
            if isinstance(dim, Symbol) and dim.name:
                sizes.setdefault(dim.name, size)
        return not shapes_differ(self.pinned(sizes).shape, shape)

    def checked(self) -> Desc:
        """This description, if WebNN allows it and it is within the limits."""
        if self.rank > MAX_RANK:
            raise InputError(f"a tensor of rank {self.rank} is past the limit of {MAX_RANK}")
        sizes = [dim for dim in self.shape if isinstance(dim, int)]
        if min(sizes, default=1) < 1:
            raise InputError(f"the shape {shape_text(self.shape)} has a size below 1")
        if math.prod(sizes) > MAX_ELEMENTS:
            raise InputError(f"{self} is past the limit of {MAX_ELEMENTS:,} elements in a tensor")
        return self

    def __str__(self) -> str:
        return f"{type_name(self.dtype)}{shape_text(self.shape)}"
