"""Turns a webnn-graph node into a call of the WebNN API.

The format's own tools also write a few of ONNX's habits, each of which has one meaning: negative
axes, -1 in a new shape, slices by their ends, squeeze and unsqueeze.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from nnconv.converter.errors import InputError, NnconvError, require
from nnconv.converter.frontends.document import checked
from nnconv.converter.frontends.names import Operands
from nnconv.converter.frontends.rustnn import camel_case
from nnconv.converter.graph import call
from nnconv.converter.graph.dims import Dim, Dims, product
from nnconv.converter.graph.graph import Graph, Operand, operator_place
from nnconv.converter.graph.operator import Operator

_RESHAPES = ("squeeze", "unsqueeze")
_OPTION_NAMES = {
    "cast": {"to": "dataType", "type": "dataType"},
    "triangular": {"k": "diagonal"},
    "tile": {"repeats": "repetitions"},
}


def operator_name(graph: Graph, written: str) -> str:
    if written in graph.operators:
        return written
    return "reshape" if written in _RESHAPES else camel_case(written, graph.operators)


def named_dims(sizes: list[Any]) -> list[Any]:
    """A dynamic dimension, `{name, maxSize}`, becomes its name."""
    return [size.get("name", size) if isinstance(size, dict) else size for size in sizes]


def add_call(
    graph: Graph,
    written: str,
    inputs: Sequence[Any],
    given: Mapping[str, Any],
    operands: Operands,
) -> None:
    name = operator_name(graph, written)
    renamed = _OPTION_NAMES.get(name, {})
    options = {
        renamed.get(key) or camel_case(key): named_dims(value) if isinstance(value, list) else value
        for key, value in given.items()
        if value is not None
    }
    try:
        arguments = _arguments(graph.operator(name), inputs, options, operands)
        if inputs and (first := _first_operand(arguments[0], operands)):
            _count_axes_from_the_front(options, first.rank + _new_axes(written, options))
            if name in ("gather", "reshape", "slice") and written in _REWRITES:
                _REWRITES[written](first, options)
    except NnconvError as error:
        raise error.at(operator_place(len(graph.nodes), written, given["label"])) from None
    call.call(graph, name, [*arguments, options], operands.find)


def _arguments(
    operator: Operator,
    inputs: Sequence[Any],
    options: dict[str, Any],
    operands: Mapping[str, Operand],
) -> list[Any]:
    """The positional arguments. Optional operands that follow them move into `options`."""
    if operator.operands and operator.operands[0].variadic:
        if inputs and isinstance(inputs[0], list):
            return list(inputs)
        names = [x for x in inputs if isinstance(x, str)]
        return [names, *(x for x in inputs if not isinstance(x, str))]
    required = sum(not p.optional for p in operator.operands)
    optional = [
        p.name
        for p in operator.operands[required:]
        if options.pop(f"has{p.name[0].upper()}{p.name[1:]}", True) and p.name not in options
    ]
    arguments = list(inputs[:required])
    for item in inputs[required:]:
        if optional and isinstance(item, str) and item in operands:
            options[optional.pop(0)] = item
        else:
            arguments.append(item)
    return arguments


def _first_operand(argument: object, operands: Mapping[str, Operand]) -> Operand | None:
    name = argument[0] if isinstance(argument, list) and argument else argument
    return operands.get(name) if isinstance(name, str) else None


def _new_axes(written: str, options: Mapping[str, Any]) -> int:
    return len(checked(options.get("axes"), list[int])) if written == "unsqueeze" else 0


def _count_axes_from_the_front(options: dict[str, Any], rank: int) -> None:
    def from_front(axis: object) -> object:
        return axis + rank if isinstance(axis, int) and -rank <= axis < 0 else axis

    if "axis" in options:
        options["axis"] = from_front(options["axis"])
    if isinstance(options.get("axes"), list):
        options["axes"] = list(map(from_front, options["axes"]))


def _gather(x: Operand, options: dict[str, Any]) -> None:
    options.pop("shape", None)  # a note of the result's shape


def _squeeze(x: Operand, options: dict[str, Any]) -> None:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    axes = checked(options.pop("axes", ones), list[int])
    require({*axes} <= {*ones}, f"only axes of size 1 can be removed, and the input is {x.desc}")
    options["newShape"] = [size for axis, size in enumerate(x.shape) if axis not in axes]


def _unsqueeze(x: Operand, options: dict[str, Any]) -> None:
    shape = list(x.shape)
    axes = options.pop("axes")
    require(len({*axes}) == len(axes), "an axis is listed twice")
    for axis in sorted(axes):
        require(0 <= axis <= len(shape), f"axis {axis} is out of range")
        shape.insert(axis, 1)
    options["newShape"] = shape


def _reshape(x: Operand, options: dict[str, Any]) -> None:
    sizes = options.get("newShape")
    if isinstance(sizes, list) and sizes.count(-1) == 1:
        others = product(checked([size for size in sizes if size != -1], Dims))
        require(others != 0, "newShape has a size of 0")
        options["newShape"] = [product(x.shape) // others if size == -1 else size for size in sizes]


class _Ranges(msgspec.Struct):
    starts: list[int]
    ends: list[int]
    axes: list[int] | None = None
    steps: list[int] | None = None


def _slice(x: Operand, options: dict[str, Any]) -> None:
    if "ends" not in options:
        return
    given = checked({key: options.pop(key, None) for key in _Ranges.__struct_fields__}, _Ranges)
    axes = given.axes or range(len(given.starts))
    steps = given.steps or [1] * len(axes)
    if not len(axes) == len(given.starts) == len(given.ends) == len(steps):
        raise InputError("starts, ends, axes and steps differ in length")
    starts, strides, sizes = [0] * x.rank, [1] * x.rank, list[Dim](x.shape)
    for axis, start, end, step in zip(axes, given.starts, given.ends, steps, strict=True):
        require(0 <= axis < x.rank and step > 0, f"axis {axis} cannot be sliced in steps of {step}")
        if not isinstance(size := x.shape[axis], int):
            raise InputError(
                f"the size {size} must be a number to be sliced", "give sizes, not ends"
            )
        start, end, _ = slice(start, end).indices(size)
        starts[axis], sizes[axis], strides[axis] = start, end - start, step
    options.update(starts=starts, sizes=sizes, strides=strides)


_REWRITES: dict[str, Callable[[Operand, dict[str, Any]], None]] = {
    "gather": _gather,
    "reshape": _reshape,
    "slice": _slice,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
}
