"""What the families of layers share."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nnconv.converter.frontends.tfjs.blocks import shaping
from nnconv.converter.frontends.tfjs.keras import Layer, snake_case
from nnconv.converter.graph.builder import Builder
from nnconv.converter.graph.graph import Operand

type Table = dict[str, Callable[..., Any]]


def of_each_rank(name: str, convert: Callable[..., Any]) -> Table:
    """`name` has {} in place of 1, 2 or 3."""
    return {name.format(rank): convert for rank in (1, 2, 3)}


def is_channels_first(layer: Layer) -> bool:
    return snake_case(layer.get("data_format", "")) == "channels_first"


def in_any_layout(convert: Callable[[Builder, Layer, Operand], Operand]) -> Callable[..., Operand]:
    """Lets a converter for inputs with the channels last serve `channels_first` too."""

    return lambda b, layer, x: in_layout(b, x, is_channels_first(layer), partial(convert, b, layer))


def in_layout(
    b: Builder, x: Operand, channels_first: bool, change: Callable[[Operand], Operand]
) -> Operand:
    if not channels_first:
        return change(x)
    return shaping.move_axis(b, change(shaping.move_axis(b, x, 1, -1)), -1, 1)
