"""What a factor on its operands does to the result of each operator."""

from collections.abc import Sequence

import onnx_ir as ir

from nnconv.converter.emit.traits import COMPARISONS
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.passes.matching import (
    attribute,
    operand,
    optional_operand,
    scalar,
)
from nnconv.converter.passes.precision.nodes import (
    PICKING,
    has_body,
)

# f(c x) = c f(x), for c > 0. The positions are those of the operands that share the factor.
LINEAR = {
    **dict.fromkeys(
        [
            *PICKING,
            *"""Abs AveragePool CumSum GlobalAveragePool GlobalMaxPool LeakyRelu MaxPool Neg PRelu
            ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Relu Resize Trilu""".split(),  # noqa: SIM905
        ],
        slice(1),
    ),
    **dict.fromkeys(["Add", "Concat", "Max", "Mean", "Min", "Sub", "Sum"], slice(None)),
    "Where": slice(1, 3),
}
PRODUCTS = frozenset(
    {"BatchNormalization", "Conv", "ConvTranspose", "Div", "Einsum", "Gemm", "MatMul", "Mul"}
)
NORMS = frozenset(f"{kind}Normalization" for kind in ("Group", "Instance", "Layer", "RMS"))
_UNAFFECTED = frozenset({"ArgMax", "ArgMin", "IsNaN", "LpNormalization", "Shape", "Sign", "Size"})
_POWERS = {"Reciprocal": -1.0, "ReduceSumSquare": 2.0, "Sqrt": 0.5}


def shared_positions(node: ir.Node) -> Sequence[int]:
    shared = slice(None) if node.op_type in COMPARISONS else LINEAR.get(node.op_type, slice(0))
    if node.op_type in ("Clip", "Pad") and not {"min", "max", "value"} & {*node.attributes}:
        shared = slice(None)
    floats = [i for i, x in enumerate(node.inputs) if x and x.dtype == FLOAT32]
    return [index for index in range(len(node.inputs))[shared] if index in floats]


def power_of(node: ir.Node) -> float | None:
    power = _POWERS.get(node.op_type)
    if node.op_type == "Pow":
        power = scalar(node.inputs[1], operand(node, 0))
    return power if power and (2 * power).is_integer() else None


def passes_scale(node: ir.Node) -> bool:
    """Whether a node can take a scaled operand."""
    kind, first = node.op_type, optional_operand(node, int(node.op_type == "Where"))
    if node.domain or has_body(node) or first is None or first.dtype != FLOAT32:
        return False
    if attribute(node, "extrapolation_value") or (kind == "Einsum" and len(node.inputs) != 2):
        return False
    takes_one = kind in PRODUCTS | NORMS and len(node.outputs) == 1
    return bool(takes_one or kind in _UNAFFECTED or shared_positions(node) or power_of(node))
