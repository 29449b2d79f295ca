import numpy as np
import onnx_ir as ir
import pytest

from nnconv.converter.emit.saving import serialize
from tests.optimization.harness import build, check, optimize, weights

FLOATS = np.float32([[1.5, -2.5, -0.0], [np.inf, np.nan, 1e-40]])
INTEGERS = np.int32([[7, -7, 2**31 - 1], [-(2**31), 0, 3]])


def test_dead_nodes_and_constants_go():
    def model(op, x):
        op.Exp(op.Add(x, weights(3)))
        return op.Relu(x)

    result = check(model, (3,), exact=True)
    assert result.operators == ["Relu"]
    assert not result.graph.initializers


def test_repeated_chains_merge_even_with_separate_equal_constants():
    def model(op, x):
        a, b = (op.Exp(op.Mul(x, op.const(ir.tensor(np.float32(2))))) for _ in range(2))
        return op.Sub(a, b)

    assert check(model, (3,), exact=True).operators == ["Mul", "Exp", "Sub"]


def test_equal_outputs_keep_both_names():
    assert check(lambda op, x: [op.Exp(x), op.Exp(x)], (3,)).operators == ["Exp", "Identity"]


@pytest.mark.parametrize(
    "pair",
    [
        lambda op, x: [op.Mul(x, 0.0), op.Mul(x, -0.0)],
        lambda op, x: [op.LeakyRelu(x, alpha=0.0), op.LeakyRelu(x, alpha=-0.0)],
        lambda op, x: [op.Sub(x, 2.0), op.Sub(2.0, x)],
        lambda op, x: [op.RandomNormalLike(x), op.RandomNormalLike(x)],
    ],
)
def test_nodes_that_only_look_alike_stay(pair):
    operators = optimize(build(pair, (3,))).operators
    assert operators == [operators[0]] * 2


@pytest.mark.parametrize(
    "constant",
    [
        lambda op: op.Transpose(FLOATS),
        lambda op: op.Div(op.Neg(FLOATS), op.Abs(op.Floor(FLOATS))),
        lambda op: op.Round(op.Max(FLOATS, np.float32(-9))),
        lambda op: op.Div(op.Mul(INTEGERS, INTEGERS.clip(1, 3)), np.int32(2)),
        lambda op: op.Mod(INTEGERS, np.int32(3)),
        lambda op: op.Where(op.Less(FLOATS, np.float32(0)), FLOATS, np.float32(4)),
        lambda op: op.Slice(FLOATS, [-9], [-99], [1], [-1]),
        lambda op: op.Slice(FLOATS, [9, 1], [-99, 2**63 - 1], None, [-2, 1]),
        lambda op: op.Gather(FLOATS, [-1, 0], axis=1),
        lambda op: op.Concat(*op.multi("Split", 2, FLOATS, [1, 2], axis=1)[::-1], axis=1),
        lambda op: op.Cast(np.float32([1.9, -1.9]), to=ir.DataType.INT8),
        lambda op: op.Cast(FLOATS, to=ir.DataType.BOOL),
        lambda op: op.Tile(op.Range(np.int64(5), np.int64(-3), np.int64(-3)), [2]),
        lambda op: op.Expand(op.ReduceProd(np.int64([[2, 3]]), [1]), [2, 2]),
        lambda op: op.ConstantOfShape([2, 0], value=ir.tensor(np.int32([4]))),
    ],
)
def test_constants_fold_to_what_the_runtime_computes(constant):
    assert check(lambda op, x: constant(op), (1,), exact=True).operators == ["Identity"]


@pytest.mark.parametrize(
    "constant",
    [
        lambda op: op.Div(INTEGERS, np.int32(0)),
        lambda op: op.Div(INTEGERS, np.int32(-1)),
        lambda op: op.Cast(FLOATS, to=ir.DataType.INT32),
        lambda op: op.Gather(FLOATS, [2]),
        lambda op: op.Expand(np.float32(1), [1000, 1000]),
        lambda op: op.ConstantOfShape([2**20, 2**20]),
        lambda op: op.Cast(weights(100, 100).astype(np.float16), to=ir.DataType.FLOAT),
        lambda op: op.DequantizeLinear(np.int8([1, 2]), np.float32(0.5)),
    ],
)
def test_undefined_or_growing_constants_stay(constant):
    assert optimize(build(lambda op, x: constant(op), (1,))).operators != ["Identity"]


def test_an_initializer_that_is_an_input_is_not_a_constant():
    def model(op, x):
        op.graph.inputs.append(default := op.const(np.float32([1])))
        return op.Mul(op.Add(x, op.Neg(default)), default)

    assert optimize(build(model, (1,))).operators == ["Neg", "Add", "Mul"]


def test_known_sizes_fold_and_named_ones_do_not():
    def model(op, x):
        return [op.Gather(op.Shape(x), [1]), op.Gather(op.Shape(x), [0]), op.Shape(x, start=-1)]

    assert sorted(check(model, ("N", 3)).operators) == ["Gather", "Identity", "Identity", "Shape"]


@pytest.mark.parametrize("shape", [(2, 6, 5), ("N", 6, 5), ("N", 6, "W")])
def test_sizes_are_followed_through_computed_reshapes(shape):
    def size(op, x, axis):
        return op.Unsqueeze(op.Gather(op.Shape(x), np.int64(axis)), [0])

    def model(op, x):
        for _ in range(2):
            halves = op.Div(size(op, x, 1), np.int64(2))
            y = op.Reshape(x, op.Concat(size(op, x, 0), [2], halves, [-1], axis=0))
            x = op.Tanh(y)
            x = op.Reshape(x, op.Concat(size(op, x, 0), op.Mul(size(op, x, 2), 2), [-1], axis=0))
        x.shape = ir.Shape(shape)
        return x

    assert set(check(model, shape, exact=True).operators) == {"Reshape", "Tanh"}


def test_a_reshape_that_swaps_named_sizes_keeps_its_arithmetic():
    def model(op, x):
        y = op.Reshape(x, op.Gather(op.Shape(x), [1, 0]))
        y.shape = ir.Shape(["W", "H"])
        return y

    assert check(model, ("H", "W"), exact=True).count("Shape") == 1


def test_a_range_bounded_by_a_list_of_one_still_passes_the_checker():
    def model(op, x):
        size = op.Shape(x)
        size.shape = None
        return op.Add(x, op.Cast(op.Range(np.int64(0), size, np.int64(1)), to=ir.DataType.FLOAT))

    op = build(model, (3,))
    op.graph.outputs[0].shape = ir.Shape([3])
    assert optimize(op).operators == ["Add"]
    assert serialize(op.model)


@pytest.mark.parametrize(("shape", "size"), [((90, 90), 1), ((90, 1), 8100)])
def test_a_filled_constant_shrinks_unless_it_sets_the_shape(shape, size):
    filled = np.broadcast_to(np.float32(3), (90, 90))
    result = check(lambda op, x: op.Sub(filled, x), shape, exact=True)
    assert [x.const_value.size for x in result.graph.initializers.values()] == [size]


def test_no_ops_go():
    def model(op, x):
        x = op.Div(op.Mul(1.0, op.Sub(op.Add(op.Identity(x), -0.0), 0.0)), 1.0)
        x = op.Cast(op.Cast(x, to=ir.DataType.DOUBLE), to=ir.DataType.FLOAT)
        return op.Neg(op.Pad(op.Slice(op.Concat(op.Dropout(x), axis=0), [0], [99]), [0, 0]))

    assert check(model, (20,), exact=True, awkward=True).operators == ["Neg"]


@pytest.mark.parametrize(
    "model",
    [
        lambda op, x: op.Add(x, 0.0),
        lambda op, x: op.Add(x, 1e-9),
        lambda op, x: op.Div(1.0, x),
        lambda op, x: op.Mul(x, np.ones((1, 1), np.float32)),
        lambda op, x: op.Slice(x, [-1], [-99], [0], [-1]),
        lambda op, x: op.Pad(x, [1, -1]),
        lambda op, x: op.Cast(op.Cast(x, to=ir.DataType.FLOAT16), to=ir.DataType.FLOAT),
    ],
)
def test_near_no_ops_stay(model):
    result = check(lambda op, x: op.Neg(model(op, x)), (20,), exact=True, awkward=True)
    assert not result.changes["remove no-ops"]


def test_a_run_of_reshapes_is_one():
    def model(op, x):
        return op.Squeeze(op.Transpose(op.Unsqueeze(x, [1, 2]), perm=[0, 3, 1, 2]), [2])

    assert check(model, ("N", 3), exact=True).operators == ["Reshape"]


def test_one_element_of_a_list_is_one_gather():
    result = check(lambda op, x: op.Squeeze(op.Slice(x, [-2], [-1])), (5,), exact=True)
    assert result.operators == ["Gather"]


@pytest.mark.parametrize(("end", "sizes", "gathers"), [(2, [-1], 1), (3, [-1], 0), (2, [1, -1], 0)])
def test_only_a_dropped_column_is_a_gather(end, sizes, gathers):
    def model(op, x):
        return op.Reshape(op.Slice(x, [1], [end], [-1]), sizes)

    assert check(model, (4, 3), exact=True).count("Gather") == gathers


def test_only_an_expand_that_adds_nothing_is_a_reshape():
    assert check(lambda op, x: op.Flatten(op.Expand(x, [1, 1, 5])), (5,)).operators == ["Reshape"]
    assert check(lambda op, x: op.Flatten(op.Expand(x, [1, 2, 5])), (5,)).count("Expand")


@pytest.mark.parametrize("shape", [("N", "H"), (0, 3)])
def test_reshapes_stay_if_one_cannot_name_the_result(shape):
    result = check(lambda op, x: op.Unsqueeze(op.Unsqueeze(x, [0]), [0]), shape, exact=True)
    assert result.operators == ["Unsqueeze"] * 2
