"""StridedSlice on fixed and open axes, with constant and computed bounds, against NumPy."""

import os
import random

import numpy as np
import pytest

from nnconv.converter.graph.reference import evaluate
from tests.tfjs.models import (
    assert_close,
    build,
    floats,
    node,
    placeholder,
    run,
    to_onnx,
    write_graph,
)

MASKS = ("begin", "end", "shrink_axis", "new_axis", "ellipsis")


def draw_index(rng, shape):
    def bound():
        return rng.choice([None, *range(-6, 7)])

    index = [
        rng.randrange(-size, size)
        if rng.random() < 0.25
        else slice(bound(), bound(), rng.choice([1, 1, 1, 2, 3, -1, -2]))
        for size in shape
    ]
    if rng.random() < 0.3:
        index[rng.randrange(len(index))] = ...
    if rng.random() < 0.3:
        index.insert(rng.randrange(len(index) + 1), None)
    return tuple(index)


def encode(item):
    """The begin, end and stride that TensorFlow writes for one index, and its masks."""
    if isinstance(item, slice):
        masks = ["begin"] * (item.start is None) + ["end"] * (item.stop is None)
        return (item.start or 0, item.stop or 0, item.step), masks
    if isinstance(item, int):
        return (item, item + 1, 1), ["shrink_axis"]
    return (0, 0, 1), ["new_axis" if item is None else "ellipsis"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TFJS_SLICES", "80"))))
def test_a_strided_slice(seed, tmp_path, plugins):
    rng = random.Random(seed)
    x = floats(*(rng.randint(1, 5) for _ in range(rng.randint(1, 3))))
    while not x[index := draw_index(rng, x.shape)].size:
        pass
    bounds, masks = zip(*map(encode, index), strict=True)
    weights = dict(zip(("begin", "end", "strides"), np.int32(bounds).T, strict=True))
    computed = {name: weights.pop(name).copy() for name in ("begin", "end") if rng.random() < 0.2}
    bits = {
        f"{mask}_mask": {"i": sum(1 << at for at, own in enumerate(masks) if mask in own)}
        for mask in MASKS
    }
    nodes = [
        placeholder("x", [rng.choice([size, -1]) for size in x.shape]),
        *(placeholder(name, [len(index)], "DT_INT32") for name in computed),
        node("part", "StridedSlice", "x", "begin", "end", "strides", **bits),
        node("y", "Identity", "part"),
        node("count", "Size", "part"),
    ]
    graph = build(write_graph(tmp_path, nodes, weights), plugins)
    expected = {"y": np.asarray(x[index]), "count": np.array(x[index].size, np.int32)}
    assert_close(evaluate(graph, {"x": x, **computed}), expected)
    assert_close(run(to_onnx(graph, plugins), {"x": x, **computed}), expected)
