"""Describes a few nodes as an expression, and finds each way in which a value matches it."""

from collections.abc import Iterator, Mapping, Sequence

import onnx_ir as ir

from nnconv.converter.emit.traits import COMMUTATIVE
from nnconv.converter.passes.matching import either_way, producer, scalar, sole_user

type Found = Mapping[str, ir.Value]
type Pattern = Op | str | float | Sequence[Pattern]
"""A name matches any value, the same one each time. A number matches a scalar constant, and a list
matches if one of its patterns does."""


class Op:
    """`Op("Sub", "x", Op("Abs", "x"))` matches `x - |x|`. Commutative operands match either way."""

    def __init__(self, op_type: str, *operands: Pattern, used_once: bool = False) -> None:
        self._op_type, self._operands, self._used_once = op_type, operands, used_once

    def matches(self, value: ir.Value, **known: ir.Value) -> Iterator[Found]:
        """The values that the names stand for, in each match."""
        node = producer(value, self._op_type)
        if node is None or len(node.inputs) != len(self._operands):
            return
        if self._used_once and not sole_user(value):
            return
        for inputs in either_way(node) if self._op_type in COMMUTATIVE else [node.inputs]:
            found: list[Found] = [known]
            for index, (pattern, x) in enumerate(zip(self._operands, inputs, strict=True)):
                beside = inputs[index - 1] or value
                found = [more for each in found if x for more in _match(pattern, x, beside, each)]
                if not found:
                    break
            yield from found


def _match(pattern: Pattern, x: ir.Value, beside: ir.Value, found: Found) -> Iterator[Found]:
    if isinstance(pattern, Op):
        yield from pattern.matches(x, **found)
    elif isinstance(pattern, str):
        if found.get(pattern, x) is x:
            yield {**found, pattern: x}
    elif isinstance(pattern, Sequence):
        for option in pattern:
            yield from _match(option, x, beside, found)
    elif scalar(x, beside) == pattern:
        yield found
