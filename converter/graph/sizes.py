"""Small integer tensors as arrays of dimensions, so that shape arithmetic is done on import.

    Shape(x)[0] * 2  ->  2*batch

An element that only the running model knows gets a symbol of its own, a *value* symbol. Unlike
a *shape* symbol it is no tensor's dimension, and it may be negative.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

from nnconv.converter.graph.datatypes import INT32, Array
from nnconv.converter.graph.dims import (
    Dim,
    Shape,
    Symbol,
    broadcast_sizes,
    known,
    names_in,
    product,
)
from nnconv.converter.graph.graph import Node, Operand
from nnconv.converter.graph.reference import evaluate_node

_MOST_ELEMENTS = 128
_LONGEST_EXPRESSION = 300
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "floorDiv": operator.floordiv,
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {"reduceSum": np.sum, "reduceProduct": np.prod}
_MOVEMENT = {"concat", "gather", "reshape", "reverse", "slice", "split", "transpose"}


class Sizes:
    def __init__(self) -> None:
        self.tensors: dict[Operand, Array] = {}
        self.carriers: dict[str, tuple[Operand, int]] = {}
        """For each shape symbol, the first tensor that has it, and on which axis."""
        self.values: dict[str, tuple[Operand, int]] = {}
        """For each value symbol, the tensor that holds it, and at which flat index."""
        self.counters: dict[Operand, Dim] = {}
        """The tensors that count from 0, each with the number that it stops before."""
        self.varying: set[Dim] = set()
        """The shape symbols that a loop changes from turn to turn."""
        self._serial = count(1)

    def fresh(self) -> Symbol:
        return Symbol.named(f"size_{next(self._serial)}")

    def settled(self, dims: Sequence[Dim]) -> Shape:
        """The shape of a result with these sizes: one that later operators can measure."""
        return tuple(
            self.fresh() if dim == 0 or self.has_values([dim]) or _is_unwieldy(dim) else dim
            for dim in dims
        )

    def has_values(self, dims: Sequence[Dim]) -> bool:
        return any(name in self.values for name in names_in(dims))

    def broadcast(self, node: Node) -> None:
        """Name each size that symbols broadcast to, so that formulas stay short."""
        for x in node.outputs:
            x.desc = x.desc.with_shape(
                self.fresh() if len(broadcast_sizes(dim)) > 1 else dim for dim in x.shape
            )

    def notice(self, x: Operand) -> None:
        for axis, dim in enumerate(x.shape):
            if isinstance(dim, Symbol) and dim.name:
                self.carriers.setdefault(dim.name, (x, axis))

    def of(self, x: Operand) -> Array:
        """The elements of an int32 tensor of fixed shape."""
        if x.constant is not None:
            return x.constant.numpy().astype(object)
        if x not in self.tensors:
            elements = self.tensors[x] = np.empty(_fixed(x), object)
            for index in range(elements.size):
                elements.flat[index] = symbol = self.fresh()
                self.values[str(symbol)] = x, index
        return self.tensors[x]

    def propagate(self, node: Node) -> list[Array] | None:
        """The elements of a node's results, if it computes sizes from sizes."""
        operands = [x for x in node.inputs if x is not None]
        if not any(x in self.tensors for x in operands):
            return None
        if not all(map(_is_small_integer, (*operands, *node.outputs))):
            return None
        name = node.operator.name
        if name in _MOVEMENT:
            return self._move(node, operands)
        if name in _REDUCTIONS and operands[0].rank == 1:
            result = _REDUCTIONS[name](self.of(operands[0]))
        elif name in _ARITHMETIC:
            arrays = [self.of(x).reshape(_fixed(x) or 1) for x in operands]
            if name == "floorDiv" and not all(type(n) is int and n > 0 for n in arrays[1].flat):
                return None
            result = _ARITHMETIC[name](*arrays)
        else:
            return None
        elements = np.array(result, object).reshape(_fixed(node.outputs[0]))
        return None if any(map(_is_unwieldy, elements.flat)) else [elements]

    def _move(self, node: Node, operands: list[Operand]) -> list[Array] | None:
        """The reference moves the elements' positions about, as it cannot move symbols."""
        moved = operands[:1] if node.operator.name == "gather" else operands
        if any(x.constant is None for x in operands[len(moved) :]):
            return None
        elements: list[Dim] = []
        arrays = []
        for array in map(self.of, moved):
            arrays.append(len(elements) + np.arange(array.size).reshape(array.shape))
            elements.extend(array.flat)
        arrays += [self.of(x).astype(np.int32) for x in operands[len(moved) :]]
        table = np.array(elements, object)
        return [table[at.ravel()].reshape(at.shape) for at in evaluate_node(node, arrays)]


def _is_unwieldy(dim: Dim) -> bool:
    return len(str(dim)) > _LONGEST_EXPRESSION


def _fixed(x: Operand) -> list[int]:
    return [known(dim, "the length of a list of sizes") for dim in x.shape]


def _is_small_integer(x: Operand) -> bool:
    size = product(x.shape)
    return x.dtype == INT32 and isinstance(size, int) and size <= _MOST_ELEMENTS
