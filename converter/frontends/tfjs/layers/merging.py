"""Layers that combine several tensors."""

import math
from functools import partial, reduce
from string import ascii_lowercase, ascii_uppercase

from nnconv.converter.frontends.tfjs.blocks import arithmetic, shaping
from nnconv.converter.frontends.tfjs.blocks.einsum import contract
from nnconv.converter.frontends.tfjs.keras import Layer
from nnconv.converter.frontends.tfjs.layers._common import Table
from nnconv.converter.frontends.tfjs.layers.op_reductions import unit_length
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.graph import Operand

_ELEMENTWISE = {
    "Add": "add",
    "Maximum": "max",
    "Minimum": "min",
    "Multiply": "mul",
    "Subtract": "sub",
}
_NEUTRAL = {"max": -math.inf, "min": math.inf, "mul": 1}


def merge(name: str, b: Builder, layer: Layer, *inputs: Operand) -> Operand:
    """An input of lower rank gains axes behind its batch."""
    rank = max(x.rank for x in inputs)
    aligned = [
        shaping.reshape(b, x, (x.shape[0], *[1] * (rank - x.rank), *x.shape[1:])) if x.rank else x
        for x in arithmetic.matched(b, *inputs)
    ]
    masks = [layer.masks.get(at) if x.rank == rank else None for at, x in enumerate(inputs)]
    if layer.keras < (3, 4) or name not in _NEUTRAL or not any(masks):
        return reduce(partial(b.call, name), aligned)
    # From Keras 3.4 on, these leave out the steps that are masked.
    spread = [mask and shaping.unsqueeze(b, mask, -1) for mask in masks]
    pairs = zip(aligned, spread, strict=True)
    y = reduce(partial(b.call, name), [b.where(m, x, _NEUTRAL[name]) if m else x for x, m in pairs])
    if not all(spread):
        return y
    # Where all are masked, a product is 0 and an extreme is the first input.
    return b.where(reduce(b.logicalOr, spread), y, 0 if name == "mul" else aligned[0])


def average(b: Builder, layer: Layer, *inputs: Operand) -> Operand:
    return b.mul(arithmetic.floats(b, merge("add", b, layer, *inputs)), 1 / len(inputs))


def concatenate(b: Builder, layer: Layer, *inputs: Operand) -> Operand:
    axis = shaping.axis_of(layer.get("axis", -1), inputs[0].rank)
    if layer.framework.is_rehearsal:  # to tfjs, an open size does not match a number
        known = {tuple(isinstance(n, int) for n in shaping.replaced(x.shape, axis)) for x in inputs}
        layer.framework.tfjs_fails_if(len(known) > 1)
    return shaping.concat(b, arithmetic.matched(b, *inputs), axis)


def dot(b: Builder, layer: Layer, *inputs: Operand) -> Operand:
    operands, terms = [], []
    alphabets = (ascii_lowercase, ascii_uppercase)
    for x, given, letters in zip(inputs, layer.per_axis("axes", 2), alphabets, strict=True):
        axis = shaping.axis_of(given, x.rank)
        if layer.get("normalize", False):
            floor = 1e-7 if layer.is_tfjs else 1e-14 if layer.is_keras3 else 1e-12
            x = unit_length(b, x, [axis], floor)
        layer.framework.tfjs_fails_if(x.rank > 3)
        operands.append(x)
        terms.append(f"0{letters[1:axis]}1{letters[axis + 1 : x.rank]}")
    result = "0" + "".join(filter(str.isalpha, "".join(terms)))
    y = contract(b, terms, result, operands)
    return y if y.rank > 1 else shaping.unsqueeze(b, y, 1)


LAYERS: Table = {
    **{kind: partial(merge, name) for kind, name in _ELEMENTWISE.items()},
    "Average": average,
    "Concatenate": concatenate,
    "Dot": dot,
}
