"""Each wasm form keeps the result, and is written only where the policy allows it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from nnconv.converter.emit.saving import serialize
from nnconv.converter.passes.policy import FAST_MATH
from nnconv.converter.pipeline import context_for, run_passes
from nnconv.plugins.backends.web.forms import choosing
from nnconv.plugins.backends.web.profiles.wasm import TARGET
from tests.optimization.harness import NHWC, build, check, conv, feeds, optimize, session, weights


def relu6(op, x):
    return op.Clip(x, 0.0, 6.0)


def depthwise(op, x, size, **attributes):
    return conv(op, x, size=size, groups=x.shape[1], **attributes)


def with_dead_channels(op, x):
    """Channel 0 is never above zero, 1 varies only by padding, and 2 and 3 are unread."""
    first, middle, last = weights(8, 4, 1, 1), weights(8, 1, 3, 3), weights(4, 8, 1, 1)
    first[:2] = middle[2] = last[:, 3] = 0
    x = relu6(op, op.Conv(x, first, np.float32([-1, 1, 0, 0, 0, 0, 0, 0])))
    x = relu6(op, op.Conv(x, middle, abs(weights(8)), group=8, pads=[1] * 4))
    return op.Conv(x, last)


def with_picked_pixels(op, x):
    heads = conv(op, op.Relu(conv(op, x, 6)), 3)
    return op.GatherND(op.Transpose(heads, perm=NHWC), np.array([[0, 1, 2], [0, 7, -1]]))


# A model that suits the form, its input's shape, and what the form may change.
SUITED = {
    "winograd": (lambda op, x: conv(op, x, 64, 3, pads=[1] * 4), (1, 64, 16, 32), "tails nan"),
    "columns": (lambda op, x: depthwise(op, x, 5, pads=[2] * 4), (1, 96, 7, 7), "nan"),
    "rows": (lambda op, x: depthwise(op, x, 5, strides=[2, 2]), (1, 96, 17, 17), "nan"),
    "product": (lambda op, x: conv(op, x, 256), (1, 256, 6, 6), ""),
}


def forms_taken(function, shape, policy):
    context = context_for(build(function, shape), TARGET, policy, None)
    conversion = run_passes(TARGET.fast_forms, context)
    changed = {name for name, count in conversion.changes if count}
    return changed | {form for form, _ in conversion.choices.values()}


@pytest.mark.parametrize("form", SUITED)
def test_a_convolution_takes_its_form_if_the_policy_allows(form):
    function, shape, changes = SUITED[form]
    assert form in forms_taken(function, shape, FAST_MATH)
    for change in ["rounding", *changes.split()]:
        assert form not in forms_taken(function, shape, replace(FAST_MATH, **{change: False}))


@pytest.mark.parametrize("form", SUITED)
def test_each_form_keeps_the_result_of_any_convolution(form, monkeypatch):
    monkeypatch.setattr(choosing, "_LEAST_COST", 0)
    monkeypatch.setattr(choosing, "_CLOSE", np.inf)
    target = replace(TARGET, forms={"convolution": lambda **facts: form})
    rng, taken = np.random.default_rng(0), 0

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    for _ in range(80):
        window = pick([1, 1], [1, 1], [3, 3], [5, 5], [3, 2], [2, 4], [5, 1], [1, 3])
        same = [x // 2 for x in window] + [(x - 1) // 2 for x in window]
        settings = {
            "pads": pick(same, same, [0] * 4, rng.integers(3, size=4).tolist()),
            "strides": pick([1, 1], [1, 1], [1, 1], [2, 2], [1, 2], [3, 1]),
            "group": pick(1, 1, 1, 2, 4),
        }
        constants = weights(8, 4 // settings["group"], *window), pick(weights(8), None)
        shape = pick(1, "N"), 4, *pick((8, 8), (7, 9), (5, 6), window, ("H", "W"))
        result = check(
            lambda op, x, a=constants, b=settings: op.Conv(x, *a, **b),
            shape,
            target=target,
            opset=pick(11, 21),
        )
        taken += any(x == form for x, _ in result.context.choices.values())
    assert taken >= 5


@pytest.mark.parametrize(
    ("name", "function", "changes"),
    [
        ("remove dead channels", with_dead_channels, ["rounding", "nan"]),
        ("gather pixels first", with_picked_pixels, ["rounding"]),
    ],
)
def test_less_is_computed_if_the_policy_allows(name, function, changes):
    assert check(function, (1, 4, 8, 8), target=TARGET).changes[name] == 1
    for change in changes:
        policy = replace(FAST_MATH, **{change: False})
        assert name not in forms_taken(function, (1, 4, 8, 8), policy)


def test_an_open_size_is_taken_to_be_small_after_many_strides():
    def model(op, x, stride):
        return conv(op, op.MaxPool(x, kernel_shape=[1, 1], strides=[stride] * 2), 64, 3)

    for stride, is_taken in [(1, True), (32, False)]:
        taken = forms_taken(partial(model, stride=stride), (1, 64, "H", "W"), FAST_MATH)
        assert ("winograd" in taken) == is_taken


def test_only_channels_that_cannot_matter_are_removed():
    first = next(iter(check(with_dead_channels, (1, 4, 8, 8), target=TARGET).graph))
    assert first.outputs[0].shape[1] == 5


def test_a_fused_activation_leaks_only_if_nan_and_signed_zeros_may_change():
    def model(op, x):
        return relu6(op, conv(op, x))

    assert check(model, (1, 4, 16, 16), target=TARGET).operators == ["Conv", "LeakyRelu", "Min"]
    for change in ("nan", "signed_zeros"):
        assert not forms_taken(model, (1, 4, 16, 16), replace(FAST_MATH, **{change: False}))


def test_a_relu_before_a_quantizer_stays():
    op = build(lambda op, x: op.QuantizeLinear(op.Relu(x), 0.1), (32, 32))
    assert optimize(op, TARGET).count("Relu") == 1


def test_a_lone_activation_is_exact_in_the_browser(wasm):
    op = build(lambda op, x: (op.Relu(x), op.Clip(x, -1.0, 2.0)), (32, 32))
    inputs = feeds(op.graph, awkward=True)
    before = wasm.load(serialize(op.model)).run(inputs)
    assert optimize(op, TARGET, strict=True).operators == ["Max", "Max", "Min"]
    for name, got in wasm.load(serialize(op.model)).run(inputs).items():
        np.testing.assert_array_equal(got.view(np.uint32), before[name].view(np.uint32))


@pytest.mark.parametrize("form", SUITED)
def test_each_form_is_right_in_the_browser(wasm, form):
    function, shape, _ = SUITED[form]
    op = build(lambda op, x: relu6(op, function(op, x)), shape)
    inputs = feeds(op.graph)
    (expected,) = session(op.model).run(None, inputs)
    optimize(op, TARGET)
    (got,) = wasm.load(serialize(op.model)).run(inputs).values()
    np.testing.assert_allclose(got, expected, atol=1e-4)
