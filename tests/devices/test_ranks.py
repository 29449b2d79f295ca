"""Operators of a high rank, computed at a lower one."""

import random

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from nnconv.converter.emit.traits import RESHAPES
from nnconv.converter.errors import UnsupportedError
from nnconv.converter.passes.fitting.profile import Profile
from nnconv.converter.passes.fitting.ranks import rank_of
from tests.devices.models import assert_same, fitted, noise, one_node, operators, parse, run

SHAPE = (2, 3, 1, 2, 3, 2, 2)
X = noise(*SHAPE)


def with_flat_interface(model, inputs):
    """The same model between reshapes, so that only its inside has a high rank."""
    graph = model.graph
    for values, entering in ((graph.input, True), (graph.output, False)):
        for x in values:
            dims = [dim.dim_value for dim in x.type.tensor_type.shape.dim]
            flat, size = f"{x.name}_flat", int(np.prod(dims))
            target = onnx.numpy_helper.from_array(np.array(dims if entering else [size], np.int64))
            target.name = f"{x.name}_shape"
            graph.initializer.append(target)
            source, result = (flat, x.name) if entering else (x.name, flat)
            reshape = onnx.helper.make_node("Reshape", [source, target.name], [result])
            graph.node.insert(0 if entering else len(graph.node), reshape)
            x.CopyFrom(
                onnx.helper.make_tensor_value_info(flat, x.type.tensor_type.elem_type, [size])
            )
    flat_inputs = {f"{name}_flat": x.ravel() for name, x in inputs.items()}
    return onnx.shape_inference.infer_shapes(model), flat_inputs


def check(cpu, op_type, *operands, **attributes):
    model, inputs = with_flat_interface(*one_node(op_type, *operands, **attributes))
    lowered = fitted(model, Profile(max_rank=4))
    assert max(map(rank_of, ir.from_proto(lowered).graph)) <= 4
    assert_same(run(cpu, lowered, inputs), run(cpu, model, inputs), 1e-5)
    return [name for name in operators(lowered) if name not in RESHAPES]


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("Abs", [X], {}),
        ("Add", [X, noise(2, 2)], {}),
        ("Add", [noise(2, 1, 2, 1, 2, 1), noise(1, 3, 1, 3, 1, 3)], {}),
        ("ArgMax", [X], {"axis": 4, "keepdims": 0}),
        ("BatchNormalization", [X, *[np.abs(noise(3))] * 4], {}),
        ("Clip", [X, np.float32(0), np.float32(1)], {}),
        ("Concat", [X, X[:, :1].copy()], {"axis": 1}),
        ("CumSum", [X, np.int64(-3)], {"reverse": 1}),
        ("DequantizeLinear", [noise(*SHAPE, dtype=np.int8), noise(3)], {"axis": 4}),
        ("Expand", [noise(2, 1, 2, 1, 2), [3, 2, 2, 2, 3, 2]], {}),
        ("Gather", [X, np.array([[2, 0], [1, -1]])], {"axis": 4}),
        ("GatherElements", [X, (X > 0).astype(np.int64)], {"axis": 3}),
        ("LayerNormalization", [X, noise(3, 2, 2), noise(3, 2, 2)], {"axis": -3}),
        ("MatMul", [X, noise(2, 4)], {}),
        ("MatMul", [noise(2, 1, 2, 1, 3, 4), noise(3, 1, 2, 4, 2)], {}),
        ("Pad", [X, [1, 0, 0, 0, 2, 0, 0, 0, 0, 1, 0, 1, 0, 0], np.float32(7)], {}),
        ("ReduceL1", [X, [2]], {}),
        ("ReduceMax", [X, [3, 4]], {"keepdims": 0}),
        ("ReduceMean", [X, [0, 3, 5]], {}),
        ("ReduceSum", [X], {}),
        ("Slice", [X, [-1, 1], [-9, 2], [4, 0], [-2, 1]], {}),
        ("Softmax", [X], {"axis": 1}),
        ("Split", [X, [1, 2]], {"axis": 4, "outputs": 2}),
        ("Tile", [X, [1, 2, 3, 1, 1, 1, 2]], {}),
        ("TopK", [X, [2]], {"axis": 1, "outputs": 2}),
        ("Trilu", [X, np.int64(1)], {}),
        ("Where", [X > 0, noise(3, 1, 1), X], {}),
    ],
)
def test_an_operator_at_rank_4(cpu, op_type, operands, attributes):
    check(cpu, op_type, *operands, **attributes)


@pytest.mark.parametrize("seed", range(25))
def test_any_transpose_at_rank_4(cpu, seed):
    check(cpu, "Transpose", X, perm=random.Random(seed).sample(range(X.ndim), X.ndim))


def test_axes_that_stay_together_need_one_transpose(cpu):
    assert check(cpu, "Transpose", X, perm=[4, 5, 0, 1, 2, 3, 6]) == ["Transpose"]


def test_an_interface_of_too_high_a_rank_is_refused():
    model = parse("(float[1,1,1,2,2] x) => (float[1,1,1,2,2] y) { y = Abs(x) }")
    with pytest.raises(UnsupportedError, match=r'input "x": .* rank 5 \(its limit is 4\)'):
        fitted(model, Profile(max_rank=4))
