"""Passes hold no weights in memory, and give the same bytes each time."""

import tracemalloc

import numpy as np
import onnx_ir as ir

from nnconv.converter.emit.saving import save, serialize
from nnconv.converter.graph.weights import StoredTensor
from nnconv.converter.passes.constants import LARGEST_BYTES
from tests.optimization.harness import BLOCKED, build, check, optimize, weights
from tests.optimization.test_random_models import RandomModel


def stored(path, *shape):
    with path.open("wb") as file:
        file.truncate(4 * int(np.prod(shape)))
    return StoredTensor(path, 0, ir.DataType.FLOAT, shape)


def test_weights_are_folded_one_at_a_time(tmp_path):
    def model(op, x):
        for index in range(24):
            filter = op.const(stored(tmp_path / f"{index}.bin", 1, 1, 512, 512))
            x = op.Relu(op.Mul(op.Conv(x, op.transpose(filter, [3, 2, 0, 1])), weights(512, 1, 1)))
        return x

    op = build(model, (1, 512, 2, 2))
    tracemalloc.start()
    result = optimize(op, BLOCKED)
    save(op.model, tmp_path / "model.onnx", external_above=0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert set(result.operators) == {"Conv", "Relu"}
    assert peak < 12 * 2**20


def test_a_huge_tensor_is_left_to_the_runtime(tmp_path):
    tensor = stored(tmp_path / "huge.bin", LARGEST_BYTES // 4, 2)
    op = build(lambda op, x: op.MatMul(x, op.Transpose(op.const(tensor))), (1, 2))
    assert optimize(op).operators == ["Transpose", "MatMul"]


def test_a_long_chain_of_large_constants_needs_no_deep_recursion():
    def model(op, x):
        y = op.const(weights(5000))
        for _ in range(1200):
            y = op.Neg(y)
        return op.Add(x, y)

    assert check(model, (5000,), exact=True).changes["fold constants"]


def test_the_same_model_gives_the_same_bytes():
    def converted(seed):
        op = build(lambda op, x: RandomModel(op, x, seed).grow(), (1, 24, 6, 8))
        optimize(op, BLOCKED)
        return serialize(op.model)

    assert all(converted(seed) == converted(seed) for seed in range(40))
