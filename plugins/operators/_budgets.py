"""Error budgets that depend on an operand's type."""

from collections.abc import Callable

from nnconv.plugins import api
from nnconv.plugins.api import Desc, Options


def ulp(float32: int, float16: int | None = None) -> Callable[..., int]:
    """A budget by the first operand's type. Integer arithmetic is exact."""

    def budget(o: Options, x: Desc, *others: Desc) -> int:
        if x.dtype == api.FLOAT16 and float16 is not None:
            return float16
        return float32 if x.dtype.is_floating_point() else 0

    return budget


def atol(float32: float, float16: float) -> Callable[..., api.Tolerance]:
    """An absolute budget by the first operand's type."""
    return lambda o, x: api.Tolerance("ATOL", float16 if x.dtype == api.FLOAT16 else float32)
