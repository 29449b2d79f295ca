"""Comparisons, logic and selection. Truth is uint8 in WebNN, non-zero being true; bool in ONNX."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nnconv.plugins import api
from nnconv.plugins.api import Desc, Emitter, Operator, Options, Value
from nnconv.plugins.operators._checks import broadcast_alike
from nnconv.plugins.operators._lowering import plain


def infer_pair(o: Options, a: Desc, b: Desc) -> Desc:
    return broadcast_alike(a=a, b=b).with_dtype(api.UINT8)


def infer_single(o: Options, a: Desc) -> Desc:
    return a.with_dtype(api.UINT8)


def predicate(
    name: str,
    infer: Callable[..., Desc],
    onnx: str,
    function: Callable[..., Any],
    *,
    negated: bool = False,
    **signature: Any,
) -> Operator:
    """An operator whose ONNX counterpart gives bool."""

    def lower(op: Emitter, o: Options, *operands: Value) -> Value:
        if onnx in ("And", "Or", "Xor", "Not"):
            operands = tuple(op.cast(x, api.DataType.BOOL) for x in operands)
        truth = op.emit(onnx, *operands)
        return op.cast(op.Not(truth) if negated else truth, api.UINT8)

    return Operator(name, Options, infer, lower, plain(function), budget=0, **signature)


def infer_where(o: Options, condition: Desc, true_value: Desc, false_value: Desc) -> Desc:
    values = broadcast_alike(trueValue=true_value, falseValue=false_value)
    return values.with_shape(api.broadcast(condition.shape, values.shape))


def lower_where(op: Emitter, o: Options, condition: Value, a: Value, b: Value) -> Value:
    return op.Where(op.cast(condition, api.DataType.BOOL), a, b)


OPERATORS = [
    predicate("equal", infer_pair, "Equal", np.equal, types=api.NUMBERS),
    predicate("notEqual", infer_pair, "Equal", np.not_equal, negated=True, types=api.NUMBERS),
    predicate("greater", infer_pair, "Greater", np.greater, types=api.NUMBERS),
    predicate("greaterOrEqual", infer_pair, "GreaterOrEqual", np.greater_equal, types=api.NUMBERS),
    predicate("lesser", infer_pair, "Less", np.less, types=api.NUMBERS),
    predicate("lesserOrEqual", infer_pair, "LessOrEqual", np.less_equal, types=api.NUMBERS),
    predicate("logicalAnd", infer_pair, "And", np.logical_and, types=(api.UINT8,)),
    predicate("logicalOr", infer_pair, "Or", np.logical_or, types=(api.UINT8,)),
    predicate("logicalXor", infer_pair, "Xor", np.logical_xor, types=(api.UINT8,)),
    predicate("logicalNot", infer_single, "Not", np.logical_not, types=(api.UINT8,)),
    predicate("isNaN", infer_single, "IsNaN", np.isnan),
    predicate("isInfinite", infer_single, "IsInf", np.isinf),
    Operator(
        "where",
        Options,
        infer_where,
        lower_where,
        plain(np.where),
        types={"condition": (api.UINT8,), "trueValue": api.NUMBERS, "falseValue": api.NUMBERS},
        budget=0,
    ),
]
