"""Recognises arithmetic on shapes. Runtimes do it themselves, or fold it: it needs no kernel."""

import onnx_ir as ir

from nnconv.converter.emit.traits import SHAPE_READERS
from nnconv.converter.passes.matching import is_constant

_ARITHMETIC = frozenset(
    """Add Cast Concat Div Equal Gather Identity Max Min Mod Mul Neg Range ReduceProd Reshape Slice
    Split Squeeze Sub Unsqueeze Where""".split()  # noqa: SIM905
)
_MARK = "nnconv.is_size"


def is_size(x: ir.Value | None) -> bool:
    """Whether `x` comes from a node that `computes_sizes` has accepted."""
    return x is not None and _MARK in x.meta


def computes_sizes(node: ir.Node) -> bool:
    """Whether a node reads only shapes and constants. Nodes have to be offered in order."""
    derived = (
        node.op_type in _ARITHMETIC
        and any(map(is_size, node.inputs))
        and all(x is None or is_size(x) or is_constant(x) for x in node.inputs)
        and not any(x.dtype and x.dtype.is_floating_point() for x in node.outputs)
    )
    if not (derived or node.op_type in SHAPE_READERS):
        return False
    for x in node.outputs:
        x.meta[_MARK] = True
    return True
