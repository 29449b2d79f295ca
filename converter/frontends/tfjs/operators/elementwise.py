"""Arithmetic, comparisons, logic and functions of one variable."""

import math
from collections.abc import Callable
from functools import partial, reduce

from nnconv.converter.frontends.tfjs.blocks import arithmetic, shaping
from nnconv.converter.frontends.tfjs.blocks.arithmetic import cast, floats, matched
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators._common import Table, in_any_layout
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import FLOAT32, INT32, UINT8
from nnconv.converter.graph.graph import Operand

_OF_FLOATS = {
    name: name.lower()
    for name in """Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Reciprocal Sin Sinh Sqrt
    Tan""".split()  # noqa: SIM905
} | {"IsNan": "isNaN", "IsInf": "isInfinite"}
_OF_NUMBERS = {"Abs": "abs", "Neg": "neg", "Sign": "sign"}
_ROUNDING = {"Ceil": "ceil", "Floor": "floor", "Round": "roundEven", "Rint": "roundEven"}
_ACTIVATIONS = ("Elu", "Relu", "Relu6", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh")
_BINARY = {
    "Add": "add",
    "AddV2": "add",
    "Sub": "sub",
    "Mul": "mul",
    "Maximum": "max",
    "Minimum": "min",
    "BitwiseAnd": "bitwiseAnd",
    "Equal": "equal",
    "NotEqual": "notEqual",
    "Greater": "greater",
    "GreaterEqual": "greaterOrEqual",
    "Less": "lesser",
    "LessEqual": "lesserOrEqual",
}
_LOGIC = {"LogicalAnd": "logicalAnd", "LogicalOr": "logicalOr", "LogicalNot": "logicalNot"}


def of_floats(name: str, b: Builder, node: TfNode, x: Operand) -> Operand:
    return b.call(name, floats(b, x))


def of_numbers(name: str, b: Builder, node: TfNode, *operands: Operand) -> Operand:
    if blank := next(filter(shaping.is_empty, operands), None):
        return blank
    return b.call(name, *matched(b, *operands))


def rounding(name: str, b: Builder, node: TfNode, x: Operand) -> Operand:
    return b.call(name, x) if x.dtype == FLOAT32 else x


def logic(name: str, b: Builder, node: TfNode, *operands: Operand) -> Operand:
    return b.call(name, *(cast(b, x, UINT8) for x in operands))


def activation(b: Builder, node: TfNode, x: Operand) -> Operand:
    return arithmetic.activate(b, node.op, x if node.op.startswith("Relu") else floats(b, x))


def divide(b: Builder, node: TfNode, x: Operand, y: Operand) -> Operand:
    x, y = matched(b, x, y)
    return b.div(x, y) if x.dtype == FLOAT32 else b.floorDiv(x, y)


def divide_or_zero(b: Builder, node: TfNode, x: Operand, y: Operand) -> Operand:
    is_zero = b.equal(y, 0)
    divisor = y if FLOAT32 in (x.dtype, y.dtype) else b.where(is_zero, 1, y)
    return b.where(is_zero, 0, divide(b, node, x, divisor))


def power(b: Builder, node: TfNode, x: Operand, y: Operand) -> Operand:
    result = b.pow(floats(b, x), floats(b, y))
    return result if FLOAT32 in (x.dtype, y.dtype) else cast(b, b.roundEven(result), INT32)


def squared_difference(b: Builder, node: TfNode, x: Operand, y: Operand) -> Operand:
    difference = b.sub(*matched(b, x, y))
    return b.mul(difference, difference)


def atan2(b: Builder, node: TfNode, y: Operand, x: Operand) -> Operand:
    angle = b.atan(b.where(b.equal(y, 0), y, b.div(y, x)))
    # 1/v has the sign of v, even where v is a zero.
    half_turn = b.where(b.lesser(b.add(y, b.reciprocal(y)), 0), -math.pi, math.pi)
    is_left = b.lesser(b.add(x, b.reciprocal(x)), 0)
    return b.where(is_left, b.add(angle, half_turn), angle)


def near_zero(
    exact: Callable[[Builder, Operand], Operand], square: float, cube: float
) -> Callable[..., Operand]:
    """A function that loses its digits near 0, where its series takes over."""

    def convert(b: Builder, node: TfNode, x: Operand) -> Operand:
        series = b.mul(x, b.add(b.mul(x, b.add(b.mul(x, cube), square)), 1))
        return b.where(b.lesser(b.abs(x), 0.02), series, exact(b, x))

    return convert


def clip(b: Builder, node: TfNode, x: Operand, low: Operand, high: Operand) -> Operand:
    if low.constant is None or high.constant is None or low.rank or high.rank:
        x, low, high = matched(b, x, low, high)
        return b.max(b.min(x, high), low)
    return b.clamp(x, minValue=low.constant.numpy().item(), maxValue=high.constant.numpy().item())


def select(b: Builder, node: TfNode, condition: Operand, x: Operand, y: Operand) -> Operand:
    if node.op == "Select" and condition.rank == 1:
        # The older operator chooses whole rows.
        condition = shaping.reshape(b, condition, (*condition.shape, *[1] * (x.rank - 1)))
    return arithmetic.select(b, condition, x, y)


OPERATORS: Table = {
    **{op: partial(of_floats, name) for op, name in _OF_FLOATS.items()},
    **{op: partial(of_numbers, name) for op, name in (_OF_NUMBERS | _BINARY).items()},
    **{op: partial(rounding, name) for op, name in _ROUNDING.items()},
    **{op: partial(logic, name) for op, name in _LOGIC.items()},
    **dict.fromkeys(_ACTIVATIONS, activation),
    **dict.fromkeys(("Div", "RealDiv"), divide),
    **dict.fromkeys(("Select", "SelectV2"), select),
    **dict.fromkeys(
        ("Mod", "FloorMod"), lambda b, node, x, y: arithmetic.floor_mod(b, *matched(b, x, y))
    ),
    "AddN": lambda b, node, *terms: reduce(b.add, matched(b, *terms)),
    "Atan2": atan2,
    "BiasAdd": in_any_layout(partial(of_numbers, "add")),
    "Cast": lambda b, node, x: cast(b, x, node.get("DstT")),
    "ClipByValue": clip,
    "DivNoNan": divide_or_zero,
    "Expm1": near_zero(lambda b, x: b.sub(b.exp(x), 1), 1 / 2, 1 / 6),
    "FloorDiv": lambda b, node, x, y: cast(b, b.floorDiv(*matched(b, x, y)), INT32),
    "IsFinite": lambda b, node, x: b.lesser(b.abs(floats(b, x)), math.inf),
    "LeakyRelu": lambda b, node, x: b.leakyRelu(x, alpha=node.get("alpha", 0.2)),
    "Log1p": near_zero(lambda b, x: b.log(b.add(x, 1)), -1 / 2, 1 / 3),
    "Pow": power,
    "Prelu": lambda b, node, x, alpha: b.prelu(x, alpha),
    "Rsqrt": lambda b, node, x: b.reciprocal(b.sqrt(floats(b, x))),
    "Square": lambda b, node, x: b.mul(x, x),
    "SquaredDifference": squared_difference,
}
