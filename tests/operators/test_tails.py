import numpy as np
import pytest

from nnconv.converter.graph.reference import evaluate
from nnconv.converter.graph.tolerance import Tolerance
from nnconv.validators.accuracy.comparison import compare
from tests.operators.applying import applied, converted, session, tensor

MAGNITUDES = np.geomspace(1e-45, 3e38, 2000)
SWEEP = np.concatenate([np.linspace(-110, 20, 50_000), MAGNITUDES, -MAGNITUDES, [np.inf, np.nan]])
EVERY_FLOAT16 = np.arange(2**16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize(
    ("name", "x", "budget"),
    [
        ("sigmoid", SWEEP.astype(np.float32), 34),
        ("gelu", SWEEP.astype(np.float32), 18),
        ("softplus", SWEEP.astype(np.float32), 18),
        ("sigmoid", EVERY_FLOAT16, 10),
        ("gelu", EVERY_FLOAT16, 18),
    ],
)
def test_the_whole_range_is_within_budget(name, x, budget):
    graph = applied(name, tensor(x.size, dtype=x.dtype.name))
    got, expected = session(graph).run({"x0": x}), evaluate(graph, {"x0": x})
    assert compare(got, expected, Tolerance("ULP", budget)).problem is None


@pytest.mark.parametrize("name", ["sigmoid", "gelu"])
def test_fast_math_keeps_the_native_kernel_and_the_default_says_so(name):
    graph = applied(name, tensor(4))
    fast = converted(graph, fast_math=True)
    assert [node.op_type for node in fast.model.graph] == [name.title()]
    assert not fast.notes
    assert "--fast-math" in converted(graph).notes[0]
