"""`nnconv ops`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nnconv.converter.files import AnyPath
from nnconv.converter.graph.datatypes import type_name
from nnconv.converter.graph.operator import Operator
from nnconv.plugins.discovery import load_plugins


@dataclass(frozen=True)
class OperandInfo:
    name: str
    optional: bool
    types: Sequence[str]


@dataclass(frozen=True)
class OperatorInfo:
    """How an operator is called, and where it comes from."""

    name: str
    plugin: str
    types: Sequence[str]
    """The data types that it computes in."""
    operands: Sequence[OperandInfo]
    arguments: Sequence[str]
    """The values that follow the operands in a call."""
    options: Sequence[str]


def operators(plugins: Sequence[AnyPath] = ()) -> list[OperatorInfo]:
    """Every operator, by name: built in, installed, or from the plugin files given."""
    loaded = load_plugins([Path(file) for file in plugins])
    return [
        _describe(loaded.operators[name], loaded.providers["operators", name])
        for name in sorted(loaded.operators, key=str.casefold)
    ]


def _describe(operator: Operator, plugin: str) -> OperatorInfo:
    operands = [
        OperandInfo(operand.name, operand.optional, [*map(type_name, operand.types)])
        for operand in operator.operands
    ]
    data = [operand.types for operand in operands if operand.name != "condition"]
    fields = operator.options.__struct_encode_fields__
    options = [name for name in fields if name not in operator.arguments]
    types = data[0] if data else []
    return OperatorInfo(operator.name, plugin, types, operands, operator.arguments, options)
