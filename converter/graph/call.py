"""Applies an operator to arguments that are in the order of the WebNN API."""

from collections.abc import Callable, Sequence
from typing import Any

from nnconv.converter.errors import InputError, NnconvError
from nnconv.converter.graph.datatypes import parse_number
from nnconv.converter.graph.graph import Graph, Operand, operator_place
from nnconv.converter.graph.operator import Operator


def call(
    graph: Graph, name: str, arguments: Sequence[Any], operand: Callable[[Any], Operand]
) -> Sequence[Operand]:
    """`builder[name](...arguments)`: operands, then positional arguments, then options.

    `operand` looks up what stands in an operand's place. The signature decides which those are.
    """
    has_options = bool(arguments) and isinstance(arguments[-1], dict)
    options = dict(arguments[-1]) if has_options else {}
    try:
        positional = arguments[:-1] if has_options else arguments
        operands = _bind(graph.operator(name), positional, options, operand)
    except NnconvError as error:
        raise error.at(operator_place(len(graph.nodes), name, options.get("label", ""))) from None
    return graph.add(name, operands, options)


def _bind(
    operator: Operator,
    positional: Sequence[Any],
    options: dict[str, Any],
    operand: Callable[[Any], Operand],
) -> list[Operand | None]:
    """Return the operands, and leave everything else in `options`."""
    remaining = list(positional)
    operands: list[Operand | None] = []
    for parameter in operator.operands:
        if parameter.optional:
            given = options.pop(parameter.name, None)
            operands.append(None if given is None else operand(given))
        elif not remaining:
            operands.append(None)
        elif not parameter.variadic:
            operands.append(operand(remaining.pop(0)))
        elif isinstance(listed := remaining.pop(0), list) and listed:
            operands.extend(map(operand, listed))
        else:
            raise InputError(f"{parameter.name} must be a list of one or more operands")
    if len(remaining) > len(operator.arguments):
        names = [*(p.name for p in operator.operands if not p.optional), *operator.arguments]
        hint = f"it is called as {operator.name}({', '.join(names)}, options)"
        raise InputError(f"{len(positional)} arguments are too many", hint)
    options.update(zip(operator.arguments, remaining, strict=False))
    for key, value in options.items():
        is_bigint = (
            isinstance(value, str) and value[:-1].lstrip("-").isdecimal() and value[-1] == "n"
        )
        if key != "label" and (value is None or is_bigint):
            try:
                options[key] = parse_number(value)
            except InputError as error:
                raise error.at(key) from None
    return operands
