"""Ways around the Hexagon NPU's Resize, which has only the most common modes."""

from nnconv.plugins.api import (
    FLOAT32,
    Context,
    Emitter,
    Node,
    Value,
    again,
    attribute,
    operands,
    sizes_of,
    small_constant,
    static_shape,
)
from nnconv.plugins.backend import PROFILED, resampling
from nnconv.plugins.backends.ort.qnn.version import fault

_NEAREST_AS_ONNX = {
    ("asymmetric", "floor"),
    ("half_pixel", "round_prefer_ceil"),
    ("half_pixel", "round_prefer_floor"),
}
_INTERPOLATED_AS_ONNX = ("align_corners", "asymmetric", "half_pixel")


@fault(
    "Resize Upsample",
    PROFILED,
    "most kinds of nearest pick the wrong pixel, and several options are refused",
)
def resize_as_given(context: Context, node: Node) -> Value | None:
    if static_shape(node.outputs[0]) is None or _is_resized_rightly(node):
        return None
    is_plain = not (resampling.crops(node) or resampling.keeps_aspect_ratio(node))
    if is_plain and attribute(node, "mode", "nearest") != "nearest":
        return _resize_by_matrices(context.op, node)
    return resampling.resize_by_gathering(context, node)


def _resize_by_matrices(op: Emitter, node: Node) -> Value:
    """Each axis is multiplied by a resized identity matrix, which the runtime folds."""
    x, after = operands(node)[0], sizes_of(node.outputs[0])
    scales = small_constant(resampling.scales_and_sizes(node)[0])
    for axis, place in resampling.resized_axes(node).items():
        size = sizes_of(x)[axis]
        eye = op.EyeLike(op.Expand(op.const(0, FLOAT32), [size, size]))
        wanted = (
            (None, [size, after[axis]])
            if scales is None
            else (op.const([1, scales[place]], FLOAT32),)
        )
        (weights,) = again(op, node, eye, None, *wanted, axes=None)
        swap = [*range(len(after))]
        swap[axis], swap[-1] = swap[-1], axis
        x = op.transpose(op.MatMul(op.transpose(x, swap), op.cast(weights, op.dtype(x))), swap)
    return x


def _is_resized_rightly(node: Node) -> bool:
    before, after = sizes_of(operands(node)[0]), sizes_of(node.outputs[0])
    is_of_images = len(before) == 4 and before[:2] == after[:2] and "axes" not in node.attributes
    if node.op_type == "Upsample" or not is_of_images:
        return False
    # The provider reads the sizes alone, and works out the scales from them.
    scales = small_constant(resampling.scales_and_sizes(node)[0])
    if scales is not None and (scales * before != after).any():
        return False
    kind, mode = resampling.transformation(node), attribute(node, "mode", "nearest")
    if mode == "nearest":
        is_whole = all(new % old == 0 for old, new in zip(before, after, strict=True))
        rounding = attribute(node, "nearest_mode", "round_prefer_floor")
        return is_whole and (kind, rounding) in _NEAREST_AS_ONNX
    is_known = kind in _INTERPOLATED_AS_ONNX or (
        kind == "pytorch_half_pixel" and 1 not in after[2:]
    )
    is_plain = not any(attribute(node, name) for name in ("antialias", "exclude_outside"))
    return is_known and is_plain and attribute(node, "cubic_coeff_a", -0.75) == -0.75
