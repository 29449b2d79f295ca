"""How wrong a baseline lets one output be."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Annotated

import msgspec

from nnconv.validators.results import Difference

# A whole number stays one, or each update would respell the entries that it does not touch.
type Amount = Annotated[int, msgspec.Meta(ge=0)] | Annotated[float, msgspec.Meta(ge=0)]


class Limit(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """How wrong an output may be."""

    ceiling: Amount | None = None
    """The largest distance that is accepted."""
    budget: Amount | None = None
    """That of the element at the ceiling. Another element's ceiling is in proportion to its own."""
    outside: int | None = None
    """Where there is no finite distance, the most elements that may be wrong."""


def excess_over(limit: Limit, worst: Difference | None) -> str | None:
    if limit.ceiling is not None:
        scale = worst.budget / limit.budget if worst and limit.budget else 1
        if not worst or worst.distance is None or worst.distance > limit.ceiling * scale:
            return f"the baseline's ceiling is {limit.ceiling * scale:g}"
    if limit.outside is not None and (not worst or worst.outside > limit.outside):
        return f"the baseline has {limit.outside:,} outside"
    return None


def limit_for(worst: Difference | None) -> Limit:
    if worst is None:
        return Limit()
    if worst.distance is None:
        return Limit(outside=worst.outside)
    varies = worst.unit == "absolute" and 0 < worst.budget < math.inf
    budget = rounded(float(worst.budget), ROUND_FLOOR) if varies else None
    return Limit(ceiling=rounded(worst.distance), budget=budget)


def rounded(value: float, rounding: str = ROUND_CEILING) -> float:
    """A whole number as it is, any other to three digits."""
    if value.is_integer() and value < 2**53:
        return int(value)
    return float(Context(prec=3, rounding=rounding).create_decimal(repr(value)))
