"""Recognises PReLU and leaky ReLU.

Relu(x) + a * Min(x, 0)
Relu(x) - a * Relu(-x)           =>     PRelu(x, a), or LeakyRelu(x) if `a` is one number
Where(x > 0, x, a * x)
Max(x, a * x), for 0 < a <= 1

Each multiplies once, as the kernel does, so the results are equal. One more spelling,
`Relu(x) + a * (x - |x|) / 2`, gives NaN for infinity, and is outside WPT's budgets.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from nnconv.converter.graph.datatypes import FLOATS, Array
from nnconv.converter.passes.framework import Context, rewrite
from nnconv.converter.passes.matching import (
    dims,
    either_way,
    operand,
    producer,
    small_constant,
    sole_user,
)
from nnconv.converter.passes.patterns.scalars import linear_step, scalar

_LARGEST_SLOPE = 1 << 16
_SIGN_TESTS = {"Greater": True, "GreaterOrEqual": True, "Less": False, "LessOrEqual": False}


def recognise_prelu(context: Context) -> int:
    return rewrite(context, dict.fromkeys(_SPELLINGS, _replace))


def _replace(context: Context, node: ir.Node) -> ir.Value | None:
    found = [*_SPELLINGS[node.op_type](node)]
    if node.op_type == "Add" and context.may_change.rounding:
        found += _sum_with_magnitude(node)
    for x, slope in found:
        sizes = dims(x)
        if x.dtype not in FLOATS or sizes is None or not np.isfinite(slope).all():
            continue
        # PRelu never stretches x. With a slope of 0, the pieces and the kernel differ in -0.0.
        stretches = slope.ndim > len(sizes) or any(
            size not in (1, own) for size, own in zip(slope.shape[::-1], sizes[::-1], strict=False)
        )
        if stretches or not slope.size or not (slope.all() or context.may_change.signed_zeros):
            continue
        if (slope == slope.flat[0]).all():
            return context.op.LeakyRelu(x, alpha=slope.flat[0])
        return context.op.PRelu(x, slope.reshape((1,) * (len(sizes) - slope.ndim) + slope.shape))
    return None


def _positive_part_of(value: ir.Value) -> ir.Value | None:
    """The x of which `value` is `max(x, 0)`."""
    relu = producer(value, "Relu")
    return _against_zero(producer(value, "Max")) if relu is None else relu.inputs[0]


def _against_zero(node: ir.Node | None) -> ir.Value | None:
    return next((x for x, other in either_way(node) if scalar(other, x) == 0), None)


def _products(value: ir.Value) -> Iterator[tuple[ir.Value, Array]]:
    """`value` as a constant times something, if it is needed nowhere else."""
    for x, other in either_way(producer(value, "Mul")):
        if sole_user(value) and (factor := small_constant(other, _LARGEST_SLOPE)) is not None:
            yield x, factor


def _sum_of_parts(node: ir.Node) -> Iterator[tuple[ir.Value, Array]]:
    subtracts = node.op_type == "Sub"
    for positive, rest in either_way(node)[: 1 if subtracts else 2]:
        if (x := _positive_part_of(positive)) is None:
            continue
        for part, factor in _products(rest):
            mirrored = _positive_part_of(part)
            if _against_zero(producer(part, "Min")) is x:
                yield x, -factor if subtracts else factor
            elif mirrored is not None and linear_step(mirrored.producer()) == (x, -1, 0):
                yield x, factor if subtracts else -factor


def _sum_with_magnitude(node: ir.Node) -> Iterator[tuple[ir.Value, Array]]:
    for positive, rest in either_way(node):
        if (x := _positive_part_of(positive)) is None:
            continue
        for outer, first in _products(rest):
            for part, second in [(outer, np.ones((), first.dtype)), *_products(outer)]:
                difference = producer(part, "Sub")
                magnitude = difference and producer(difference.inputs[1], "Abs")
                if difference and magnitude and difference.inputs[0] is magnitude.inputs[0] is x:
                    yield x, np.asarray(2 * first * second)


def _selection(node: ir.Node) -> Iterator[tuple[ir.Value, Array]]:
    test = producer(node.inputs[0], *_SIGN_TESTS)
    if test is None or (x := _against_zero(test)) is None:
        return
    true_if_positive = _SIGN_TESTS[test.op_type] == (test.inputs[0] is x)
    kept, other = (1, 2) if true_if_positive else (2, 1)
    if node.inputs[kept] is x:
        # At 0 either side may be taken, which matters only if the slope flips the zero's sign.
        products = _products(operand(node, other))
        yield from ((x, slope) for source, slope in products if source is x and (slope >= 0).all())


def _maximum(node: ir.Node) -> Iterator[tuple[ir.Value, Array]]:
    for x, other in either_way(node):
        for source, slope in _products(other):
            if source is x and ((slope > 0) & (slope <= 1)).all():
                yield x, slope


_SPELLINGS = {"Add": _sum_of_parts, "Sub": _sum_of_parts, "Where": _selection, "Max": _maximum}
