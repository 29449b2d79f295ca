"""The types of numeric options, and how a number becomes an element of a tensor."""

import sys
from typing import Annotated, Any

import ml_dtypes
import msgspec
import numpy as np

from nnconv.plugins.api import Array

type Finite = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
"""WebIDL's `double`, which excludes NaN and the infinities."""
type Number = int | float
"""WebNN's `MLNumber`. Integers stay exact, for the 64-bit types."""
type Positive = Annotated[int, msgspec.Meta(ge=1, le=2**32 - 1)]


def cast_number(number: Number, dtype: np.dtype[Any]) -> Array:
    """An `MLNumber` as a scalar. Integers saturate, and truncate as WPT expects."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.asarray(float(str(number))).astype(dtype)  # str: a huge integer is infinite
    lowest, highest = integer_range(dtype)
    return np.asarray(0 if number != number else int(min(max(number, lowest), highest)), dtype)


def integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call,unused-ignore]
    return int(limits.min), int(limits.max)
