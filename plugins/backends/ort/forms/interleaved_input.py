"""Lets a model's first convolution read an image whose channels come last, with no transpose.

The pixels of a row, with their channels side by side, are one wider row of a single channel:

x[N, H, W, 3] -> Transpose -> Conv(3 in, 3x3, strides 2,2)
=>   x -> Reshape[N, 1, H, 3W] -> Conv(1 in, 3x9, strides 2,6)

The products are the same ones, added in another order.
"""

import onnx_ir as ir

from nnconv.plugins import api
from nnconv.plugins.api import Context, attribute, dims, images, operand, producer
from nnconv.plugins.backends.ort.forms.blocks import ALIGNMENT, has_explicit_pads

# Below this, the transpose costs no more than the Reshape that replaces it.
_FEWEST_PIXELS = 4096


def read_interleaved_input(context: Context) -> int:
    op, changes = context.op, 0
    for transpose in api.walk(op, "Transpose"):
        x, image = operand(transpose, 0), transpose.outputs[0]
        if api.permutation_of(transpose) != api.CHANNELS_FIRST or image.is_graph_output():
            continue
        _, height, width, channels = (
            size if isinstance(size, int) else 0 for size in dims(x) or [0] * 4
        )
        if height * width < _FEWEST_PIXELS or not 1 < channels <= ALIGNMENT:
            continue
        readers = image.consumers()
        if not all(conv.graph is op.graph and _can_interleave(conv) for conv in readers):
            continue
        if context.choose("image_input", ["transposed", "interleaved"]) == "interleaved":
            api.emit_before(op, transpose)
            rows = op.Reshape(x, [0, 1, height, width * channels])
            for conv in readers:
                api.emit_before(op, conv)
                api.replace(op, conv, [_interleaved(op, conv, rows)])
            changes += 1
    return changes


def _can_interleave(conv: ir.Node) -> bool:
    if not producer(conv.outputs[0], "Conv") or images.filter_shape(conv) is None:
        return False
    dense = attribute(conv, "group", 1) == 1 and max(attribute(conv, "dilations", [1])) == 1
    return dense and has_explicit_pads(conv) and api.can_derive(conv.inputs[1])


def _interleaved(op: api.Emitter, conv: ir.Node, rows: ir.Value) -> ir.Value:
    weights = operand(conv, 1)
    outputs, channels, height, width = api.static_shape(weights) or (0,) * 4
    wide = (outputs, 1, height, width * channels)

    def along_rows(numbers: list[int]) -> list[int]:
        return [n * channels if index % 2 else n for index, n in enumerate(numbers)]

    return op.Conv(
        rows,
        api.derive(op, lambda data: data.transpose(0, 2, 3, 1).reshape(wide), [weights], wide),
        *conv.inputs[2:],
        kernel_shape=wide[2:],
        pads=along_rows(attribute(conv, "pads", [0] * 4)),
        strides=along_rows(attribute(conv, "strides", [1, 1])),
    )
