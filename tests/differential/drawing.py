"""The operands that recipes ask for: earlier results, or new inputs and constants."""

import math

import numpy as np

from nnconv.converter.graph.datatypes import FLOAT16, FLOAT32, FLOATS
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Symbol
from tests.differential.programs import Tensor

MAX_RANK = 8
MAX_ELEMENTS = 2048
_ELEMENTS_IN_A_NEW_TENSOR = 200
_RANK_WEIGHTS = (2, 4, 6, 6, 8, 3, 1, 1, 1)
_ROUND_NUMBERS = (0.0, 1.0, -1.0, 2.0, 0.5, 3.0, 6.0, 1e-9)


class Drawing:
    """All choices come from `random`, so hypothesis can shrink them and a seed repeats them."""

    def __init__(self, random, arithmetic):
        self.random, self.arithmetic = random, arithmetic
        self.numbers = np.random.default_rng(random.randrange(2**32))
        self.awkward = self.chance(0.3)
        self.float_type = FLOAT16 if self.chance(0.25) else FLOAT32
        named = random.sample(range(2, 7), 2) if self.chance(0.25) else ()
        self.sizes = {f"n{size}": size for size in named}
        """The named dimensions. An input's dimension of such a size has that name."""
        self.pool = []
        """The tensors that later operators may read."""
        self.dequantized = set()

    def chance(self, probability):
        return self.random.randrange(100) >= 100 * (1 - probability)

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        return self.random.randint(low, high)

    def some(self, **options):
        """Each option, or its default."""
        return {name: value for name, value in options.items() if self.chance(0.6)}

    def axes(self, rank):
        return self.random.sample(range(rank), self.between(0, rank))

    def divisor(self, number):
        return self.pick(*(n for n in range(1, number + 1) if number % n == 0))

    def shape(self, rank):
        shape = [self.pick(1, 2, 3, 4, 2, 3, 4, 5, 6, 1, 8, 16) for _ in range(rank)]
        while math.prod(shape) > _ELEMENTS_IN_A_NEW_TENSOR:
            shape[shape.index(max(shape))] //= 2
        return tuple(shape)

    def operand(self, types, ranks=range(MAX_RANK + 1)):
        """An operator's main operand: mostly the latest result that will do."""
        fitting = [x for x in self.pool if x.dtype in types and x.rank in ranks]
        if fitting and not self.chance(0.05):
            return self.pick(*fitting) if self.chance(0.3) else fitting[-1]
        usual = self.float_type in types and not self.chance(0.4 if types != FLOATS else 0)
        rank = self.pick(*(rank for rank in ranks for _ in range(_RANK_WEIGHTS[rank])))
        return self.new(self.float_type if usual else self.pick(*types), self.shape(rank), 0.1)

    def like(self, dtype, shape, constant=0.7):
        """A further operand of this very type and shape."""
        fitting = [x for x in self.pool if x.dtype == dtype and x.shape == tuple(shape)]
        if fitting and self.chance(0.4):
            return self.pick(*fitting)
        return self.new(dtype, shape, constant)

    def maybe(self, dtype, shape):
        return self.like(dtype, shape) if self.chance(0.6) else None

    def shrunk(self, shape):
        """A shape that broadcasts to `shape`."""
        if self.chance(0.4):
            return shape
        kept = shape[self.between(0, len(shape)) :]
        return tuple(1 if self.chance(0.5) else size for size in kept)

    def partner(self, dtype, shape):
        """An operand that broadcasts with `shape`, either way."""
        other = self.shrunk(shape)
        if self.chance(0.15):
            padded = (1,) * (len(shape) < MAX_RANK) + (1,) * (len(shape) - len(other)) + other
            own = (1,) * (len(padded) - len(shape)) + shape
            other = tuple(
                self.between(1, 3) if n == 1 else m for n, m in zip(own, padded, strict=True)
            )
        return self.like(dtype, other, 0.6)

    def new(self, dtype, shape, constant=0.7, data=None):
        """An input, or with the given probability a constant."""
        shape, is_constant = tuple(shape), self.chance(constant)
        if data is None:
            data = (self._floats if dtype in FLOATS else self._integers)(dtype, shape)
        with np.errstate(over="ignore"):
            array = np.asarray(data).astype(dtype.numpy()).reshape(shape)
        dims = [Symbol.named(f"n{n}") if f"n{n}" in self.sizes else n for n in shape]
        desc = Desc(dtype, shape if is_constant else tuple(dims))
        return Tensor(desc, array, np.zeros(shape), is_constant)

    def _floats(self, dtype, shape):
        match self.between(0, 9):
            case 0 | 1 | 2 | 3 | 4:
                data = self.numbers.normal(0, 1, shape)
            case 5:
                data = self.numbers.uniform(0.1, 4, shape)
            case 6:
                data = self.numbers.normal(0, 30, shape)
            case 7:
                data = self.numbers.integers(-8, 9, shape) / 2
            case _:
                is_small = math.prod(shape) == 1 or self.chance(0.3)
                data = (
                    np.full(shape, self.pick(*_ROUND_NUMBERS))
                    if is_small
                    else self.numbers.uniform(-1, 1, shape)
                )
        limits = np.finfo(dtype.numpy())
        extremes = [limits.max, limits.tiny, np.inf, 0]
        if self.arithmetic.subnormals:
            extremes += [limits.smallest_subnormal, limits.tiny / 3]
        return self._sprinkled(data, np.array([np.nan, *extremes, *np.negative(extremes)]))

    def _integers(self, dtype, shape):
        lowest, highest = self.arithmetic.range_of(dtype)
        kind, reach = np.int64 if lowest else np.uint64, self.pick(3, 10, 1, 100, highest)
        data = self.numbers.integers(max(-reach, lowest), min(reach, highest), shape, kind, True)
        near = [n for n in (2**24 + 1, 2**31, 2**32 + 3, 2**53 + 1) if n < highest]
        extremes = [lowest, lowest + 1, highest - 1, highest, 0, max(lowest, -1), *near]
        return self._sprinkled(data, np.array(extremes, kind))

    def _sprinkled(self, data, extremes):
        if not self.awkward or self.chance(0.4):
            return data
        shape = np.shape(data)
        return np.where(
            self.numbers.random(shape) < 0.2, self.numbers.choice(extremes, shape), data
        )
