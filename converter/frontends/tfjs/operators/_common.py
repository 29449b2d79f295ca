"""What the families of operators share."""

from collections.abc import Callable
from typing import Any

from nnconv.converter.frontends.tfjs.blocks import shaping
from nnconv.converter.frontends.tfjs.graph_def import TfNode
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.dims import Dim
from nnconv.converter.graph.graph import Operand

type Converter = Callable[..., Any]
type Table = dict[str, Converter]


def integers(b: Builder, x: Operand, what: str) -> list[int]:
    return [int(n) for n in b.value(x, what).flat]


def integer(b: Builder, x: Operand, what: str) -> int:
    (number,) = integers(b, x, what)
    return number


def pairs(b: Builder, widths: Operand) -> list[tuple[Dim, Dim]]:
    """What is added, or cut, before and after each axis."""
    dims = b.dims(widths)
    return list(zip(dims[::2], dims[1::2], strict=True))


def is_channels_first(node: TfNode) -> bool:
    return str(node.get("data_format", "")).upper().startswith("NC")


def in_any_layout(convert: Converter) -> Converter:
    """Lets a converter for inputs with the channels last serve `data_format=NCHW` too."""

    def in_layout(b: Builder, node: TfNode, x: Operand, *rest: Operand) -> Any:
        if not is_channels_first(node):
            return convert(b, node, x, *rest)
        return shaping.move_axis(b, convert(b, node, shaping.move_axis(b, x, 1, -1), *rest), -1, 1)

    return in_layout
