"""Dimensions: numbers, or symbols whose size is known only when the model runs.

Symbols take part in integer arithmetic, so one shape rule serves both:

    (Symbol.named("height") + 2 - 3) // 2 + 1   ->   (height + 1)//2
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest

from nnconv.converter.errors import InputError


@dataclass(frozen=True)
class Quotient:
    """A floor division that does not simplify."""

    dividend: Dim
    divisor: Dim

    def __str__(self) -> str:
        parts = (str(self.dividend), str(self.divisor))
        return "//".join(part if part.replace("_", "").isalnum() else f"({part})" for part in parts)


@dataclass(frozen=True)
class Broadcast:
    """The size that symbols broadcast to. Any of them may turn out to be 1."""

    sizes: tuple[Symbol, ...]

    def __str__(self) -> str:
        return f"broadcast({', '.join(map(str, self.sizes))})"


type Factor = str | Quotient | Broadcast
type Terms = Mapping[tuple[Factor, ...], int]


class Symbol:
    """A polynomial in named dimensions: each product of factors, with its coefficient."""

    __slots__ = ("_text", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: (not term[0], str(term[0]))))
        self._text = " + ".join(_term_text(*term) for term in self.terms.items())

    @classmethod
    def named(cls, name: str) -> Symbol:
        return cls({(name,): 1})

    @property
    def name(self) -> str | None:
        """The name of a plain named dimension; None for one that is computed."""
        return self._text if self.terms == {(self._text,): 1} else None

    def names(self) -> Iterator[str]:
        """The named dimensions that this one is computed from."""
        for factors in self.terms:
            for factor in factors:
                if isinstance(factor, str):
                    yield factor
                elif isinstance(factor, Broadcast):
                    yield from names_in(factor.sizes)
                else:
                    yield from names_in((factor.dividend, factor.divisor))

    def __repr__(self) -> str:
        return self._text.replace("+ -", "- ")

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbol) and self.terms == other.terms

    def __add__(self, other: Dim) -> Dim:
        return _collect([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Dim) -> Dim:
        return _collect(
            (tuple(sorted(left + right, key=str)), a * b)
            for left, a in self.terms.items()
            for right, b in _terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, divisor: Dim) -> Dim:
        if isinstance(divisor, int):
            return _divide_by_number(self, divisor)
        return _divide_by_symbol(self, divisor)

    def __rfloordiv__(self, dividend: Dim) -> Dim:
        return _divide_by_symbol(dividend, self)

    def __mod__(self, divisor: Dim) -> Dim:
        return self - self // divisor * divisor


type Dim = int | Symbol
type Shape = tuple[Dim, ...]


class Dims(tuple[Dim, ...]):
    """The type of an option that may hold named dimensions, such as reshape's `newShape`."""

    @classmethod
    def parse(cls, sizes: object) -> Dims:
        if not isinstance(sizes, list | tuple):
            raise ValueError("Expected an array of sizes")
        return cls(_parse_dim(size) for size in sizes)


def _parse_dim(size: object) -> Dim:
    if isinstance(size, Symbol) or (type(size) is int and size >= 0):
        return size
    if isinstance(size, str) and size:
        return int(size) if size.isdecimal() else Symbol.named(size)
    if isinstance(size, float) and size >= 0 and size.is_integer():
        return int(size)
    got = "null" if size is None else repr(size)
    raise ValueError(f'Expected a size or a name such as "batch", got {got}')


def _terms(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Symbol) else {(): int(dim)}


def _term_text(factors: tuple[Factor, ...], coefficient: int) -> str:
    parts: list[object] = [*factors] if factors and coefficient == 1 else [coefficient, *factors]
    return "*".join(
        f"({part})" if isinstance(part, Quotient) and len(parts) > 1 else str(part)
        for part in parts
    )


def _collect(terms: Iterable[tuple[tuple[Factor, ...], int]]) -> Dim:
    totals: Counter[tuple[Factor, ...]] = Counter()
    for factors, coefficient in terms:
        totals[factors] += coefficient
    kept = {factors: coefficient for factors, coefficient in totals.items() if coefficient}
    return Symbol(kept) if any(kept) else kept.get((), 0)


def _divide_by_number(dividend: Symbol, divisor: int) -> Dim:
    # The remainder has no negative term, so ONNX's truncating Div computes its floor.
    whole = _collect((factors, n // divisor) for factors, n in dividend.terms.items())
    rest = _collect((factors, n % divisor) for factors, n in dividend.terms.items())
    if isinstance(rest, int):
        return whole
    match [term for term in rest.terms.items() if term[0]]:
        case [((Quotient(inner, int(inner_divisor)),), 1)]:
            offset = rest.terms.get((), 0) * inner_divisor
            return whole + (inner + offset) // (inner_divisor * divisor)
    return whole + Symbol({(Quotient(rest, divisor),): 1})


def _divide_by_symbol(dividend: Dim, divisor: Symbol) -> Dim:
    # Guess the quotient from the divisor's longest term; multiplying back proves it.
    leading = max(divisor.terms, key=len)
    guess = _collect(
        (tuple((Counter(factors) - Counter(leading)).elements()), n // divisor.terms[leading])
        for factors, n in _terms(dividend).items()
        if Counter(leading) <= Counter(factors)
    )
    return guess if guess * divisor == dividend else Symbol({(Quotient(dividend, divisor),): 1})


def substitute(dim: Dim, sizes: Mapping[str, int]) -> Dim:
    """The dimension with the given names replaced by their sizes."""
    if isinstance(dim, int):
        return dim

    def resolve(factor: Factor) -> Dim:
        if isinstance(factor, str):
            return sizes[factor] if factor in sizes else Symbol.named(factor)
        if isinstance(factor, Broadcast):
            return broadcast(*((substitute(size, sizes),) for size in factor.sizes))[0]
        return substitute(factor.dividend, sizes) // substitute(factor.divisor, sizes)

    total: Dim = 0
    for factors, coefficient in dim.terms.items():
        total += coefficient * product(map(resolve, factors))
    return total


def names_in(shape: Iterable[Dim]) -> Iterator[str]:
    for dim in shape:
        if isinstance(dim, Symbol):
            yield from dim.names()


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)


def differ(a: object, b: object) -> bool:
    """Whether two dimensions are known to be unequal. Symbols get the benefit of the doubt."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def shapes_differ(a: tuple[object, ...], b: tuple[object, ...]) -> bool:
    return a != b and (len(a) != len(b) or any(map(differ, a, b, strict=True)))


def known(dim: Dim, what: str) -> int:
    """The size of a dimension that has to be a number, or an error that asks for it by name."""
    if isinstance(dim, int):
        return dim
    pins = " ".join(f"--shape {name}=N" for name in dict.fromkeys(dim.names()))
    raise InputError(f"{what} must be a number, but it is {dim}", f"pin it with {pins}")


def broadcast(*shapes: Shape) -> Shape:
    """NumPy's broadcast of the shapes."""
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    result: list[Dim] = []
    for met in zip_longest(*map(reversed, shapes), fillvalue=1):
        numbers = {dim for dim in met if isinstance(dim, int)} - {1}
        if len(numbers) > 1:
            listed = " and ".join(map(shape_text, shapes))
            raise InputError(f"the shapes {listed} cannot be broadcast together")
        symbols = {size for dim in met for size in broadcast_sizes(dim)}
        result.append(numbers.pop() if numbers else _broadcast_symbols(symbols))
    return tuple(result[::-1])


def _broadcast_symbols(symbols: set[Symbol]) -> Dim:
    ordered = sorted(symbols, key=str)
    for symbol in ordered:
        # A multiple of 2 or more is never 1, so it is never stretched.
        if len(ordered) == 1 or math.gcd(*symbol.terms.values()) > 1:
            return symbol
    return Symbol({(Broadcast(tuple(ordered)),): 1}) if ordered else 1


def broadcast_sizes(dim: Dim) -> tuple[Symbol, ...]:
    """The symbols that a dimension is the broadcast of: itself, unless several met in it."""
    match [*_terms(dim).items()]:
        case [((Broadcast(sizes),), 1)]:
            return sizes
    return (dim,) if isinstance(dim, Symbol) else ()


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether `shape` can be stretched to `target`, which stays as it is."""
    return len(shape) <= len(target) and not any(
        dim != 1 and differ(dim, wanted)
        for dim, wanted in zip(reversed(shape), reversed(target), strict=False)
    )


def shape_text(shape: Iterable[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"
