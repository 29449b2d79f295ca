"""The order of an image's axes."""

from collections.abc import Iterator
from typing import Literal

from nnconv.plugins import api
from nnconv.plugins.api import Desc

type ImageLayout = Literal["nchw", "nhwc"]


def permutation(stored: str, wanted: str) -> Iterator[int]:
    """The transposition from one layout, such as "nhwc", to another."""
    return map(stored.index, wanted)


def reordered(shape: api.Shape, stored: str, wanted: str) -> api.Shape:
    return tuple(shape[axis] for axis in permutation(stored, wanted))


def image(like: Desc, layout: str, *nchw: api.Dim) -> Desc:
    return like.with_shape(reordered(nchw, "nchw", layout))
