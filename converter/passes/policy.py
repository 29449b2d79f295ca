"""What a pass may change about a model's results."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Policy:
    """A pass reads it as `context.may_change.nan`, and asks only for what it would change."""

    rounding: bool = False
    """The order of operations, and so the places where results are rounded."""
    signed_zeros: bool = False
    """Whether a zero is 0.0 or -0.0."""
    nan: bool = False
    """Where NaN and the infinities appear."""
    tails: bool = False
    """The relative accuracy of results near 0, such as a sigmoid's far from the origin."""


STRICT = Policy()
"""Keeps results within WPT's budgets: for a WebNN graph without --fast-math."""
FAST_MATH = Policy(rounding=True, signed_zeros=True, nan=True, tails=True)
