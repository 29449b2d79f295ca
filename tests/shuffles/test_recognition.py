"""Permutations in disguise become one Gather; what only looks like one is left alone."""

import numpy as np
import onnx_ir as ir
import pytest

from nnconv.converter.graph.weights import StoredTensor
from nnconv.converter.passes.framework import Context
from nnconv.converter.passes.permutations.recognition import recognise_permutations
from nnconv.converter.passes.policy import STRICT
from tests.optimization.harness import NCHW, NHWC, build, feeds, session

ORDER = [0, 3, 1, 4, 2, 5]
ONE_HOT = np.eye(6, dtype=np.float32)[ORDER][..., None, None]


def recognised(function, *shapes, **options):
    """The operators that are left, once the results are shown to be the same."""
    op = build(function, *shapes, **options)
    inputs = feeds(op.graph)
    before = session(op.model).run(None, inputs)
    recognise_permutations(Context(op, STRICT))
    for got, expected in zip(session(op.model).run(None, inputs), before, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    return [node.op_type for node in op.graph]


def regroup(fine, perm, coarse):
    return lambda op, x: op.Reshape(op.Transpose(op.Reshape(x, fine), perm=perm), coarse)


@pytest.mark.parametrize(
    ("shape", "fine", "perm"),
    [
        ([2, 6, 3, 4], [2, 2, 3, 3, 4], [0, 2, 1, 3, 4]),
        ([2, 3, 4, 6], [2, 3, 4, 2, 3], [0, 1, 2, 4, 3]),
        ([2, 6, 3, 4], [2, 2, 3, 12], [0, 2, 1, 3]),
        ([2, 3, 4, 6], [24, 3, 2], [0, 2, 1]),
        ([6, 5], [3, 2, 5], [1, 0, 2]),
        ([6], [2, 3], None),
        ([2, 24, 5], [2, 2, 3, 4, 5], [0, 3, 1, 2, 4]),
        ([2, 24, 5], [2, 2, 3, 4, 5], [0, 1, 3, 2, 4]),
    ],
)
def test_a_regrouping_of_any_axis(shape, fine, perm):
    assert recognised(regroup(fine, perm, shape), shape) == ["Gather"]


def test_a_regrouping_with_a_named_batch():
    function = regroup([-1, 2, 3, 4], [0, 2, 1, 3], [-1, 6, 4])
    assert recognised(function, ["N", 6, 4]) == ["Gather"]


@pytest.mark.parametrize(
    ("shape", "fine", "perm", "coarse"),
    [
        ([2, 6, 4], [2, 2, 3, 4], [0, 1, 3, 2], [2, 6, 4]),  # moves between two axes
        ([4, 6], [3, 2, 4], [1, 0, 2], [4, 6]),  # the axes do not line up
        ([1, 8, 2, 2], [1, 2, 2, 2, 2, 2], [0, 1, 4, 2, 5, 3], [1, 2, 4, 4]),  # pixel shuffle
        ([2, 6, 4], [2, 2, 3, 4], [0, 2, 1, 3], [2, 24]),  # ends in another shape
    ],
)
def test_other_regroupings_stay(shape, fine, perm, coarse):
    assert "Gather" not in recognised(regroup(fine, perm, coarse), shape)


def test_a_transpose_that_is_an_output_stays():
    def function(op, x):
        swapped = op.Transpose(op.Reshape(x, [2, 2, 3]), perm=[0, 2, 1])
        return op.Reshape(swapped, [2, 6]), swapped

    assert "Gather" not in recognised(function, [2, 6])


def stack(new_axis, coarse, perm=None):
    def function(op, *parts):
        stacked = op.Concat(*(op.Unsqueeze(x, [new_axis]) for x in parts), axis=new_axis)
        return op.Reshape(op.Transpose(stacked, perm=perm) if perm else stacked, coarse)

    return function


@pytest.mark.parametrize(
    ("function", "left"),
    [
        (stack(2, [2, 12, 4]), ["Concat", "Gather"]),
        (stack(-1, [2, 4, 12]), ["Concat", "Gather"]),
        (stack(1, [2, 12, 4], [0, 2, 1, 3]), ["Concat", "Gather"]),
        (stack(2, [2, 4, 12]), None),
        (stack(0, [6, 4, 4]), None),
        (stack(1, [2, 12, 4], [0, 3, 1, 2]), None),
    ],
)
def test_stacked_groups(function, left):
    operators = recognised(function, *[[2, 4, 4]] * 3)
    assert operators == left if left else "Gather" not in operators


@pytest.mark.parametrize(("fine", "moves_channels"), [([6, 2, 4], True), ([12, 2, 2], False)])
def test_groups_that_are_taken_one_by_one(fine, moves_channels):
    def function(op, x):
        groups = regroup(fine, [1, 0, 2], [2, 2, 3, 2, 2])(op, x)
        return op.Gather(groups, 0), op.Gather(groups, -1)

    assert (recognised(function, [2, 6, 2, 2]) == ["Gather", "Gather"]) == moves_channels


@pytest.mark.parametrize("bias", [None, np.zeros(6, np.float32)])
def test_a_one_hot_convolution(bias):
    assert recognised(lambda op, x: op.Conv(x, ONE_HOT, bias), [2, 6, 3, 3]) == ["Gather"]


def test_a_one_hot_filter_that_is_still_in_its_file(tmp_path):
    ONE_HOT.tofile(tmp_path / "filter")
    stored = StoredTensor(tmp_path / "filter", 0, ir.DataType.FLOAT, ONE_HOT.shape)
    assert recognised(lambda op, x: op.Conv(x, op.const(stored)), [2, 6, 3, 3]) == ["Gather"]


def test_a_one_hot_convolution_takes_its_wrapping_with_it():
    def function(op, x):
        image = op.Transpose(op.Unsqueeze(x, [0]), perm=NCHW)
        return op.Squeeze(op.Transpose(op.Conv(image, ONE_HOT[:4]), perm=NHWC), [0])

    assert recognised(function, [3, 5, 6]) == ["Gather"]


def changed(index, value):
    filter = ONE_HOT.copy()
    filter[index] = value
    return filter


@pytest.mark.parametrize(
    ("filter", "bias", "attributes"),
    [
        (changed((5, 5), 2), None, {}),
        (changed((5, 0), 1), None, {}),
        (changed((5, 0), 1e-30), None, {}),
        (changed(5, 0), None, {}),
        (changed(5, ONE_HOT[0]), None, {}),
        (ONE_HOT, np.ones(6, np.float32), {}),
        (ONE_HOT, None, {"strides": [2, 2]}),
        (ONE_HOT, None, {"pads": [1, 0, 0, 0]}),
        (np.eye(2, 3, dtype=np.float32)[..., None, None], None, {"group": 2}),
    ],
)
def test_convolutions_that_do_more_stay(filter, bias, attributes):
    assert recognised(lambda op, x: op.Conv(x, filter, bias, **attributes), [1, 6, 4, 4]) == [
        "Conv"
    ]


@pytest.mark.parametrize(
    ("dtype", "left"), [(ir.DataType.INT32, "Gather"), (ir.DataType.FLOAT, "MatMul")]
)
def test_a_one_hot_product_only_where_it_is_exact(dtype, left):
    matrix = ONE_HOT[..., 0, 0].astype(dtype.numpy())
    assert recognised(lambda op, x: op.MatMul(x, matrix), [4, 6], dtype=dtype) == [left]
