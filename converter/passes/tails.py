"""Keeps the decaying tails of float32 activations within WPT's budgets.

    Sigmoid(x)   =>   e / (e + 1),  e = Exp(Min(x, 20))

WPT's budgets are relative, down to subnormal results. Kernels that are accurate only to about
1e-7 absolute give 0 for sigmoid(-18) and gelu(-6). Each form here takes its tail from Exp, and
never subtracts nearly equal numbers. float16 has no tail that deep.

A network's hidden layer keeps the kernel. Its results go only into long sums, beside a bias or a
residual, and the budget of such a sum is far more than the kernel's error.

Normalization kernels lose small results too, by cancellation. They are given centred data.
"""

import math
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.traits import RESHAPES
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.framework import OLDEST_OPTIMIZED_OPSET, Context, Pass, Rule, rewrite
from nnconv.converter.passes.matching import (
    attribute,
    constant_of,
    dims,
    is_constant,
    operand,
    optional_operand,
    sole_user,
)

# Q(a) * exp(a^2 / 2) = d0 / (a + c0 + d1 / (a + c1 + ...)) to 4e-7 relative, where Q is the upper
# tail of the normal distribution: a minimax rational fit on [0, 14.6], as pairs (d, c).
_NORMAL_TAIL = (
    (0.3988990717742935, -0.00523962735775682),
    (1.1102221354333959, 1.2354776103205893),
    (-7.025649046679889, 6.192349491736424),
    (23.758685521168672, -0.440222588934832),
)
# atanh(s) / s - 1 in powers of (2s)^2, from the first: a Chebyshev fit for s up to 1/3.
_ATANH = (0.08333470549306309, 0.012444709574024397, 0.0025542148016001057)
_GELU_UNDERFLOWS = 14.6
_SIGMOID_IS_ONE = 20.0
_FEWEST_TERMS = 128
_LEAST_MEAN_BIAS = 1e-3
_LONGEST_RUN = 4
_REARRANGING = (*RESHAPES, "Transpose")
_FAST_MATH = "--fast-math would use the native kernel"


def _sigmoid(op: Emitter, x: ir.Value) -> ir.Value:
    e = op.Exp(op.Min(x, _SIGMOID_IS_ONE))
    return op.Div(e, op.Add(e, 1.0))


def _gelu(op: Emitter, x: ir.Value) -> ir.Value:
    """Relu(x) - |x| * Q(|x|)."""
    a = op.Min(op.Abs(x), _GELU_UNDERFLOWS)
    rest = a
    for d, c in _NORMAL_TAIL[:0:-1]:
        rest = op.Add(a, op.Div(d, op.Add(rest, c)))
    d, c = _NORMAL_TAIL[0]
    ratio = op.Div(op.Mul(a, d), op.Add(rest, c))

    # Exp would magnify the rounding of a^2 a hundredfold. With a = (whole + fraction) / 256,
    # the square of `whole` is exact, and the remainder is too small to matter.
    scaled, factor = op.Mul(a, 256.0), -0.5 / 256**2
    whole = op.Floor(scaled)
    remainder = op.Mul(op.Sub(scaled, whole), op.Add(scaled, whole))
    ratio = op.Mul(ratio, op.Exp(op.Mul(remainder, factor)))
    return op.Sub(op.Relu(x), op.Mul(ratio, op.Exp(op.Mul(op.Mul(whole, whole), factor))))


def _softplus(op: Emitter, x: ir.Value) -> ir.Value:
    """Relu(x) + log(1 + e), with e = exp(-|x|) and log(1 + e) = 2 atanh(e / (2 + e))."""
    e = op.Exp(op.Neg(op.Abs(x)))
    twice = op.Div(e, op.Add(op.Mul(e, 0.5), 1.0))
    square = op.Mul(twice, twice)
    series = op.Mul(square, _ATANH[-1])
    for coefficient in _ATANH[-2::-1]:
        series = op.Mul(op.Add(series, coefficient), square)
    return op.Add(op.Relu(x), op.Mul(twice, op.Add(series, 1.0)))


_TAILS: dict[str, Callable[[Emitter, ir.Value], ir.Value]] = {"Gelu": _gelu, "Sigmoid": _sigmoid}


def _is_hidden(x: ir.Value, depth: int = _LONGEST_RUN) -> bool:
    """Whether `x` goes only into long sums with an offset, perhaps by way of a gate."""
    if x.is_graph_output() or not depth:
        return False
    for node, index in x.uses():
        is_gate = node.op_type == "Mul" and not any(map(is_constant, node.inputs))
        if is_gate or node.op_type in _REARRANGING:
            hidden = _is_hidden(node.outputs[0], depth - 1)
        else:
            hidden = index == 0 and _term_count(node) >= _FEWEST_TERMS and _has_offset(node)
        if node.domain or not hidden:
            return False
    return True


def _term_count(node: ir.Node) -> int:
    """How many products each result adds up, or 0 if that is not known."""
    match node.op_type:
        case "Conv":
            sizes = (dims(operand(node, 1)) or ())[1:]
        case "Gemm" | "MatMul":
            sizes = dims(operand(node, 0)) or ()
            sizes = sizes[:1] if attribute(node, "transA") else sizes[-1:]
        case _:
            return 0
    return math.prod(size if isinstance(size, int) else 0 for size in sizes)


def _has_offset(product: ir.Node) -> bool:
    """Whether a bias or a residual is added to a product."""
    offsets = [optional_operand(product, 2)] if attribute(product, "beta", 1) == 1 else []
    result = product.outputs[0]
    for _ in range(_LONGEST_RUN):
        if (user := sole_user(result, "Add", "Sum", *_REARRANGING)) is None:
            break
        if user.op_type not in _REARRANGING:
            offsets += [x for x in user.inputs if x is not result]
        result = user.outputs[0]
    biases = (constant_of(x) for x in offsets if x is not None)
    return any(bias is None or np.abs(bias).sum() > _LEAST_MEAN_BIAS * bias.size for bias in biases)


def _keep_tail(context: Context, node: ir.Node) -> ir.Value | None:
    x = node.inputs[0]
    if x is None or x.dtype != FLOAT32 or attribute(node, "approximate", "none") != "none":
        return None
    if _is_hidden(node.outputs[0]):
        return None
    context.note(f"{node.op_type} is written out to meet WebNN's accuracy; {_FAST_MATH}")
    return _TAILS[node.op_type](context.op, x)


def _replace_softplus(context: Context, node: ir.Node) -> ir.Value | None:
    """A kernel that is off by 4e-6 meets no source's contract. In a Mish it is fused away."""
    x = operand(node, 0)
    is_in_mish = context.may_change.tails and sole_user(node.outputs[0], "Tanh") is not None
    if x.dtype != FLOAT32 or is_in_mish or context.op.opset < OLDEST_OPTIMIZED_OPSET:
        return None
    context.note("Softplus is written out, since the kernel loses small results")
    return _softplus(context.op, x)


def _subtract_mean_first(context: Context, node: ir.Node) -> ir.Value | None:
    """Kernels compute x * s + (bias - mean * s), which cancels where x is near the mean."""
    op, (x, scale, bias, mean, variance) = context.op, node.inputs
    means = constant_of(mean)
    if x is None or x.dtype != FLOAT32 or (means is not None and not means.any()):
        return None
    context.note(f"{node.op_type} gains a Sub to meet WebNN's accuracy; {_FAST_MATH}")
    trailing = tuple(range(1, len(op.shape(x)) - 1))
    if means is None:
        column, zeros = op.Unsqueeze(mean, trailing) if trailing else mean, op.Sub(mean, mean)
    else:
        column, zeros = op.const(np.expand_dims(means, trailing)), op.const(np.zeros_like(means))
    return op.BatchNormalization(op.Sub(x, column), scale, bias, zeros, variance, **node.attributes)


def _centre_first(context: Context, node: ir.Node) -> ir.Value | None:
    """Kernels take the variance as mean(x^2) - mean(x)^2, which cancels unless the mean is 0."""
    op, (x, *parameters) = context.op, node.inputs
    if x is None or x.dtype != FLOAT32 or node.outputs[1:]:
        return None
    context.note(f"{node.op_type} gains a Sub to meet WebNN's accuracy; {_FAST_MATH}")
    rank = len(op.shape(x))
    mean = op.ReduceMean(x, [*range(attribute(node, "axis", -1) % rank, rank)])
    return op.LayerNormalization(op.Sub(x, mean), *parameters, **node.attributes)


_RULES: dict[str, Rule] = {
    **dict.fromkeys(_TAILS, _keep_tail),
    "Softplus": _replace_softplus,
    "BatchNormalization": _subtract_mean_first,
    "LayerNormalization": _centre_first,
}


def exact_tails(*op_types: str) -> Pass:
    """The pass for a device whose kernels for these operators miss WPT's budgets."""
    rules = {op_type: _RULES[op_type] for op_type in op_types}
    always = {op_type: rule for op_type, rule in rules.items() if op_type == "Softplus"}
    return Pass(
        "exact-tails",
        lambda context: rewrite(context, always if context.may_change.tails else rules),
    )
