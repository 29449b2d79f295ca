"""Einstein summation as transposes and matrix products, which every device has."""

from collections.abc import Sequence
from string import ascii_letters

from nnconv.converter.errors import InputError, quoted, require
from nnconv.converter.frontends.tfjs.blocks import shaping
from nnconv.converter.frontends.tfjs.blocks.arithmetic import matmul, reduce
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import product
from nnconv.converter.graph.graph import Operand


def einsum(b: Builder, equation: str, operands: Sequence[Operand]) -> Operand:
    require("->" in equation, "the equation has no ->")
    left, result = equation.replace(" ", "").split("->")
    terms = left.split(",")
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    hidden = [x.rank - len(t.replace("...", "")) for t, x in zip(terms, operands, strict=True)]
    batch = spare[: max(hidden)]
    spelt = [t.replace("...", batch[len(batch) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return contract(b, spelt, result.replace("...", batch), operands)


def contract(b: Builder, terms: Sequence[str], result: str, operands: Sequence[Operand]) -> Operand:
    """Contracts from the left, one matmul for each pair."""
    x, letters = operands[0], terms[0]
    for at, (y, others) in enumerate(zip(operands[1:], terms[1:], strict=True), 2):
        needed = result + "".join(terms[at:])
        x, letters = _keep(b, x, letters, needed + others)
        y, others = _keep(b, y, others, needed + letters)
        sizes = dict(zip(others + letters, y.shape + x.shape, strict=True))
        batch = "".join(c for c in letters if c in others and c in needed)
        summed = "".join(c for c in letters if c in others and c not in needed)
        rows = "".join(c for c in letters if c not in others)
        columns = "".join(c for c in others if c not in letters)
        left = _grouped(b, x, letters, [*batch, rows, summed])
        right = _grouped(b, y, others, [*batch, summed, columns])
        letters = batch + rows + columns
        x = matmul(b, left, right)
        x = shaping.reshape(b, x, [*x.shape[:-2], *(sizes[c] for c in rows + columns)])
    x, letters = _keep(b, x, letters, result)
    return shaping.transpose(b, x, [letters.index(c) for c in result])


def _keep(b: Builder, x: Operand, letters: str, wanted: str) -> tuple[Operand, str]:
    if len(set(letters)) != x.rank or len(letters) != x.rank:
        raise InputError(f"the term {quoted(letters)} does not name each axis of {x.desc} once")
    summed = [axis for axis, c in enumerate(letters) if c not in wanted]
    return reduce(b, "reduceSum", x, summed), "".join(c for c in letters if c in wanted)


def _grouped(b: Builder, x: Operand, letters: str, groups: Sequence[str]) -> Operand:
    shape = [product(x.shape[letters.index(c)] for c in group) for group in groups]
    ordered = shaping.transpose(b, x, [letters.index(c) for c in "".join(groups)])
    return shaping.reshape(b, ordered, shape)
