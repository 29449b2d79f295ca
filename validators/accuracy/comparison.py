"""Compares outputs with expected values, by the rules of web-platform-tests (WPT)."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import ml_dtypes
import numpy as np

from nnconv.converter.errors import quoted
from nnconv.converter.graph.datatypes import Array
from nnconv.converter.graph.dims import shape_text
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.validators.accuracy.magnitudes import CHUNK, finite_magnitudes, typical_magnitudes
from nnconv.validators.results import Difference

_TEXT = set("OUST")
_NIBBLES = (np.dtype(ml_dtypes.int4), np.dtype(ml_dtypes.uint4))


class Comparison(NamedTuple):
    problem: str | None
    """What is wrong, or None if every output is within its tolerance."""
    worst: Difference | None
    wrong_outputs: dict[str, Difference | None]
    """Each wrong output's worst element, or None if it is missing or its shape or type is wrong."""


def compare(
    got: Mapping[str, Array],
    expected: Mapping[str, Array],
    tolerances: Tolerance | Mapping[str, Tolerance | Array],
    *,
    in_float16: bool = False,
) -> Comparison:
    """Check each expected output, against a tolerance or an absolute budget for each element.

    With `in_float16`, float32 values are first rounded to that.
    """
    differences, mismatches = [], {}
    for name, wanted in expected.items():
        if name not in got:
            mismatches[name] = f"the output {quoted(name)} is missing"
            continue
        actual = np.asarray(got[name])
        if actual.shape != wanted.shape or not _same_type(actual, wanted):
            types = f"got {_described(actual)}, expected {_described(wanted)}"
            mismatches[name] = f"output {quoted(name)}: {types}"
            continue
        if wanted.dtype.kind in _TEXT:
            actual, wanted = _decoded(actual), _decoded(wanted)
        tolerance = tolerances if isinstance(tolerances, Tolerance) else tolerances[name]
        halved = in_float16 and wanted.dtype == np.float32
        if difference := worst_element(name, actual, wanted, tolerance, in_float16=halved):
            differences.append(difference)
    differences.sort(key=severity, reverse=True)
    outside = {x.output: x for x in differences if x.outside}
    problem = "\n".join([*mismatches.values(), *map(describe, outside.values())])
    worst = differences[0] if differences and not mismatches else None
    return Comparison(problem or None, worst, {**dict.fromkeys(mismatches), **outside})


def worst_element(
    name: str,
    got: Array,
    expected: Array,
    tolerance: Tolerance | Array,
    *,
    in_float16: bool = False,
) -> Difference | None:
    """The worst element of two arrays of one shape and type, or None if they are equal."""
    if got.size <= CHUNK and got.tobytes() == expected.tobytes():
        return None
    all_got, all_expected = got.reshape(-1), expected.reshape(-1)
    in_ulp = isinstance(tolerance, Tolerance) and tolerance.metric == "ULP"
    budgets_of, outside = None, 0
    worst: tuple[tuple[float, float], int, float, float] | None = None
    with np.errstate(all="ignore"):
        for start in range(0, got.size, CHUNK):
            chunk = slice(start, start + CHUNK)
            a, b = all_got[chunk], all_expected[chunk]
            if _are_equal(a, b):
                continue
            budgets_of = budgets_of or _budgets(expected, tolerance)
            off = distances(a, b, in_ulp=in_ulp, in_float16=in_float16)
            budgets = np.broadcast_to(budgets_of(chunk), off.shape)
            outside += int(np.count_nonzero(off > budgets))
            shares = np.where(off > 0, off / budgets, 0)
            at = int(np.where(shares == shares.max(), off, -1).argmax())
            if worst is None or (shares[at], off[at]) > worst[0]:
                worst = (shares[at], off[at]), start + at, float(off[at]), float(budgets[at])
    if worst is None:
        return None
    _, at, distance, allowed = worst
    return Difference(
        output=name,
        index=tuple(map(int, np.unravel_index(at, got.shape))),
        got=str(all_got[at]),
        expected=str(all_expected[at]),
        distance=distance if math.isfinite(distance) else None,
        budget=allowed,
        unit="ULP" if in_ulp and is_inexact(expected) else "absolute",
        in_float16=in_float16,
        outside=outside,
        size=got.size,
    )


def _are_equal(a: Array, b: Array) -> bool:
    # NumPy compares float16 in software, several times as slowly as its bits.
    if a.dtype == np.float16 and (a.view(np.uint16) == b.view(np.uint16)).all():
        return True
    return bool((a == b).all())


def describe(worst: Difference) -> str:
    """`output "y"[0, 3]: got 1.5, expected 1.25: off by 0.25, budget 0.01 (1 of 8 outside)`"""
    unit = "" if worst.unit == "absolute" else " float16 ULP" if worst.in_float16 else " ULP"
    distance = (
        "no finite distance"
        if worst.distance is None
        else f"off by {_number(worst.distance)}{unit}"
    )
    return (
        f"output {quoted(worst.output)}{list(worst.index) if worst.index else ''}: "
        f"got {worst.got}, expected {worst.expected}: {distance}, "
        f"budget {_number(worst.budget)} ({worst.outside:,} of {worst.size:,} outside)"
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if value.is_integer() and value < 2**64 else f"{value:.4g}"


def severity(difference: Difference) -> tuple[bool, float]:
    distance = math.inf if difference.distance is None else difference.distance
    return difference.outside > 0, distance / (difference.budget or 1)


def distances(
    got: Array, expected: Array, *, in_ulp: bool = False, in_float16: bool = False
) -> Array:
    """As float64. Where only one value is NaN, the distance is infinite."""
    if expected.dtype in _NIBBLES:
        return _integer_distances(got.astype(np.int8), expected.astype(np.int8))
    if expected.dtype.kind in "iu":
        return _integer_distances(got, expected)
    if not is_inexact(expected):
        return np.where(got == expected, 0.0, 1.0 if expected.dtype == bool else math.inf)
    overflowed: Array | bool = False
    if in_float16:
        # Past the range of float16 everything rounds to infinity, which would pass for equal.
        halves = got.astype(np.float16), expected.astype(np.float16)
        overflowed = (got != expected) & (np.isinf(halves[0]) | np.isinf(halves[1]))
        got, expected = halves
    if in_ulp:
        off = _integer_distances(_ordinals(got), _ordinals(expected))
    else:
        off = np.abs(_widened(got) - _widened(expected))
        off[got == expected] = 0
    got_nan, expected_nan = np.isnan(got), np.isnan(expected)
    off[got_nan | expected_nan | overflowed] = math.inf
    off[got_nan & expected_nan] = 0
    return off


def _integer_distances(a: Array, b: Array) -> Array:
    # The difference may wrap, and is then exact when read as unsigned.
    difference: Array = np.maximum(a, b) - np.minimum(a, b)
    return difference.view(f"u{a.itemsize}").astype(np.float64)


def _ordinals(values: Array) -> Array:
    """Each float's place on the number line of its type. Both zeros are at 0."""
    magnitudes = np.abs(values).view(f"i{values.itemsize}")
    return np.where(np.signbit(values), -magnitudes, magnitudes)


def model_budgets(expected: Array, tolerance: Tolerance) -> Array:
    """The budget of each element of a float output, under a MODEL tolerance."""
    budgets = typical_magnitudes(expected)
    budgets *= tolerance.relative
    budgets += tolerance.value
    return budgets


def _budgets(expected: Array, tolerance: Tolerance | Array) -> Callable[[slice], Array | float]:
    """Gives those of a chunk: one for all, or one for each. An integer gets no relative part."""
    if not isinstance(tolerance, Tolerance):
        return np.reshape(tolerance, -1).__getitem__
    metric, value, relative = tolerance.metric, tolerance.value, tolerance.relative
    if not relative or metric == "ULP" or not is_inexact(expected):
        return lambda _: value
    if metric == "MODEL":
        return _budgets(expected, model_budgets(expected, tolerance))
    flat = expected.reshape(-1)
    if metric == "SCALED":
        chunks = (flat[start : start + CHUNK] for start in range(0, flat.size, CHUNK))
        largest = max(float(finite_magnitudes(chunk).max()) for chunk in chunks)
        return lambda _: value + relative * largest
    combine = np.maximum if metric == "ATOL_OR_RTOL" else np.add
    return lambda chunk: combine(relative * finite_magnitudes(_widened(flat[chunk])), value)


def _widened(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def is_inexact(values: Array) -> bool:
    # The floats of ml_dtypes are of no standard kind.
    return values.dtype.kind in "fc" or (values.dtype.kind == "V" and "float" in values.dtype.name)


def _same_type(a: Array, b: Array) -> bool:
    return bool(a.dtype == b.dtype) or {a.dtype.kind, b.dtype.kind} <= _TEXT


def _decoded(texts: Array) -> Array:
    """Runtimes give strings as str, and ONNX's files hold them as bytes."""
    items = [x.decode(errors="replace") if isinstance(x, bytes) else x for x in texts.flat]
    return np.array(items, str).reshape(texts.shape)


def _described(values: Array) -> str:
    return f"{values.dtype.name}{shape_text(values.shape)}"
