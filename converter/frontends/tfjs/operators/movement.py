"""Operators that pass a tensor on, or rearrange all of it."""

from nnconv.converter.errors import require
from nnconv.converter.frontends.tfjs.blocks import arithmetic, indexing, shaping
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.frontends.tfjs.operators._common import (
    Table,
    in_any_layout,
    integer,
    integers,
    pairs,
)
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.datatypes import UINT8
from nnconv.converter.graph.dims import differ, shape_text
from nnconv.converter.graph.graph import Operand

_PASSING_ON = (
    "CheckNumerics",
    "Enter",
    "FakeQuantWithMinMaxVars",  # tfjs does not quantize
    "Identity",
    "LoopCond",
    "NextIteration",
    "PlaceholderWithDefault",
    "Print",
    "Snapshot",
    "StopGradient",
)


def concat(b: Builder, node: TfNode, *inputs: Operand) -> Operand:
    axis, parts = (inputs[0], inputs[1:]) if node.op == "Concat" else (inputs[-1], inputs[:-1])
    same = arithmetic.matched(b, *parts, at_least=UINT8)
    return shaping.concat(b, same, integer(b, axis, "the axis"))


def pack(b: Builder, node: TfNode, *parts: Operand) -> Operand:
    # tfjs overlooks axes of size 1.
    alike = [x if x.rank == parts[0].rank else shaping.reshape(b, x, parts[0].shape) for x in parts]
    return shaping.stack(b, arithmetic.matched(b, *alike, at_least=UINT8), node.get("axis", 0))


def squeeze(b: Builder, node: TfNode, x: Operand) -> Operand:
    axes = node.get("squeeze_dims", None) or node.get("axis", None)
    if not axes and x.rank and str(x.shape[0]) in b.input_symbols:
        b.number(x.shape[0], "to tell whether it is squeezed, the first size")
    return shaping.squeeze(b, x, axes or [axis for axis, dim in enumerate(x.shape) if dim == 1])


def ensure_shape(b: Builder, node: TfNode, x: Operand, shape: Operand | None = None) -> Operand:
    stated = node.get("shape", None) if shape is None else integers(b, shape, "the shape")
    if stated is None:
        return x
    dims = [dim if n in (None, -1) else n for dim, n in zip(x.shape, stated, strict=True)]
    require(
        not any(map(differ, x.shape, dims, strict=False)),
        f"{x.desc} is not of shape {shape_text(dims)}",
    )
    return shaping.reshape(b, x, dims)


def pad(
    b: Builder, node: TfNode, x: Operand, widths: Operand, value: Operand | None = None
) -> Operand:
    return shaping.pad(b, x, pairs(b, widths), value or node.get("constant_value", 0))


def mirror_pad(b: Builder, node: TfNode, x: Operand, widths: Operand) -> Operand:
    is_reflection = node.get("mode").lower() == "reflect"
    if widths.constant is not None:
        before, after = zip(*pairs(b, widths), strict=True)
        return b.pad(x, before, after, mode="reflection" if is_reflection else "symmetric")
    for axis, (start, end) in enumerate(pairs(b, widths)):
        if start != 0 or end != 0:
            mirror = b.reverse(x, axes=[axis])
            head = indexing.window(b, mirror, axis, x.shape[axis] - start - is_reflection, start)
            tail = indexing.window(b, mirror, axis, int(is_reflection), end)
            x = shaping.concat(b, [head, x, tail], axis)
    return x


def reverse(b: Builder, node: TfNode, x: Operand, which: Operand) -> Operand:
    listed = integers(b, which, "the list of axes")
    axes = listed if node.op == "ReverseV2" else [axis for axis, on in enumerate(listed) if on]
    return b.reverse(x, axes=[shaping.axis_of(axis, x.rank) for axis in axes]) if axes else x


OPERATORS: Table = {
    **dict.fromkeys(_PASSING_ON, lambda b, node, x, *rest: x),
    **dict.fromkeys(("Concat", "ConcatV2"), concat),
    **dict.fromkeys(("Pad", "PadV2"), pad),
    **dict.fromkeys(("Reverse", "ReverseV2"), reverse),
    "BroadcastTo": lambda b, node, x, shape: shaping.expand(b, x, b.dims(shape)),
    "DepthToSpace": in_any_layout(
        lambda b, node, x: shaping.depth_to_space(b, x, node.get("block_size"))
    ),
    "EnsureShape": ensure_shape,
    "ExpandDims": lambda b, node, x, axis: shaping.unsqueeze(b, x, integer(b, axis, "the axis")),
    "IdentityN": lambda b, node, *tensors: list(tensors),
    "MirrorPad": mirror_pad,
    "NoOp": lambda b, node: b.constant(1.0),
    "Pack": pack,
    "Reshape": lambda b, node, x, shape: shaping.reshape(b, x, b.dims(shape)),
    "SpaceToDepth": in_any_layout(
        lambda b, node, x: shaping.space_to_depth(b, x, node.get("block_size"))
    ),
    "Squeeze": squeeze,
    "Tile": lambda b, node, x, repeats: shaping.tile(b, x, b.dims(repeats)),
    "Transpose": lambda b, node, x, axes: shaping.transpose(b, x, integers(b, axes, "the order")),
}
