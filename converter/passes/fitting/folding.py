"""Recognises what depends only on constants, which some runtimes compute when they load a model."""

import onnx_ir as ir

from nnconv.converter.emit.traits import RANDOM
from nnconv.converter.passes.fitting.sizes import is_size
from nnconv.converter.passes.matching import is_constant

_MARK = "nnconv.is_fixed"
# Quantized weights stay as they are, HardSwish has no kernel to fold it with, and a subgraph
# reads more than its node's operands.
_NEVER_FOLDED = RANDOM | {"DequantizeLinear", "HardSwish", "If", "Loop", "Scan"}


def is_fixed(x: ir.Value | None) -> bool:
    """Whether `x` is absent, a constant, or the result of a node that `can_fold` has accepted."""
    return x is None or is_constant(x) or _MARK in x.meta


def can_fold(node: ir.Node) -> bool:
    """Whether a node reads only constants and shapes. Nodes have to be offered in order."""
    if node.op_type in _NEVER_FOLDED or not node.inputs:
        return False
    if not all(is_fixed(x) or is_size(x) for x in node.inputs):
        return False
    for x in node.outputs:
        x.meta[_MARK] = True
    return True
