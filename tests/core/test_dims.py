import operator

import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nnconv import InputError
from nnconv.converter.emit.emitter import Emitter
from nnconv.converter.emit.lowering import empty_model
from nnconv.converter.emit.saving import serialize
from nnconv.converter.graph.datatypes import FLOAT32
from nnconv.converter.graph.desc import Desc
from nnconv.converter.graph.dims import Symbol, broadcast, known, substitute
from tests.core.graphs import run

H, W = Symbol.named("h"), Symbol.named("w")
OPERATIONS = st.sampled_from([operator.add, operator.sub, operator.mul, operator.floordiv])
STEPS = st.lists(st.tuples(OPERATIONS, st.integers(1, 7) | st.just(W)), max_size=6)


def computed(dim, h, w):
    op = Emitter(empty_model(21))
    op.graph.inputs.append(op.describe(ir.Value(name="x"), Desc(FLOAT32, (H, W))))
    op.graph.outputs.append(op.Identity(op.sizes([dim])))
    (size,) = run(serialize(op.model), x=np.zeros((h, w), np.float32)).values()
    return size.item()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(STEPS, st.integers(1, 200), st.integers(1, 9))
def test_symbolic_arithmetic_agrees_with_integers_in_python_and_in_onnx(steps, h, w):
    dim, expected = H, h
    for apply, operand in steps:
        if (size := apply(expected, w if operand is W else operand)) >= 0:
            dim, expected = apply(dim, operand), size
    assert substitute(dim, {"h": h, "w": w}) == computed(dim, h, w) == expected


def test_common_cases_simplify():
    assert (H + 2 - 3) // 1 + 1 == H
    assert H * W * 8 // (W * 2) == 4 * H
    assert str(((H - 1) // 2 + 1 - 1) // 2 + 1) == "(h + 3)//4"


def test_broadcast_prefers_what_is_known():
    assert broadcast((H, 1, W), (4, 3)) == (H, 4, 3)
    assert broadcast((H,), (2 * W,)) == (2 * W,)
    with pytest.raises(InputError, match=r"\[2, 3\] and \[4\]"):
        broadcast((2, 3), (4,))


@pytest.mark.parametrize(("h", "w", "size"), [(1, 3, 3), (3, 1, 3), (3, 3, 3), (0, 1, 0)])
def test_either_of_two_names_may_be_stretched(h, w, size):
    (dim,) = broadcast((H,), (W,))
    assert broadcast((W,), (dim,), (H,)) == (dim,)
    assert substitute(dim * 2 + 1, {"h": h, "w": w}) == computed(dim * 2 + 1, h, w) == size * 2 + 1


def test_a_needed_number_is_asked_for_by_name():
    with pytest.raises(InputError, match="--shape h=N"):
        known((H + 1) // 2, "the window")
