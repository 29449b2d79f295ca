"""The rewrites for Intel's NPU compiler keep a model's results. They run on the CPU here."""

import numpy as np
import pytest

from nnconv.plugins.backends.openvino.profiles.npu import PROFILE
from tests.devices.models import assert_same, fitted, noise, one_node, opened, operators, run

IMAGE, VOLUME = noise(2, 3, 4, 5), noise(3, 2, 2, 4, 1)
PIXELS = noise(1, 2, 3, 4, dtype=np.uint8)
DEPTHWISE, DENSE = noise(3, 2, 2, 3), noise(3, 2, 3, 3)
DOUBLED = [*np.float32([1, 1, 2, 2])]


def case(op_type, *operands, **attributes):
    return pytest.param(op_type, operands, attributes, id=op_type)


REWRITTEN = [
    case("Add", VOLUME, np.float32(3)),
    case("Sub", np.float32(3), VOLUME),
    case("Sub", IMAGE, [*noise(3, 1, 1, 1, 1)]),
    case("AveragePool", IMAGE, kernel_shape=[5, 3], pads=[2, 1, 1, 0], strides=[1, 2]),
    case("AveragePool", IMAGE, kernel_shape=[2, 5], pads=[1, 1, 0, 2], dilations=[2, 1]),
    case("Cast", noise(4, dtype=np.int8), to=13),
    case("ConvTranspose", IMAGE, DEPTHWISE, noise(6), group=3, strides=[1, 3]),
    case("ConvTranspose", IMAGE, DENSE, pads=[3, 0, 1, 2], strides=[2, 2], output_padding=[1, 0]),
    case("ConvTranspose", IMAGE, DENSE, pads=[1, 1, 0, 1], dilations=[3, 1]),
    case("Pow", noise(4), [*np.full((2, 1), 3, np.float32)]),
    case("Resize", PIXELS, None, DOUBLED),
    case("ScatterND", noise(2, 4), [1], noise(4)),
    case("ScatterND", noise(4, 3), [[[3]], [[0]]], noise(2, 1, 3)),
    case("Tan", IMAGE),
    case("Where", noise(2, 1, 2, 1, 3) > 0, VOLUME[:1], np.float32(3)),
]

LEFT_ALONE = [
    case("Add", IMAGE, np.float32(3)),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
    case("ConvTranspose", IMAGE, DENSE, pads=[1, 1, 1, 1], strides=[2, 2], output_padding=[1, 1]),
    case("Pow", noise(4), [*np.float32([[2], [3]])]),
    case("Resize", PIXELS, None, DOUBLED, mode="linear"),
]


@pytest.mark.parametrize(("op_type", "operands", "attributes"), REWRITTEN)
def test_a_rewrite_gives_the_same_results(plugins, op_type, operands, attributes):
    cpu, (model, inputs) = opened("ort:cpu", plugins), one_node(op_type, *operands, **attributes)
    after = fitted(model, PROFILE)
    assert operators(after) != [op_type]
    assert_same(run(cpu, after, inputs), run(cpu, model, inputs), tolerance=1e-6)


@pytest.mark.parametrize(("op_type", "operands", "attributes"), LEFT_ALONE)
def test_other_forms_are_left_alone(op_type, operands, attributes):
    model, _ = one_node(op_type, *operands, **attributes)
    assert operators(fitted(model, PROFILE)) == [op_type]


def test_only_a_stride_with_nowhere_to_go_is_dropped(plugins):
    cpu = opened("ort:cpu", plugins)
    model, inputs = one_node("MaxPool", noise(2, 3, 1, 7), kernel_shape=[1, 3], strides=[2, 3])
    after = fitted(model, PROFILE)
    assert [x.ints for x in after.graph.node[0].attribute if x.name == "strides"] == [[1, 3]]
    assert_same(run(cpu, after, inputs), run(cpu, model, inputs))
