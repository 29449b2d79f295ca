"""How far a computed value may be from the true one."""

from typing import Literal

import msgspec


class Tolerance(msgspec.Struct, frozen=True):
    """An element passes if its distance, by `metric`, is at most the budget.

    ULP           `value` representable numbers of the output's own type
    ATOL          `value + relative * |expected|`, element by element
    ATOL_OR_RTOL  the larger of `value` and `relative * |expected|`
    SCALED        `value + relative * max|expected|`, over the whole output
    MODEL         `value + relative * ` the element's typical magnitude: see docs/validating.md
    """

    metric: Literal["ULP", "ATOL", "ATOL_OR_RTOL", "SCALED", "MODEL"]
    value: float
    relative: float = 0.0


MODEL_TOLERANCE = Tolerance("MODEL", 2.0**-126, 1e-4)
"""The contract of a TensorFlow.js model, and the rule for any deep float32 graph."""

EXACT = Tolerance("ULP", 0)
