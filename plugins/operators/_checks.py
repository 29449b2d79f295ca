"""Checks of operands and axes, and the shape rules that several families share."""

from collections.abc import Iterable, Sequence

from nnconv.plugins import api
from nnconv.plugins.api import Desc, InputError, Options

ANY_TYPE = (*api.NUMBERS, *api.NIBBLES)
AT_LEAST_1D = range(1, api.MAX_RANK + 1)
MAX_TENSOR_COUNT = 8192


def same(o: Options, input: Desc) -> Desc:
    """The shape rule of an element-wise operator with one operand."""
    return input


def broadcast_alike(**operands: Desc) -> Desc:
    """The broadcast of operands that must have one type."""
    check_same_type(**operands)
    first, *_ = operands.values()
    return first.with_shape(api.broadcast(*(x.shape for x in operands.values())))


def resized(shape: api.Shape, axis: int, size: api.Dim) -> api.Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def axes_or_all(axes: Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """Axes that are left out mean every axis. An empty list means none."""
    return tuple(range(rank) if axes is None else axes)


def check_same_type(**operands: Desc | None) -> None:
    (first_name, first), *others = ((name, x) for name, x in operands.items() if x is not None)
    for name, x in others:
        if x.dtype != first.dtype:
            own, wanted = api.type_name(x.dtype), api.type_name(first.dtype)
            raise InputError(f"{name} is {own}, but {first_name} is {wanted}", "cast one of them")


def check_operand(
    name: str, x: Desc | None, dtype: api.DataType, shape: api.Shape | None = None
) -> None:
    """If the operand is given, it has the layer's type, and this shape."""
    if x is None:
        return
    if x.dtype != dtype:
        own, wanted = api.type_name(x.dtype), api.type_name(dtype)
        raise InputError(f"{name} is {own}, but must be {wanted} too")
    if shape is not None and api.shapes_differ(x.shape, shape):
        raise InputError(f"{name} is {x}, but its shape must be {api.shape_text(shape)}")


def check_axis(axis: int, x: Desc) -> None:
    if axis >= x.rank:
        raise InputError(f"axis {axis} is out of range for {x}")


def check_axes(axes: Sequence[int], x: Desc, name: str = "axes") -> None:
    for axis in axes:
        check_axis(axis, x)
    if len(set(axes)) != len(axes):
        raise InputError(f"{name} {api.shape_text(axes)} names an axis twice")


def check_one_per_axis(x: Desc, **options: Sequence[object]) -> None:
    for name, values in options.items():
        if len(values) != x.rank:
            raise InputError(f"{name} is {api.shape_text(values)}, but {x} has {x.rank} axes")
