"""Resolves the names by which a file refers to operands and operators."""

from collections.abc import Iterable, Sequence

from nnconv.converter.errors import InputError, did_you_mean, quoted
from nnconv.converter.graph.graph import Graph, Node, Operand

_MOST_NAMES_SEARCHED = 1000


class Operands(dict[str, Operand]):
    """The operands defined so far. Each name is defined once, before its first use."""

    def define(self, name: str, operand: Operand) -> None:
        if name in self:
            raise InputError(f"{quoted(name)} is already defined")
        operand.name, self[name] = name, operand

    def name_results(self, node: Node, names: Sequence[str]) -> None:
        try:
            if len(names) != len(node.outputs):
                cause = f"it has {len(node.outputs)} results, but {len(names)} output names"
                raise InputError(cause)
            for name, result in zip(names, node.outputs, strict=True):
                self.define(name, result)
        except InputError as error:
            raise error.at(node) from None

    def find(self, name: object) -> Operand:
        if isinstance(name, str) and name in self:
            return self[name]
        hint = did_you_mean(str(name), [*self][-_MOST_NAMES_SEARCHED:])
        raise InputError(f"the operand {quoted(name)} is not defined at this point", hint)


def refuse_unknown(graph: Graph, operators: Iterable[str]) -> None:
    """Name them all at once. A single one is reported, with a hint, where it is reached."""
    unknown: dict[str, int] = {}
    for index, name in enumerate(operators):
        if name not in graph.operators:
            unknown.setdefault(name, index)
    if len(unknown) > 1:
        listed = ", ".join(f"{quoted(name)} (operator {i})" for name, i in unknown.items())
        raise InputError(f"unknown operators: {listed}", "`nnconv ops` lists the operators")
