"""The forms for ONNX Runtime's CPU provider: same results, and no reordering in the middle."""

import platform

import numpy as np
import onnx
import pytest

from tests.optimization.harness import BLOCKED, NCHW, check, conv, session, weights

IMAGE = (1, 32, 8, 8)


def between_convolutions(function, channels=32):
    return lambda op, x: conv(op, function(op, op.Tanh(conv(op, x, channels))), 16)


def gate(op, x):
    return op.Mul(op.Sigmoid(conv(op, op.GlobalAveragePool(x))), x)


def shortcut(op, x, extra):
    wider = conv(op, x, x.shape[1] + extra)
    return op.Relu(op.Add(op.Pad(x, [0, 0, 0, 0, 0, extra, 0, 0]), wider))


def depthwise(op, x):
    return conv(op, x, size=3, groups=x.shape[1], pads=[1] * 4)


BLOCKING = [
    (32, lambda op, x: op.PRelu(x, weights(32, 1, 1))),
    (32, lambda op, x: op.Relu(op.Add(op.Mul(x, weights(32, 1, 1)), 2.0))),
    (32, lambda op, x: op.Clip(op.Add(x, op.Sigmoid(x)), 0.0, 1.0)),
    (32, gate),
    (32, lambda op, x: op.Resize(x, None, None, [16, 24], axes=[2, 3], mode="linear")),
    (32, lambda op, x: op.Tanh(op.Resize(x, None, np.float32([1, 1, 3, 2])))),
    (74, lambda op, x: op.Mul(x, conv(op, op.ReduceMean(x, [-1, 2])))),
    (58, depthwise),
    (28, lambda op, x: op.MaxPool(x, kernel_shape=[2, 2])),
    (42, lambda op, x: gate(op, op.PRelu(depthwise(op, x), weights(42, 1, 1)))),
    (24, lambda op, x: shortcut(op, shortcut(op, shortcut(op, x, 4), 4), 5)),
]


@pytest.mark.parametrize(("channels", "function"), BLOCKING)
def test_the_runtime_reorders_only_at_the_ends(channels, function, tmp_path):
    result = check(between_convolutions(function, channels), IMAGE, target=BLOCKED)
    if platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("only x86 builds have the blocked layout")
    session(result.context.op.model, optimized=True, path=tmp_path / "run.onnx")
    operators = [node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node]
    assert [name for name in operators if "Reorder" in name] == ["ReorderInput", "ReorderOutput"]


@pytest.mark.parametrize(("channels", "function"), BLOCKING)
def test_other_targets_get_none_of_these_forms(channels, function):
    changes = check(between_convolutions(function, channels), IMAGE).changes
    assert not changes["keep the NCHWc layout"] + changes["widen channels"]


@pytest.mark.parametrize("channels", [32, 5])
def test_prelu_keeps_infinities_and_nan(channels):
    def model(op, x):
        return op.PRelu(x, weights(channels, 1, 1))

    result = check(model, (1, channels, 16, 16), target=BLOCKED, strict=True, awkward=True)
    assert not result.count("PRelu")


def test_a_loose_prelu_is_two_kernels():
    model = between_convolutions(lambda op, x: op.PRelu(x, weights(32, 1, 1)))
    assert check(model, IMAGE, target=BLOCKED).operators[2:-1] == ["Conv", "Relu", "Conv", "Add"]


def test_prelu_on_odd_channels_is_vectorised():
    result = check(lambda op, x: op.PRelu(x, weights(5, 1, 1)), (1, 5, 9, 9), target=BLOCKED)
    assert result.operators == ["Relu", "Min", "Mul", "Add"]


@pytest.mark.parametrize("slope", [weights(8), np.full((32, 1, 1), np.inf, np.float32)])
def test_other_slopes_keep_the_kernel(slope):
    assert check(lambda op, x: op.PRelu(x, slope), IMAGE, target=BLOCKED).operators == ["PRelu"]


def test_widening_keeps_infinities():
    def model(op, x):
        y = op.Conv(x, abs(weights(18, 32, 1, 1)))
        return op.Conv(op.Relu(y), abs(weights(4, 18, 1, 1)))

    assert check(model, IMAGE, target=BLOCKED, strict=True, awkward=True).changes["widen channels"]


@pytest.mark.parametrize(
    "model",
    [
        lambda op, x: [y := conv(op, x, 58), conv(op, y)],
        lambda op, x: conv(op, op.Softmax(conv(op, x, 58), axis=1), 16),
        lambda op, x: conv(op, op.Add(conv(op, x, 58), weights(58, 8, 8)), 16),
        lambda op, x: conv(op, conv(op, x, 58), 16, groups=2),
        lambda op, x: conv(op, depthwise(op, conv(op, x, 24)), 16),
        lambda op, x: conv(op, op.GlobalMaxPool(conv(op, x, 24)), 16),
    ],
)
def test_channels_stay_where_they_are_seen_or_already_fit(model):
    assert not check(model, IMAGE, target=BLOCKED).changes["widen channels"]


def with_faint_channels(written, read, count=30):
    """A block of 48 channels. The weights that write and read `count` of them are scaled."""

    def model(op, x):
        first, last = weights(48, 32, 1, 1), weights(16, 48, 1, 1)
        faint = np.random.default_rng(0).permutation(48)[:count]
        first[faint] *= written
        last[:, faint] *= read
        y = op.PRelu(depthwise(op, op.Conv(x, first, weights(48))), weights(48, 1, 1))
        return op.Conv(op.Mul(y, op.Sigmoid(y)), last)

    return model


@pytest.mark.parametrize(
    ("model", "strict", "channels"),
    [
        (with_faint_channels(0, 0), False, 32),
        (with_faint_channels(1e-30, 1e-30, count=45), False, 16),
        (with_faint_channels(0, 0, count=15), False, 48),
        (with_faint_channels(0, 0), True, 48),
        (with_faint_channels(0, 1), False, 48),
        (with_faint_channels(1e25, 1e-25), False, 48),
    ],
)
def test_only_dead_channels_are_dropped(model, strict, channels):
    graph = check(model, IMAGE, target=BLOCKED, strict=strict).graph
    assert graph[0].outputs[0].shape[1] == channels


@pytest.mark.parametrize("awkward", [False, True])
def test_the_first_convolution_reads_channels_last(awkward):
    def model(op, x):
        return conv(op, op.transpose(x, NCHW), 16, 3, strides=[1, 2], pads=[0, 1, 2, 2])

    result = check(model, ("N", 70, 61, 3), target=BLOCKED, strict=True, awkward=awkward)
    assert result.operators == ["Reshape", "Conv"]


@pytest.mark.parametrize(
    "options", [{"dilations": [1, 2]}, {"groups": 3}, {"auto_pad": "SAME_UPPER"}]
)
def test_other_first_convolutions_keep_their_transpose(options):
    def model(op, x):
        return conv(op, op.transpose(x, NCHW), 12, 3, **options)

    assert check(model, (1, 70, 61, 3), target=BLOCKED).count("Transpose") == 1


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        (("N", 3, "H", "W"), {"strides": [2, 1]}, "Conv"),
        (("N", 3, "H", "W"), {"pads": [1] * 4, "count_include_pad": 1}, "Conv"),
        (("N", 24, 9, 8), {"pads": [2, 0, 1, 1], "strides": [2, 1]}, "Conv Mul"),
        (("N", 24, "H", "W"), {"pads": [1] * 4}, "AveragePool"),
        ((1, 3, 8, 8), {"strides": [2, 2], "ceil_mode": 1}, "AveragePool"),
        (IMAGE, {}, "AveragePool"),
    ],
)
def test_average_pools_outside_the_blocks_are_convolutions(shape, options, expected):
    def model(op, x):
        return op.AveragePool(x, kernel_shape=[3, 2], **options)

    assert check(model, shape, target=BLOCKED).operators == expected.split()


def test_a_pointwise_convolution_runs_before_upsampling():
    def model(op, x):
        return conv(op, op.Resize(x, None, np.float32([1, 1, 2, 2]), mode="linear"), 16)

    assert check(model, IMAGE).operators == ["Conv", "Resize"]
    assert check(model, IMAGE, strict=True).operators == ["Resize", "Conv"]


@pytest.mark.parametrize(
    ("scale", "options"),
    [
        (1.5, {}),
        (2, {"nearest_mode": "floor"}),
        (2, {"coordinate_transformation_mode": "align_corners"}),
        (2, {"mode": "cubic"}),
    ],
)
def test_other_resampling_stays(scale, options):
    def model(op, x):
        return op.Resize(x, None, np.float32([1, 1, scale, scale]), **options)

    assert not check(model, IMAGE, target=BLOCKED, exact=True).changes["simplify upsampling"]


@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize(
    ("filter", "shape", "options"),
    [
        ((1, 32, 7, 3), (2, 32, 40, 30), {"pads": [3, 1, 3, 1]}),
        ((3, 32, 3, 3), ("N", 32, "H", "W"), {"pads": [0, 1, 2, 1], "strides": [1, 2]}),
        ((1, 1, 1, 256), (1, 1, 1, 9001), {"pads": [0, 127, 0, 127], "strides": [1, 2]}),
    ],
)
def test_narrow_convolutions_are_cut(filter, shape, options, awkward):
    def model(op, x):
        return op.Conv(x, weights(*filter), weights(filter[0]), **options)

    assert check(model, shape, target=BLOCKED, strict=True, awkward=awkward).count("Sum") == 1


@pytest.mark.parametrize(
    "model",
    [
        lambda op, x: conv(op, x, 16, 3),
        lambda op, x: conv(op, x, 1, 1),
        lambda op, x: conv(op, x, 1, 3, strides=[2, 2]),
        lambda op, x: conv(op, x, 1, 3, dilations=[2, 2]),
    ],
)
def test_other_convolutions_stay_whole(model):
    assert check(model, (1, 32, 40, 40), target=BLOCKED).operators == ["Conv"]
