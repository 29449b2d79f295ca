"""Each operator that a device may lack computes the same once it is written with others."""

import ml_dtypes
import numpy as np
import pytest

from nnconv.converter.graph.datatypes import INT32, INT64
from nnconv.converter.passes.fitting.decompositions import DECOMPOSITIONS
from nnconv.converter.passes.fitting.profile import Profile
from tests.devices.models import (
    assert_same,
    edges,
    fitted,
    noise,
    one_node,
    operators,
    reference,
    run,
)

AWKWARD = np.array(
    [0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999997, -0.49999997, 8388607.5, 3e38, np.inf, -np.inf],
    np.float32,
)
WITH_NAN = np.append(AWKWARD, np.float32("nan"))
TRUTH = np.array([[False], [True]]), np.array([False, True])
INTS = noise(3, 4, 5, dtype=np.int32)
SCALES, ZEROS = np.abs(noise(4)) / 20, noise(4, dtype=np.int8)


def case(op_type, *operands, tolerance=0.0, **attributes):
    return pytest.param(op_type, operands, attributes, tolerance, id=op_type)


def recurrent(op_type, gates, directions, steps=3):
    shapes = [(steps, 2, 5), (directions, gates * 4, 5), (directions, gates * 4, 4)]
    operands = [*(noise(*shape) for shape in shapes), noise(directions, gates * 8), None]
    states = [noise(directions, 2, 4) * k for k in range(1, gates - 1)]
    return [op_type, *operands, *states, *[noise(directions, 12)] * (op_type == "LSTM")]


def levels(*shape):
    return noise(*shape, dtype=np.uint8), np.float32(0.021), np.uint8(120)


CASES = [
    case("Abs", edges(np.int32)),
    case("Abs", edges(np.uint32)),
    case("DequantizeLinear", noise(3, 4, dtype=np.int8), SCALES, ZEROS),
    case("DequantizeLinear", noise(3, 4, dtype=np.uint8), np.float32(0.1)),
    case("DequantizeLinear", noise(7, dtype=np.int8), SCALES, ZEROS, axis=0, block_size=2),
    case("Flatten", INTS, axis=2),
    case("GatherElements", INTS, noise(2, 6, 5, dtype=np.int32) % 8 - 4, axis=1),
    case("GlobalLpPool", noise(1, 2, 3, 4), tolerance=1e-6),
    case("IsInf", WITH_NAN),
    case("IsInf", WITH_NAN, detect_negative=0),
    case("IsNaN", WITH_NAN),
    case("LogSoftmax", noise(3, 4) * 50, axis=0, tolerance=1e-6),
    case("LpPool", noise(1, 2, 5, 5), kernel_shape=[2, 3], pads=[1, 0, 1, 2], tolerance=1e-6),
    case("Mod", INTS, noise(5, dtype=np.int32) // 1000),
    case("Mod", INTS, noise(5, dtype=np.int32) // 1000, fmod=1),
    case("Neg", edges(np.int32)),
    case("Or", *TRUTH),
    case("Pad", INTS, [1, 0, 2, 0, 0, 3], np.int32(2**30 + 1)),
    case("Pad", INTS, [1, 2], None, [-1], mode="reflect"),
    case("Pad", INTS, [1, 0, 2, 0, 0, 3], mode="edge"),
    case("PRelu", noise(3, 4), noise(4)),
    case("QuantizeLinear", noise(3, 4) * 5, SCALES, ZEROS),
    case("QuantizeLinear", noise(9) * 5, np.float32(0.5), ml_dtypes.int4(-3)),
    case("ReduceL1", INTS // 100, [0, 2], keepdims=0),
    case("ReduceSumSquare", noise(3, 4), tolerance=1e-6),
    case("Relu", edges(np.int32)),
    case("Round", WITH_NAN),
    case("Selu", noise(9), tolerance=1e-6),
    case("Sign", AWKWARD),
    case("Sign", edges(np.uint8)),
    case("Slice", INTS, [-1, 1], [-100, 99], [2, 0], [-2, 1]),
    case("Softsign", noise(9), tolerance=1e-6),
    case("Squeeze", INTS[None], [0]),
    case("Sum", noise(2, 3), noise(3), noise(2, 1)),
    case("Trilu", INTS, np.int64(-1)),
    case("Trilu", INTS, upper=0),
    case("Unsqueeze", INTS, [1]),
    case("Xor", *TRUTH),
    case("Celu", noise(9), alpha=0.5, tolerance=1e-6),
    case("DynamicQuantizeLinear", noise(9), outputs=3, tolerance=1e-6),
    case("Mean", noise(2, 3), noise(3), noise(2, 1), tolerance=1e-6),
    case("Mish", noise(9), tolerance=1e-6),
    case("QLinearConv", *levels(1, 2, 3, 3), *levels(3, 2, 2, 2), np.float32(0.3), np.uint8(128)),
    case("QLinearMatMul", *levels(2, 3), *levels(3, 4), np.float32(0.3), np.uint8(128)),
    case("ReduceLogSum", abs(noise(3, 4)), [1], tolerance=1e-6),
    case("ReduceProd", noise(3, 5), [1], tolerance=1e-6),
    case("Tan", noise(9), tolerance=1e-5),
    case(*recurrent("GRU", 3, 1), outputs=2, hidden_size=4, tolerance=1e-5),
    case(
        *recurrent("GRU", 3, 2),
        outputs=2,
        hidden_size=4,
        direction="bidirectional",
        linear_before_reset=1,
        tolerance=1e-5,
    ),
    case(*recurrent("LSTM", 4, 1), outputs=3, hidden_size=4, direction="reverse", tolerance=1e-5),
    case(
        *recurrent("LSTM", 4, 2, steps=1),
        outputs=3,
        hidden_size=4,
        direction="bidirectional",
        activations=["Relu", "Tanh", "Sigmoid", "Sigmoid", "Relu", "Tanh"],
        tolerance=1e-5,
    ),
]
UNSIGNED = edges(np.uint32)
AS_SIGNED = [
    case("ArgMax", UNSIGNED),
    case("ArgMin", UNSIGNED[::-1].copy()),
    case("Clip", UNSIGNED, np.uint32(2), np.uint32(2**32 - 2)),
    case("Div", UNSIGNED[:, None], UNSIGNED[1:]),
    case("ReduceMax", UNSIGNED),
    case("ReduceMin", UNSIGNED),
    case("TopK", UNSIGNED, [3], outputs=2),
    *(
        case(name, UNSIGNED[:, None], UNSIGNED)
        for name in ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min")
    ),
]


@pytest.mark.parametrize(("op_type", "operands", "attributes", "tolerance"), CASES)
def test_an_operator_is_written_with_others(cpu, op_type, operands, attributes, tolerance):
    model, inputs = one_node(op_type, *operands, **attributes)
    rewritten = fitted(model, Profile(kernels={op_type: ()}))
    assert op_type not in operators(rewritten)
    assert_same(run(cpu, rewritten, inputs), run(cpu, model, inputs), tolerance)


@pytest.mark.parametrize(("op_type", "operands", "attributes", "tolerance"), AS_SIGNED)
def test_unsigned_integers_are_computed_as_signed_ones(
    cpu, op_type, operands, attributes, tolerance
):
    model, inputs = one_node(op_type, *operands, **attributes)
    rewritten = fitted(model, Profile(kernels={op_type: [INT32, INT64]}, narrowed=[INT64]))
    assert_same(run(cpu, rewritten, inputs), reference(model, inputs))


def test_every_decomposition_is_tried():
    tried = {x.values[0] for x in [*CASES, *AS_SIGNED]}
    # Identity is a Reshape like Squeeze, and Pow is among the integer tests.
    assert DECOMPOSITIONS.keys() - tried == {"Identity", "Pow"}
